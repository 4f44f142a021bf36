"""Faults that fit any connector, put between it and the system that it calls."""

import asyncio
from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from ipaddress import ip_network
from typing import Any

from multidict import CIMultiDict, CIMultiDictProxy

from waybill.failures import Failure, RunError
from waybill.network import Guard, Http, Reply

RETRY_AFTER = timedelta(seconds=50)
_PLACES_MAX = 4


class Fault(StrEnum):
    LEASE_LOST = "a lost lease"
    NO_ANSWER = "no answer"
    REPLY_LOST = "a reply that was lost"
    UNAUTHORIZED = "a 401"
    THROTTLED = "a 429"
    UNAVAILABLE = "a 503"
    GARBLED = "a 200 that is cut short"


_STATUS = {Fault.UNAUTHORIZED: 401, Fault.THROTTLED: 429, Fault.UNAVAILABLE: 503}


class Wire(Http):
    """Reaches loopback too. Lets `after` calls through, and from then on meets each with the fault."""

    def __init__(self, fault: Fault | None = None, after: int = 0) -> None:
        super().__init__(Guard([ip_network("127.0.0.0/8"), ip_network("::1/128")]), timedelta(seconds=20))
        self.fault, self.after = fault, after
        self.proofs = self.requests = 0
        self.struck = False

    def __str__(self) -> str:
        return f"{self.fault} at call {self.after + 1}"

    async def gate(self) -> None:
        self.proofs += 1
        if self.fault is Fault.LEASE_LOST and self.proofs > self.after:
            self.struck = True
            raise RunError(Failure.LEASE_LOST)
        await asyncio.sleep(0)

    async def request(self, *args: Any, **kwargs: Any) -> Reply:
        self.requests += 1
        if self.fault in (None, Fault.LEASE_LOST) or self.requests <= self.after:
            return await super().request(*args, **kwargs)
        self.struck = True
        if self.fault in _STATUS:
            headers = CIMultiDict({"Retry-After": str(RETRY_AFTER.seconds)})
            return Reply(_STATUS[self.fault], CIMultiDictProxy(headers), b"")
        if self.fault is not Fault.NO_ANSWER:
            reply = await super().request(*args, **kwargs)
            if self.fault is Fault.GARBLED:
                return Reply(200, reply.headers, reply.body[: len(reply.body) // 2])
        raise RunError(Failure.PROVIDER_UNAVAILABLE, "the kit withheld the answer")

    def trials(self) -> Iterator[tuple[Fault, int]]:
        """Each fault at the first calls and the last of what went over this wire."""
        for fault in Fault:
            calls = self.proofs if fault is Fault.LEASE_LOST else self.requests
            for after in range(calls):
                if after < _PLACES_MAX - 1 or after == calls - 1:
                    yield fault, after
