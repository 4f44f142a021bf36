#!/bin/sh
# Writes new secrets to a file that only you can read. It never replaces one: the key opens your data.
set -eu

case "$#:${1-}" in
2:trial | 2:production) ;;
*)
    echo "Usage: $0 trial|production FILE" >&2
    exit 2
    ;;
esac
if [ -e "$2" ]; then
    echo "$2 exists, and may hold the only copy of an encryption key. Use it, or name another file." >&2
    exit 1
fi

key=$(openssl rand -base64 32)
admin=$(openssl rand -hex 32)
registry=$(openssl rand -hex 32)
umask 077
cat >"$2" <<EOF
WAYBILL_ENCRYPTION_KEYS=$(echo "$key" | tr '+/' '-_')
WAYBILL_ADMIN_TOKEN=$admin
WAYBILL_REGISTRY_TOKEN=$registry
EOF

if [ "$1" = production ]; then
    printf '%s=\n' WAYBILL_AMQP_URL WAYBILL_REDIS_URL WAYBILL_MONGO_URL KEDA_RABBITMQ_URL >>"$2"
    echo "Wrote $2. Fill in the servers' addresses, as docs/deploy.md shows." >&2
    exit
fi

rabbitmq=$(openssl rand -hex 32)
redis=$(openssl rand -hex 32)
mongodb=$(openssl rand -hex 32)
cat >>"$2" <<EOF
WAYBILL_AMQP_URL=amqp://waybill:$rabbitmq@rabbitmq:5672/
WAYBILL_REDIS_URL=redis://:$redis@redis:6379/0
WAYBILL_MONGO_URL=mongodb://waybill:$mongodb@mongodb:27017/?directConnection=true
RABBITMQ_PASSWORD=$rabbitmq
REDIS_PASSWORD=$redis
MONGODB_PASSWORD=$mongodb
MONGODB_KEY=$(openssl rand -hex 32)
GRAFANA_PASSWORD=$(openssl rand -hex 32)
EOF
echo "Wrote $2." >&2
