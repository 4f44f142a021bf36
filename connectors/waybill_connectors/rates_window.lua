-- No stretch of one period holds more than the limit, so the phase of the vendor's window cannot matter.
-- Each call keeps a slot until one period after the vendor can last have counted it.
-- `calls` scores a ticket by when its slot is free, `queue` by when it began to wait. Times are seconds.
local state, calls, queue = KEYS[1], KEYS[2], KEYS[3]
local verb, ticket, base, period = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local MARGIN = 0.015 -- for rounding, and for clocks that run a little apart
local FLIGHT = 2 -- an unanswered call is taken to have arrived within this time
local RECENT = 5 -- how long waiters and freed slots are remembered
local WARY = 10 -- how long room is left for another program after the last sign of it
local TIERS = 10 -- no published tier is this many times the base
local HOUR = 3600
local NO_LIMIT = 1e9

local known, fields = {}, redis.call('HGETALL', state)
for i = 1, #fields, 2 do known[fields[i]] = tonumber(fields[i + 1]) end
local function remember(name, value)
  known[name] = value
  redis.call('HSET', state, name, value)
end
local function ahead(name) return (known[name] or 0) > now end
local function later_than(time) return redis.call('ZCOUNT', calls, string.format('(%.6f', time), '+inf') end
local function others() return ahead('others_until') and known.others or 0 end

-- Seconds until the waiter with `place` others before it may call.
local function wait_for(place)
  local wait = math.max(0, (known.blocked_until or 0) - now)
  if ahead('left_until') and known.left - later_than(now + period + MARGIN) <= place then
    wait = math.max(wait, known.left_until - now)
  end
  local limit = math.max(1, (known.limit or base) - others())
  local skip = later_than(now) + place % limit - limit
  if skip >= 0 then
    local free = tonumber(redis.call(
      'ZRANGEBYSCORE', calls, string.format('(%.6f', now), '+inf', 'WITHSCORES', 'LIMIT', skip, 1)[2])
    -- A slot that is still in flight will most likely be free a period after it was taken.
    if free > now + period + MARGIN then free = math.max(free - FLIGHT, now + 0.05) end
    wait = math.max(wait, free - now)
  end
  return wait + math.floor(place / limit) * period
end

-- Milliseconds: zero when granted, above zero to ask again then, below zero when that is too far off.
local function take(patience)
  redis.call('ZREMRANGEBYSCORE', calls, '-inf', now - RECENT)
  redis.call('ZREMRANGEBYSCORE', queue, '-inf', now - RECENT)
  redis.call('ZADD', queue, 'NX', now, ticket)
  local wait = wait_for(redis.call('ZRANK', queue, ticket))
  if wait > 0 and wait <= patience then return math.ceil(wait * 1000) end
  redis.call('ZREM', queue, ticket)
  if wait > 0 then return -math.ceil(wait * 1000) end
  redis.call('ZADD', calls, now + FLIGHT + period + MARGIN, ticket)
  return 0
end

local function free_slot(status, elapsed, reset)
  -- The quickest round trip is time that the next call must spend too. It is trusted only after a full
  -- window of replies, because the first calls also open their connections.
  if status < 300 then
    remember('quickest', math.min(known.quickest or elapsed, elapsed))
    remember('replies', (known.replies or 0) + 1)
  end
  local credit = (known.replies or 0) > (known.limit or base) and math.min(known.quickest, elapsed) or 0
  local free = now + period + MARGIN - credit
  redis.call('ZADD', calls, reset and math.min(free, now + reset + 1) or free, ticket)
end

local function leave_room(count)
  remember('others', math.max(count, others()))
  remember('others_until', now + WARY)
end

local function settle(status, elapsed, limit, remaining, reset)
  local distant = reset and reset > period + 1
  if limit and limit >= 1 then
    -- With a distant reset, a figure in the range of the tiers is the hourly form of this window's limit.
    local scaled = limit * period / HOUR
    local hourly = distant and scaled >= base and scaled < base * TIERS
    remember('limit', math.floor(hourly and scaled or limit))
  elseif status == 429 then
    if (known.limit or NO_LIMIT) == NO_LIMIT then remember('limit', base) end
  elseif status < 300 and not known.limit then
    remember('limit', NO_LIMIT)
  end
  free_slot(status, elapsed, reset)

  -- Whole seconds say nothing of where a short window ends; there, others' calls show only as a surplus.
  local short = period <= RECENT and not distant
  if status == 429 then
    remember('blocked_until', math.max(known.blocked_until or 0, now + math.max(reset, 1)))
    if short then
      leave_room(math.min(others() + 1, math.floor(known.limit / 2)))
    elseif remaining then
      -- No slot outlasts the reset. Under a lower limit they would hold back the call that could correct it.
      redis.call('ZREMRANGEBYSCORE', calls, now + reset + 1, '+inf')
    end
  elseif remaining and reset and not short then
    remember('left', ahead('left_until') and math.min(known.left, remaining) or remaining)
    if not ahead('left_until') or now + reset + 1 < known.left_until then
      remember('left_until', now + reset + 1)
    end
  elseif remaining and limit and elapsed < RECENT then
    local surplus = limit - remaining - later_than(now - elapsed - 0.1)
    if surplus >= 1 then leave_room(math.floor(surplus)) end
  end
  return 0
end

local answer
if verb == 'take' then
  answer = take(tonumber(ARGV[5]))
else
  answer = settle(tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9]))
end
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, math.ceil(period) + HOUR) end
return answer
