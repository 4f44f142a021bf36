"""The whole of Waybill on one machine, as plain child processes."""
