"""Both ends of sync.yaml: serves people.json, and prints the records that the webhook brings."""

import os
from pathlib import Path

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["HOOK_SECRET"])


async def people(request: web.Request) -> web.FileResponse:
    return web.FileResponse(Path(__file__).with_name("people.json"))


async def records(request: web.Request) -> web.Response:
    try:
        batch = webhook.verify(await request.read(), dict(request.headers))
    except WebhookVerificationError:
        return web.Response(status=401)
    for record in batch["records"]:
        print(record, flush=True)
    return web.Response(status=204)


app = web.Application(client_max_size=32 * 2**20)
app.add_routes([web.get("/people.json", people), web.post("/records", records)])
web.run_app(app, host="127.0.0.1", port=8901)
