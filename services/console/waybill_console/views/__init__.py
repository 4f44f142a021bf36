"""What operations return. No view holds a secret, but for those that hand over a new token or link."""
