"""A real Prometheus and Alertmanager, with the rules and dashboards as they are shipped."""

import asyncio
import os
import re
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest
import yaml

from tests.deploy.files import DEPLOY, dashboards, load, panel_queries
from tests.deploy.programs import command, run
from tests.support.collector import Collector
from tests.support.world import SETTINGS, World, until
from waybill_cli.stack.folder import HOST
from waybill_cli.stack.process import Process
from waybill_cli.stack.stack import Stack
from waybill_sandbox import Sandbox

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


async def test_the_alert_rules_pass_their_unit_tests():
    await run("promtool", "check", "rules", DEPLOY / "monitoring/rules.yaml")
    await run("promtool", "test", "rules", DEPLOY / "monitoring/rules.test.yaml")


class Web(Process):
    async def get(self, path, **query):
        async with aiohttp.request("GET", f"http://{HOST}:{self.port}{path}", params=query) as response:
            response.raise_for_status()
            return await response.json() if path.startswith("/api") else True

    async def is_ready(self):
        with suppress(aiohttp.ClientError):
            return await self.get("/-/ready")
        return False


async def serve(cleanup, folder, program, config, *flags):
    path, port = folder.path / f"{program}.yaml", folder.port(program)
    path.write_text(yaml.safe_dump(config))
    line = [*await command(program), f"--config.file={path}", f"--web.listen-address={HOST}:{port}", *flags]
    process = Web(program, line, env={"PATH": os.environ["PATH"]}, port=port, log=folder.log(program))
    cleanup.push_async_callback(process.kill)
    await process.start()
    return process


def prometheus_config(stack, alertmanager):
    """That of compose.yaml, with the stack's addresses in place of what DNS would find."""
    config = load("deploy/compose/prometheus.yaml")
    (job,) = config["scrape_configs"]
    job["static_configs"] = [
        {
            "targets": [f"{HOST}:{one.port}" for one in stack.replicas(name)],
            "labels": {"__meta_dns_name": name},
        }
        for name in job.pop("dns_sd_configs")[0]["names"]
    ]
    return config | {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "monitoring" / name) for name in config["rule_files"]],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [f"{HOST}:{alertmanager.port}"]}]}]},
    }


async def sign_up(shop):
    while True:
        shop.add_customer()
        await asyncio.sleep(3)


@pytest.fixture(scope="module")
async def watched(servers, namespace, tmp_path_factory):
    """Two monitors, and a sync of each kind: quiet, hinted, throttled, and paused by the breaker."""
    await run("promtool", "check", "config", "--syntax-only", DEPLOY / "compose/prometheus.yaml")
    settings = {**servers.settings, **SETTINGS, "WAYBILL_NAMESPACE": f"{namespace}_watched"}
    async with (
        Collector() as collector,
        Stack(
            tmp_path_factory.mktemp("watched"),
            settings=settings | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url},
        ) as stack,
        Sandbox() as sandbox,
        World(stack, sandbox) as world,
        AsyncExitStack() as cleanup,
    ):
        await stack.add("monitor")
        folder = stack.folder
        alertmanager = await serve(
            *(cleanup, folder, "prometheus-alertmanager"),
            {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]},
            *(f"--storage.path={folder.subfolder('alerts')}", "--cluster.listen-address="),
        )
        prometheus = await serve(
            *(cleanup, folder, "prometheus", prometheus_config(stack, alertmanager)),
            f"--storage.tsdb.path={folder.subfolder('series')}",
        )
        await world.sync(world.shop(customers=20), world.brevo(), "working", schedule="2s")

        await world.call("PUT", "/connections/checked", world.brevo().connection)
        await world.call("POST", "/connections/checked/certify", {"test_account": True})
        await world.call("POST", "/connections/checked/certification/cancel")

        busy = world.shop(customers=20, webhook_secret=True)
        await (await world.sync(busy, world.brevo(), "hinted", schedule="1h")).subscribe()
        cleanup.callback(asyncio.create_task(sign_up(busy)).cancel)

        slowed = await world.sync(world.shop(customers=5), crm := world.brevo(), "slowed")
        crm.fault("throttle", on="contacts.upsert", seconds=600)
        await slowed.start()

        broken = await world.sync(shop := world.shop(customers=5), world.brevo(), "broken", schedule="1s")
        shop.fault("error", status=401)
        await until(lambda: broken.state_is("paused"))
        yield world, prometheus, alertmanager


async def test_every_dashboard_query_returns_data(watched):
    world, prometheus, _ = watched
    waiting = {*panel_queries(), *panel_queries(workspace=world.workspace)}

    async def all_answered():
        for query in list(waiting):
            series = (await prometheus.get("/api/v1/query", query=query))["data"]["result"]
            if any(one["value"][1] != "NaN" for one in series):
                waiting.remove(query)
        return not waiting

    with suppress(AssertionError):
        await until(all_answered)
    assert waiting == set()


async def test_the_dashboards_offer_the_workspace_and_its_syncs(watched):
    world, prometheus, _ = watched
    chosen = {"namespace": "waybill", "workspace": world.workspace, "sync": "broken"}
    for variable in (one for board in dashboards() for one in board["templating"]["list"][1:]):
        query = re.sub(r"\$(\w+)", lambda found: chosen[found[1]], variable["query"])
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()

        async def offered(series=series, label=label):
            values = await prometheus.get(f"/api/v1/label/{label}/values", **{"match[]": series})
            return chosen[label] in values["data"]

        await until(offered)


async def test_a_paused_sync_reaches_alertmanager_once_and_nothing_else_is_about_to(watched):
    _, prometheus, alertmanager = watched

    (alert,) = await until(lambda: alertmanager.get("/api/v2/alerts"))

    assert alert["labels"] == {
        "alertname": "WaybillSyncPaused",
        "namespace": "waybill",
        "severity": "warning",
    }
    assert alert["annotations"]["summary"] == "Syncs that the breaker has paused: 1."

    async def nothing_is_broken():
        alerts = (await prometheus.get("/api/v1/alerts"))["data"]["alerts"]
        pending = {one["labels"]["alertname"] for one in alerts}
        return not pending & {"WaybillMonitorSilent", "WaybillServiceDown", "WaybillChoreFailing"}

    # A chore that began before MongoDB was ready may sleep for half a minute before its next round.
    await until(nothing_is_broken, 60)
