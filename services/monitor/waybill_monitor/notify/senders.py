"""Sends one message to one channel, only to addresses that the guard admits. Text is never read as markup."""

import asyncio
import html
import socket
from datetime import timedelta
from email.message import EmailMessage
from email.utils import format_datetime
from typing import Any

import aiosmtplib

from waybill.failures import RunError
from waybill.models.alert import AlertWebhookSettings, ChannelSettings, EmailSettings, SlackSettings
from waybill.network import Http
from waybill.signing import signed
from waybill_monitor.notify.bulletin import Bulletin


class UndeliveredError(Exception):
    """Its message is safe to show: it quotes no secret, no mailbox and no reply."""


class PartlyDeliveredError(UndeliveredError):
    """Some recipients have it, so it is not sent again."""


class Senders:
    def __init__(self, http: Http, timeout: timedelta) -> None:
        self._http, self._timeout = http, timeout

    async def send(self, settings: ChannelSettings, id: str, bulletin: Bulletin) -> None:
        """`id` is the same in every attempt, so that a receiver can tell a repeat."""
        try:
            async with asyncio.timeout(self._timeout.total_seconds()):
                if isinstance(settings, AlertWebhookSettings):
                    await self._webhook(settings, id, bulletin)
                elif isinstance(settings, SlackSettings):
                    await self._post(settings, json=_slack_message(bulletin))
                else:
                    await self._email(settings, _mail(settings, id, bulletin))
        except RunError as error:
            raise UndeliveredError(error.detail) from None
        except aiosmtplib.SMTPResponseException as error:
            raise UndeliveredError(f"{settings.target} answered {error.code}") from None
        except TimeoutError:
            raise UndeliveredError(f"{settings.target} did not answer in time") from None
        except (aiosmtplib.SMTPException, OSError) as error:
            why = type(error.__cause__ or error).__name__
            raise UndeliveredError(f"{settings.target} did not take it ({why})") from None

    async def _webhook(self, settings: AlertWebhookSettings, id: str, bulletin: Bulletin) -> None:
        body = bulletin.model_dump_json().encode()
        await self._post(settings, headers=signed(settings.secret, id, body), body=body)

    async def _post(self, settings: AlertWebhookSettings | SlackSettings, **request: Any) -> None:
        reply = await self._http.request("POST", str(settings.url), **request)
        if not 200 <= reply.status < 300:
            raise UndeliveredError(f"{settings.target} answered HTTP {reply.status}")

    async def _email(self, settings: EmailSettings, mail: EmailMessage) -> None:
        address = await self._http.guard.resolve(settings.host, settings.port)
        # The admitted address is dialled, and the certificate is still checked against the name.
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as connection:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (address, settings.port))
            refused, _ = await aiosmtplib.send(
                mail,
                sock=connection,
                hostname=settings.host,
                use_tls=settings.security == "tls",
                start_tls=settings.security == "starttls",
                username=settings.username,
                password=settings.password,
            )
        if refused:
            code = max(response.code for response in refused.values())
            raise PartlyDeliveredError(
                f"{settings.target} answered {code} for {len(refused)} of {len(settings.to)} recipients"
            )


def _slack_message(bulletin: Bulletin) -> dict[str, object]:
    blocks: list[object] = [{"type": "header", "text": _plain(bulletin.title[:150])}]
    for text, url in bulletin.paragraphs:
        blocks.append({"type": "section", "text": _plain(text)})
        if url:
            link = {"type": "mrkdwn", "text": f"<{_escaped(url)}|Open in Waybill>", "verbatim": True}
            blocks.append({"type": "context", "elements": [link]})
    return {"text": _escaped(bulletin.title), "mrkdwn": False, "blocks": blocks}


def _plain(text: str) -> dict[str, object]:
    return {"type": "plain_text", "text": _escaped(text)[:3000], "emoji": False}


def _escaped(text: str) -> str:
    """Slack reads `&`, `<` and `>` as the marks of a link or a mention."""
    return html.escape(text, quote=False)


def _mail(settings: EmailSettings, id: str, bulletin: Bulletin) -> EmailMessage:
    mail = EmailMessage()
    mail["From"], mail["To"] = settings.sender, ", ".join(settings.to)
    # A title is made of our own words and of names, which hold no line break.
    mail["Subject"] = f"[Waybill] {bulletin.title}"
    mail["Date"] = format_datetime(bulletin.timestamp)
    mail["Message-ID"] = f"<{id}@{settings.sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    paragraphs = ("\n".join(filter(None, paragraph)) for paragraph in bulletin.paragraphs)
    mail.set_content("\n\n".join(paragraphs), cte="quoted-printable")
    return mail
