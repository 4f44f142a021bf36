"""The scheduler: starts runs on time, and sees to it that every stored run reaches a live runner."""
