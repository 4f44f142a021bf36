"""The commands in docs/verify.md, and their exit status."""

import os
import pty

import pytest

from tests.cli.shell import CONTACTS, finished
from tests.docs.examples import blocks

pytestmark = pytest.mark.long


async def test_verify_exits_1_until_a_repair_has_mended_all(waybill, connections, shop, crm):
    await waybill.publish(connections, newsletter=CONTACTS)
    await waybill("sync differences newsletter", status=1)
    await waybill("sync run newsletter --wait")
    crm.remove(crm.contacts[min(crm.mailable())])
    crm.add_contact("form@example.com", list_ids=[7])

    result = await waybill.json("sync verify newsletter", status=1)
    counts = [result[key] for key in ("missing", "different", "unconsented", "foreign", "opted_out_there")]
    assert (counts, len(result["differences"])) == ([1, 0, 0, 1, 0], 2)
    shown = await waybill("sync differences newsletter", status=1)
    print(shown.out, shown.err)
    assert (result["differences"][0]["record_id"] in shown.out, "--repair" in shown.err) == (True, True)

    await finished(await waybill.start("sh", "-c", blocks("docs/verify.md", "sh")[0]))
    assert crm.mailable(7) == shop.consenting() | {"form@example.com"}
    await waybill("sync verify newsletter")


async def test_a_person_is_asked_before_a_repair_brings_back_a_deleted_contact(
    waybill, connections, shop, crm
):
    await waybill.publish(connections, newsletter=CONTACTS)
    await waybill("sync run newsletter --wait")
    crm.remove(crm.contacts[min(crm.mailable())])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")

    asking = await waybill.start(
        "waybill", "sync", "verify", "newsletter", "--repair", stdin=terminal, stderr=terminal
    )

    assert await asking.wait() == 1
    assert b"is created again" in os.read(keyboard, 1000)
    os.close(keyboard), os.close(terminal)
    assert (await waybill.json("sync verify newsletter", status=1))["missing"] == 1
    await waybill("sync verify newsletter --repair --yes")
    assert crm.mailable() == shop.consenting()
