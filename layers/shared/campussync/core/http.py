"""The one HTTP client. Its failures say whether the request may have taken effect."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import aiohttp
from pydantic_core import from_json

from campussync import __version__
from campussync.core import retries, tls
from campussync.core.errors import CredentialsRefused, Halt, Outage

MAX_REPLY_BYTES = 32 * 2**20
_TURNED_AWAY = (408, 425, 429, 503)


class Unavailable(Outage):
    """The request provably had no effect, so it is safe to repeat."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class InDoubt(Outage):
    """The request may or may not have taken effect."""

    def __init__(self, message: str, reply: "Reply | None" = None) -> None:
        super().__init__(message)
        self.reply = reply


class TimedOut(InDoubt):
    pass


class TooLarge(InDoubt):
    """The reply is over MAX_REPLY_BYTES, and would be again."""


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        """The body's JSON value, or None if it is not JSON."""
        try:
            return from_json(self.body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
        except ValueError:
            return None


class Credentials(Protocol):
    async def token(self) -> str: ...

    def accepted(self, token: str) -> None: ...

    def refused(self, token: str) -> bool:
        """Forget a token that met a 401, and say whether it had ever worked."""


class HttpClient:
    """Talks to one service, which messages call `name`. It follows no redirect, so a token stays there."""

    def __init__(self, name: str, credentials: Credentials | None = None, timeout: float = 30) -> None:
        self.name = name
        self._credentials = credentials
        self._timeout = timeout

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            # A POST on a connection that the server is closing would be in doubt, so none stays idle long.
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=1, ssl=tls.context() if tls.SITE_AUTHORITIES.exists() else True
            ),
            timeout=aiohttp.ClientTimeout(total=self._timeout, connect=min(10, self._timeout / 2)),
            headers={"User-Agent": f"campussync/{__version__}", "Accept": "application/json, */*;q=0.8"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, method: str, url: str, *, headers: Mapping[str, str] | None = None, **options: Any) -> Reply:
        """Make a request, repeating it only to renew a token. `options` are aiohttp's `params` and `data`.

        Returns any reply below 500 that is the service's considered answer. Raises Unavailable or InDoubt.
        """
        if self._credentials is None:
            return await self._once(method, url, headers or {}, options)
        for attempt in range(5):
            token = await self._credentials.token()
            reply = await self._once(method, url, {**(headers or {}), "Authorization": f"Bearer {token}"}, options)
            if reply.status != 401:
                self._credentials.accepted(token)
                return reply
            had_worked = self._credentials.refused(token)
            if attempt and not had_worked:
                break
        raise CredentialsRefused(f"{self.name} refused a fresh token (HTTP 401). Check the credentials.")

    async def send_idempotent(self, method: str, url: str, *, attempts: int = 4, **options: Any) -> Reply:
        """Make a request that is safe to repeat, with short waits between attempts.

        A long Retry-After comes out as Unavailable, for the step to pass to `step.wait`.
        """
        for failures in range(1, attempts):
            try:
                return await self.send(method, url, **options)
            except (Unavailable, InDoubt) as error:
                asked = error.retry_after if isinstance(error, Unavailable) else None
                if isinstance(error, TooLarge) or (asked and asked > retries.SHORT_WAIT):
                    raise
                await asyncio.sleep(asked or retries.backoff(failures, first=0.25))
        return await self.send(method, url, **options)

    async def _once(self, method: str, url: str, headers: Mapping[str, str], options: dict[str, Any]) -> Reply:
        try:
            async with self._session.request(
                method, url, headers=headers, allow_redirects=False, **options
            ) as response:
                reply = Reply(response.status, response.headers, await self._read(response))
        except aiohttp.ClientConnectorCertificateError:
            raise Halt(f"The TLS certificate of {self.name} is not trusted.") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise Unavailable(f"Cannot connect to {self.name}.") from None
        except TimeoutError:
            raise TimedOut(f"{self.name} did not answer within {self._timeout:g} s.") from None
        except (aiohttp.ClientError, OSError):
            raise InDoubt(f"The connection to {self.name} broke before it answered.") from None
        if reply.status in _TURNED_AWAY:
            wait = retries.retry_after(reply.headers.get("Retry-After"))
            raise Unavailable(f"{self.name} answered HTTP {reply.status}.", wait)
        if reply.status >= 500:
            raise InDoubt(f"{self.name} answered HTTP {reply.status}.", reply)
        return reply

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        while chunk := await response.content.readany():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise TooLarge(f"{self.name} sent a reply of more than {MAX_REPLY_BYTES >> 20} MB.")
        return bytes(body)
