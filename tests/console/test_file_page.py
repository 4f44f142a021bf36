"""What the page of a sync file says after an apply."""

from unittest.mock import Mock

import pytest
from aiohttp.test_utils import make_mocked_request

from waybill_console.pages.files import _still_stopped
from waybill_console.pages.visit import Visit
from waybill_console.roles import Caller, Role
from waybill_console.views.files import ApplyResult
from waybill_console.views.syncs import Swapped


@pytest.mark.parametrize(("scope", "prefix"), [("acme", ""), (None, "acme/")])
def test_a_sync_that_stays_stopped_is_named_although_another_was_published(scope, prefix):
    caller = Caller("admin", Role.PLATFORM_ADMIN, scope, "admin")
    cookies = Mock(take_notice=Mock(return_value=None))
    visit = Visit(make_mocked_request("POST", "/w/acme/file/apply"), Mock(), cookies, signed_in=caller)
    nothing = {key: [] for key in ApplyResult.model_fields}
    applied = ApplyResult(**nothing | {"dry_run": False, "drafted": [f"{prefix}news", f"{prefix}orders"]})
    swapped = Swapped(workspace="acme", name="news", outcome="published", message="", state="active")

    stopped = _still_stopped(applied, [swapped], scope)
    page = visit.render("file", applied=applied, swapped=[swapped], stopped=stopped, text="").text

    assert f"have stopped until they are published: {prefix}orders.</p>" in page
