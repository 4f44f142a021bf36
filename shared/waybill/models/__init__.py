"""The values that services store and exchange."""
