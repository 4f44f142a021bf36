"""Contacts: how they are written, read back and blocked, and how their opt-outs are heard."""
