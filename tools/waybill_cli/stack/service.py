"""One Waybill service in a process of its own."""

import sys
from collections.abc import Mapping

import aiohttp

from waybill_cli.stack.environment import service_environment
from waybill_cli.stack.folder import HOST, Folder
from waybill_cli.stack.process import Process


class Service(Process):
    def __init__(self, service: str, name: str, folder: Folder, settings: Mapping[str, str]) -> None:
        port = folder.port(name)
        super().__init__(
            name,
            [sys.executable, "-m", "waybill_cli", "serve", service],
            env=service_environment(service, settings) | {"WAYBILL_PORT": str(port)},
            port=port,
            log=folder.log(name),
        )
        self.service = service
        self.url = f"http://{HOST}:{port}"

    async def is_ready(self) -> bool:
        try:
            async with aiohttp.request(
                "GET", f"{self.url}/readyz", timeout=aiohttp.ClientTimeout(total=10)
            ) as response:
                return response.status == 200
        except (aiohttp.ClientError, TimeoutError):
            return False
