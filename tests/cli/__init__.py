"""Tests of the `waybill` command. As a package they share one stack, which stops when they end."""
