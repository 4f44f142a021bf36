connections:
  feed:
    type: feed
    url: http://127.0.0.1:8901/people.json
  hook:
    type: webhook
    url: http://127.0.0.1:8901/records
    secret: ${HOOK_SECRET}
syncs:
  people:
    source: {connection: feed, stream: people}
    destination: {connection: hook, stream: records}
    schedule: manual
