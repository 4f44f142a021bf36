"""The collections that only the console uses."""
