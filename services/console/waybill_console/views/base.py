"""What all views have in common."""

from pydantic import ConfigDict

from waybill.models.base import Model


class View(Model):
    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)


class Done(View):
    changed: bool = True
    """False when it was so already."""
    message: str
