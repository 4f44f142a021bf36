"""What operations return. No view holds a secret, but for the one that hands over a new token."""
