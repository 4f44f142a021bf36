"""Every service can be watched."""

import aiohttp


async def test_every_service_serves_its_probes_and_metrics(system):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for process in system.services.values():
            for path in ("healthz", "readyz", "metrics"):
                async with session.get(f"{process.url}/{path}") as response:
                    text = await response.text()
            assert f'waybill_service_up{{component="{process.service}"}} 1' in text
            assert [line for line in text.splitlines() if not line.startswith(("#", "waybill_"))] == []
