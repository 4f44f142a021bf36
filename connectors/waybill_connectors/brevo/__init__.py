"""Brevo as a destination: contacts on a list, and e-commerce orders."""

from waybill_connectors.brevo.connector import Brevo

__all__ = ["Brevo"]
