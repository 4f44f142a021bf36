"""Questions to runners and their answers, both encrypted. Each inquiry expires within minutes."""

import secrets
from collections.abc import Collection, Sequence
from datetime import datetime

from waybill.clock import MINUTE
from waybill.crypto import Vault
from waybill.models.question import Answer, Inquiry, Question
from waybill.registry import decoder, encode
from waybill.store.mongo import Table, expiry_index, index

_LIFE = 10 * MINUTE
_decode_questions, _decode_answers = decoder(list[Question]), decoder(list[Answer])


class Inquiries(Table[Inquiry]):
    name = "inquiries"
    model = Inquiry
    indexes = [index("workspace"), expiry_index()]

    async def ask(self, vault: Vault, workspace: str, questions: Sequence[Question], now: datetime) -> str:
        """Returns the inquiry's id."""
        id = secrets.token_hex(10)
        sealed = vault.seal(encode(questions), id)
        await self.add(Inquiry(id=id, workspace=workspace, questions=sealed, expires_at=now + _LIFE))
        return id

    async def take(self, vault: Vault, inquiry: Inquiry) -> list[Question]:
        """Those that are still open."""
        if inquiry.questions is None:
            return []
        await self._set({"_id": inquiry.id}, {"taken": True})
        questions: list[Question] = _decode_questions(vault.unseal(inquiry.questions, inquiry.id))
        return questions

    async def set_answers_if_none(self, vault: Vault, id: str, answers: Sequence[Answer]) -> None:
        answered = {"sealed": vault.seal(encode(answers), id), "questions": None}
        await self._set({"_id": id, "sealed": None}, answered)

    async def delete_mentioning(self, vault: Vault, workspace: str, texts: Collection[str]) -> None:
        for one in await self._find({"workspace": workspace}):
            plain = b"".join(
                vault.unseal(part, one.id) for part in (one.questions, one.sealed) if part
            ).lower()
            if any(text.encode() in plain for text in texts):
                await self.delete(one.id)


def open_answers(vault: Vault, inquiry: Inquiry) -> list[Answer]:
    return _decode_answers(vault.unseal(inquiry.sealed, inquiry.id)) if inquiry.sealed else []
