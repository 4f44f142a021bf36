# Passes once the node is primary. The first call makes the replica set.
exec mongosh --quiet --nodb --eval '
  const admin = connect("mongodb://127.0.0.1:27017/admin?directConnection=true");
  admin.auth("waybill", process.env.MONGO_INITDB_ROOT_PASSWORD);
  if (!admin.hello().setName) {
    admin.runCommand({replSetInitiate: {_id: "waybill", members: [{_id: 0, host: "127.0.0.1:27017"}]}});
  }
  const state = admin.hello();
  quit(state.setName && state.isWritablePrimary ? 0 : 1);
'
