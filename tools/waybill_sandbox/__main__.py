"""Serve one shop, one Brevo account and one receiver, and print how to reach them as one line of JSON."""

import asyncio
import json
import signal
from typing import Annotated

import typer
import uvloop

from waybill_sandbox import Sandbox


def main(
    customers: Annotated[int, typer.Option(min=0, max=10_000_000)] = 300,
    orders: Annotated[int, typer.Option(min=0, max=10_000_000)] = 0,
    seed: int = 1,
    awkward: Annotated[bool, typer.Option(help="Mix in customers and orders that trip a sync.")] = False,
    limits: Annotated[float, typer.Option(min=0, help="Times the base rate limits; 0 is no limit.")] = 1,
    latency: Annotated[float, typer.Option(min=0, help="Seconds added to every request.")] = 0,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
) -> None:
    """Serve a simulated Shopify shop, Brevo account and webhook receiver on 127.0.0.1 until stopped."""

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with Sandbox(port) as sandbox:
            shop = sandbox.shop(
                customers=customers, orders=orders, seed=seed, awkward=awkward, limits=limits, latency=latency
            )
            crm = sandbox.brevo(limits=limits, latency=latency)
            hook = sandbox.receiver(keep_records=False, latency=latency)
            connections = {"shop": shop.connection, "crm": crm.connection, "hook": hook.connection}
            print(json.dumps({"connections": connections, "stats": f"{sandbox.url}/stats"}), flush=True)
            await stop.wait()

    uvloop.run(serve())


if __name__ == "__main__":
    typer.run(main)
