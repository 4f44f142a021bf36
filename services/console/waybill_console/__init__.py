"""The console: the operations that people run, and the JSON API over them."""
