"""Writes the pages that are made from the code. Run it after changing a failure, a setting or a checklist."""

from datetime import timedelta
from pathlib import Path

from waybill.clock import format_duration
from waybill.failures import CATALOGUE
from waybill.models.rule import Limits
from waybill.settings import Settings
from waybill_connectors.connector import connector_type

NOTE = "<!-- Made by docs/generate.py. -->\n"
CHECKED = {
    "shopify": "Shopify",
    "brevo": "Brevo",
    "klaviyo": "Klaviyo",
    "postgres": "PostgreSQL",
    "webhook": "Webhook",
}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def failures():
    rows = [
        [f"`{name}`", f"{one.what_happened}.", one.what_to_do, one.fixed_by]
        + ["yes" if flag else "no" for flag in (one.retried, one.tells_health)]
        for name, one in CATALOGUE.items()
    ]
    outages = " and ".join(f"`{name}`" for name, one in CATALOGUE.items() if one.outage)
    return f"""{NOTE}# Failures

A failed run has one of these names. It adds the particulars to the first sentence, such as the step that
failed or the two counts of a gap.

{table(["Name", "What happened", "What to do", "Fixed by", "Retried", "Counts for the breaker"], rows)}
{outages} are outages. [The breaker](alerts.md#the-breaker) treats
them apart, and has two exceptions to the last column.
"""


def shown(default):
    if isinstance(default, timedelta):
        return f"`{format_duration(default)}`"
    return "" if default in (None, "", []) else f"`{str(default).lower()}`"


def settings():
    def rows(fields):
        return [[f"`WAYBILL_{name.upper()}`", shown(one.default), one.description] for name, one in fields]

    fields = Settings.model_fields.items()
    headings = ["Variable", "Default", "Meaning"]
    return f"""{NOTE}# Settings

Services are set up by environment variables. A duration is a number and a unit, such as `30s`, `15m` or `1d`.
A service that lacks an address or a secret that it needs refuses to start, and says how to make it.
Give every other setting to all services alike. [Traces](traces.md#variables) have variables of their own.

| Needs | Services |
|---|---|
| RabbitMQ | All but the registry |
| Redis | All but the gateway and the registry |
| MongoDB | All but runners |
| The encryption keys | The console, the gateway, the monitor and the registry |
| The registry's token | The registry, and runners, which also need its address |
| The admin token | The console |

{table(headings, rows(field for field in fields if field[0] not in Limits.model_fields))}
## Limits

These are the installation's defaults. A sync overrides each under [`limits`](sync-file.md).

{table(headings, rows(Limits.model_fields.items()))}"""


def assumptions():
    def section(type, title):
        checklist = connector_type(type).checklist
        tried = [[f"`{one.name}`", one.expected] for one in checklist.points if one.check]
        others = [[f"`{one.name}`", one.expected, one.why_not] for one in checklist.points if not one.check]
        makes = "".join(f"- {one}\n" for one in checklist.writes)
        makes = makes and f"The check makes these, and then removes them:\n\n{makes}\n"
        return f"""
## {title}

{makes}{" ".join([*checklist.also, *checklist.lasting])}

{table(["The check tries", "Waybill assumes"], tried)}
{table(["It cannot try", "Waybill assumes", "Why not"], others)}"""

    return f"""{NOTE}# What Waybill assumes

No call has been made to a live vendor, and their documentation does not settle these points.
[`waybill connection certify`](certify.md) tries them on a test account of yours.
{"".join(section(*one) for one in CHECKED.items())}"""


PAGES = {Path(__file__).with_name(f"{page.__name__}.md"): page for page in (assumptions, failures, settings)}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page())
