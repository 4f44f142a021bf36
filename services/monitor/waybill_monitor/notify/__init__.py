"""From alerts to people: grouped into incidents, stored as messages, and sent until a channel takes them."""
