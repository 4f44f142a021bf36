"""The `waybill` command and the local stack."""
