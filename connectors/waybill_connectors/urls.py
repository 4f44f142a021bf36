"""The URLs that a connection may name. One can hold a secret, so no refusal quotes it."""

import re
from typing import Annotated

from pydantic import AfterValidator
from yarl import URL


def web_url(text: str) -> URL:
    """Raises ValueError with the fix."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", url.raw_host or ""):
        raise ValueError("write an address that starts with http:// or https:// and names a host")
    return url


def _base_url(text: str) -> str:
    url = web_url(text.strip())
    if url.user or url.password or url.query_string or url.fragment or len(text.split()) > 1:
        raise ValueError("leave out any space, user name, password, query or fragment")
    return str(url).rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]
"""Safe to show, and ready to have a path appended."""
