"""The runner: the only service that talks to sources and destinations. It works on many runs at once."""
