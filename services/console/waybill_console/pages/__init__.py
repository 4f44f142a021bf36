"""The console's pages. They are rendered on the server, and call the same operations as the API."""

from waybill_console.pages.serving import mount

__all__ = ["mount"]
