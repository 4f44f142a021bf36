"""An account behind the Brevo API, version 3."""
