# A replica set of one node, since a standalone server loses acknowledged writes in a crash.
set -eu
(umask 077 && echo "$MONGODB_KEY" >/tmp/keyfile)
exec docker-entrypoint.sh mongod --replSet waybill --keyFile /tmp/keyfile --bind_ip_all --wiredTigerCacheSizeGB 0.5
