"""Answers the console's questions. Each has its own time limit, so a slow vendor holds up no other."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from waybill import clock
from waybill.addresses import canonical_address
from waybill.clock import SECOND
from waybill.failures import Failure, RunError
from waybill.models.finding import Finding, Tested
from waybill.models.question import (
    Answer,
    Check,
    Checked,
    Create,
    Created,
    Exchange,
    Find,
    Forget,
    Forgotten,
    Found,
    Knock,
    Knocked,
    Look,
    Question,
    Renew,
    Seen,
    Stored,
    Subscribe,
    Unanswered,
)
from waybill_connectors import Ability, Creating, Refused, Source
from waybill_runner.answer.forgetting import forget
from waybill_runner.answer.time_limit import NoAnswerError, within
from waybill_runner.audience.decision import own_opt_outs
from waybill_runner.connect.streams import connect, destination_of, source_of
from waybill_runner.connect.tokens import InstallTokens
from waybill_runner.resources import Resources

_CHECK_SECONDS = 15
_LOOK_SECONDS = 5
_FORGET_SECONDS = 40
_INSTALL_SECONDS = 40
_CREATE_SECONDS = 40
_ELSEWHERE = Unanswered("Its connection now opens another account.")


async def answer_all(resources: Resources, questions: Sequence[Question]) -> list[Answer]:
    return await asyncio.gather(*(_answer(resources, one) for one in questions))


async def _answer(resources: Resources, question: Question) -> Answer:
    async with AsyncExitStack() as stack:
        if isinstance(question, Check):
            return await _check(resources, stack, question)
        if isinstance(question, Subscribe):
            return await _subscribe(resources, stack, question)
        if isinstance(question, Create):
            return await _create(resources, stack, question)
        try:
            if isinstance(question, Exchange | Renew):
                return await within(_INSTALL_SECONDS, _get_tokens(resources, question))
            if isinstance(question, Forget):
                return await within(_FORGET_SECONDS, _forget(resources, stack, question))
            if isinstance(question, Knock):
                return await within(_CHECK_SECONDS, _knock(resources, stack, question))
            if isinstance(question, Find):
                return await within(_LOOK_SECONDS, _find(resources, stack, question))
            return await within(_LOOK_SECONDS, _look(resources, stack, question))
        except NoAnswerError as failed:
            return Unanswered(failed.finding.message)


async def _check(resources: Resources, stack: AsyncExitStack, question: Check) -> Checked:
    access, account = replace(question.access, account=None), None

    async def check() -> list[Finding]:
        nonlocal account
        connector, identity = await connect(resources, stack, access)
        account = identity.account
        return await connector.check()

    tested = await _tested(check())
    await resources.registry.note_test(access.id, access.revision, tested)
    return Checked(tested, account)


async def _subscribe(resources: Resources, stack: AsyncExitStack, question: Subscribe) -> Checked:
    async def change() -> list[Finding]:
        connector, _ = await connect(resources, stack, question.access)
        return await (connector.subscribe if question.wanted else connector.unsubscribe)(question.url)

    tested = await _tested(change())
    if question.wanted:
        await resources.registry.note_subscription(question.access.id, tested)
    return Checked(tested, None)


async def _create(resources: Resources, stack: AsyncExitStack, question: Create) -> Created:
    """What was made before a failure is still told."""
    done = Created([], {})

    async def create() -> None:
        connector, _ = await connect(resources, stack, question.access)
        if not isinstance(destination := destination_of(connector, question.destination, None), Creating):
            raise RunError(Failure.NODE_FAILED, "write: this destination can create nothing")
        for wanted in question.wanted:
            made = await destination.create(wanted)
            done.findings.append(made.finding)
            done.options.update(made.options)

    try:
        await within(_CREATE_SECONDS, create())
    except NoAnswerError as failed:
        done.findings.append(Finding(level="error", message=failed.finding.message))
    return done


async def _tested(work: Awaitable[list[Finding]]) -> Tested:
    try:
        findings = await within(_CHECK_SECONDS, work)
    except NoAnswerError as failed:
        return Tested(findings=[failed.finding], at=clock.now(), failure=failed.failure)
    return Tested(findings=findings, at=clock.now())


async def _find(resources: Resources, stack: AsyncExitStack, question: Find) -> Answer:
    connector, identity = await connect(resources, stack, question.access)
    if identity.account != question.account:
        return _ELSEWHERE
    source = source_of(connector, question.source)
    if question.discreet and (source.opt_outs or not source.personal):
        return Found({}, searched=False, personal=source.personal)
    if Ability.LOOK_UP not in source.can:
        return Unanswered("It cannot look up one record.")
    stack.push_async_callback(source.close)
    records = await source.fetch([question.text]) or await source.search(question.text)
    return Found(
        {one.id: canonical_address(one.address or "") or None for one in records},
        frozenset(one.id for one in records if "email" in one.given),
        frozenset(one.id for one in records if "email" in one.withdrawn),
        searched=type(source).search is not Source.search,
        personal=source.personal,
    )


async def _look(resources: Resources, stack: AsyncExitStack, question: Look) -> Answer:
    connector, identity = await connect(resources, stack, question.access)
    if identity.account != question.account:
        return _ELSEWHERE
    audience = destination_of(connector, question.destination, None).audience or connector.audience
    if audience is None:
        return Unanswered("Waybill can write to it, and cannot read from it.")
    if (standing := await audience.look(question.address)) is None:
        return Seen(exists=False)
    not_by_us = own_opt_outs(question.person, standing)
    return Seen(True, standing.blocked, not_by_us, standing.objected, standing.lists)


async def _forget(resources: Resources, stack: AsyncExitStack, question: Forget) -> Answer:
    connector, identity = await connect(resources, stack, question.access)
    if identity.account != question.target.account:
        return Forgotten("unreachable")
    try:
        return await forget(resources, destination_of(connector, question.destination, None), question)
    except Refused:  # its reason may quote the person
        return Unanswered("It refused the change.")


async def _knock(resources: Resources, stack: AsyncExitStack, question: Knock) -> Knocked:
    account = question.access.account
    try:
        connector, identity = await connect(resources, stack, question.access)
        account = identity.account
        if question.account in (None, account):
            await connector.check()
            return Knocked(account, opens=True)
    except RunError as error:
        if error.failure is not Failure.CONNECTION_UNAUTHORIZED:
            raise
    return Knocked(account, opens=False)


async def _get_tokens(resources: Resources, question: Exchange | Renew) -> Stored:
    if isinstance(question, Exchange):  # a code cannot be put off
        await InstallTokens(resources, question.install, _INSTALL_SECONDS * SECOND).exchange(question.code)
    else:
        await InstallTokens(resources, question.install).renew(question.revision)
    return Stored()
