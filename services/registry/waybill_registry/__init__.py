"""The registry: the runners' only way to keys, receipts, cursors and run state."""
