"""Latency and faults that tests and the curious can switch on in a sample HTTP system.

`PUT <system>/_faults` replaces them, for example with
`{"latency": 0.02, "faults": [{"call": "deliver", "after": 40, "times": 1, "status": 503}]}`.
`GET <system>/_faults` gives the number of calls so far, and the most that were ever under way at once.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field


class Fault(BaseModel):
    model_config = ConfigDict(extra="forbid")

    call: str
    match: dict[str, Any] = Field(default_factory=dict)
    """Only calls about a record with these values."""
    after: int = 0
    """How many such calls pass first."""
    times: int | None = None
    every: int = 1
    commit: bool = False
    """Do the work, then fail."""
    hang: float = 0
    hold: bool = False
    """Hang until the faults are replaced."""
    drop: bool = False
    """Close the connection without an answer."""
    status: int | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    body: Any = None
    text: str | None = None
    """The body as it is, in place of JSON, in the charset that `headers` name."""
    seen: int = 0

    def strikes(self, call: str, record: Mapping[str, Any]) -> bool:
        if call != self.call or any(record.get(key) != value for key, value in self.match.items()):
            return False
        self.seen += 1
        earlier, offset = divmod(self.seen - self.after - 1, self.every)
        return earlier >= 0 and offset == 0 and (self.times is None or earlier < self.times)


class Faults:
    def __init__(self, application: web.Application) -> None:
        self._peak: int = 0
        self._replaced = asyncio.Event()
        self._reset({})
        self._under_way = 0
        application.add_routes([web.put("/_faults", self._replace), web.get("/_faults", self._statistics)])

    async def around(
        self, call: str, request: web.Request, record: Mapping[str, Any], work: Callable[[], web.Response]
    ) -> web.Response:
        """Answer a call by `work`, or by the first fault that strikes it."""
        self._calls[call] += 1
        self._under_way += 1
        self._peak = max(self._peak, self._under_way)
        fault = next((fault for fault in self._faults if fault.strikes(call, record)), None)
        replaced = self._replaced
        try:
            if self._latency:
                await asyncio.sleep(self._latency)
            return await _suffer(fault, request, work, replaced) if fault else work()
        finally:
            self._under_way -= 1

    def _reset(self, settings: dict[str, Any]) -> None:
        self._latency = float(settings.get("latency", 0))
        self._faults = [Fault.model_validate(fault) for fault in settings.get("faults", [])]
        self._calls: Counter[str] = Counter()
        self._peak = 0

    async def _replace(self, request: web.Request) -> web.Response:
        self._reset(await request.json())
        self._replaced.set()
        self._replaced = asyncio.Event()
        return web.json_response({})

    async def _statistics(self, request: web.Request) -> web.Response:
        return web.json_response({"calls": self._calls, "peak": self._peak})


async def _suffer(
    fault: Fault, request: web.Request, work: Callable[[], web.Response], replaced: asyncio.Event
) -> web.Response:
    answer = work() if fault.commit else None
    await (replaced.wait() if fault.hold else asyncio.sleep(fault.hang))
    if fault.drop and request.transport:
        request.transport.abort()
    if fault.text is not None:
        charset = fault.headers.get("Content-Type", "").partition("charset=")[2] or "utf-8"
        return web.Response(body=fault.text.encode(charset), status=fault.status or 200, headers=fault.headers)
    if fault.status or answer is None:
        return web.json_response(fault.body, status=fault.status or 504, headers=fault.headers)
    return answer
