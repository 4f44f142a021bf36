-- Follows the vendor's leaky bucket. `level` leaves out the open claims, which are tickets named
-- `id:points` and scored by when they lapse. Times are seconds.
local state, claims = KEYS[1], KEYS[2]
local verb, ticket, points = ARGV[1], ARGV[2], tonumber(ARGV[5])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local HEADROOM = 0.1 -- of the bucket, for costs that were guessed too low
local LAPSE = 30

local known = redis.call('HMGET', state, 'size', 'rate', 'level', 'at', 'spent')
local size, rate = tonumber(known[1] or ARGV[3]), tonumber(known[2] or ARGV[4])
local level = math.min(size, tonumber(known[3] or size) + rate * math.max(0, now - tonumber(known[4] or now)))
local spent = tonumber(known[5] or 0)

local answer = 0
if verb == 'take' then
  local patience, claimed = tonumber(ARGV[6]), 0
  redis.call('ZREM', claims, ticket)
  redis.call('ZREMRANGEBYSCORE', claims, '-inf', now)
  for _, claim in ipairs(redis.call('ZRANGE', claims, 0, -1)) do
    claimed = claimed + tonumber(string.match(claim, ':(.*)'))
  end
  local short = math.min(size, points + size * HEADROOM) - level
  local wait = math.max(0, (short + claimed) / rate)
  local granted, hopeful = wait <= patience, short / rate <= patience
  if granted then redis.call('ZADD', claims, now + wait + LAPSE, ticket) end
  answer = {granted and 1 or 0, math.ceil(math.min(wait, 3600) * 1000), hopeful and 1 or 0, math.floor(spent)}
elseif redis.call('ZREM', claims, ticket) == 1 then
  level = level - points
  if ARGV[7] then
    size, rate = tonumber(ARGV[7]), tonumber(ARGV[9])
    -- Replies overtake each other, so this one may not know of what was spent since its claim.
    local available, unseen = tonumber(ARGV[8]), math.max(0, spent - tonumber(ARGV[6]))
    level = math.max(math.min(level, available), available - unseen)
  end
  spent = spent + points
end

redis.call('HSET', state, 'size', size, 'rate', rate, 'level', level, 'at', now, 'spent', spent)
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, 3600) end
return answer
