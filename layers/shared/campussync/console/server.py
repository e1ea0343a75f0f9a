"""Serves the pages on loopback."""

import asyncio
import codecs
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict
from yarl import URL

from campussync.client import Stack
from campussync.console import access, rendering
from campussync.console.pages import ROUTES
from campussync.console.visit import Download, Notes, Page, Route, Upload, Visit
from campussync.core.errors import BadInput, CampusSyncError, Conflict, NotFound

_LARGEST_UPLOAD = 5 * 2**30  # S3's limit for one request. An upload waits on disk, and the flow has its own limit.


def serve(stack: Stack, port: int, announce: Callable[[str], None]) -> None:
    """Call `announce` with the launch link once the console answers, and return on Ctrl-C or SIGTERM."""
    try:
        listener = socket.create_server((access.HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise BadInput(f"Cannot listen on port {port}: {cause}. Without --port, a free one is taken.") from None
    console = Console(stack, access.Access(listener.getsockname()[1]))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(_listen(console, listener, announce))


async def _listen(console: "Console", listener: socket.socket, announce: Callable[[str], None]) -> None:
    runner = web.AppRunner(console.application(), access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        announce(console.access.launch_url)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def _streamed(parts: Iterator[str]) -> AsyncIterator[bytes]:
    """If a part fails, the connection is cut, and the browser reports the download as failed."""
    yield codecs.BOM_UTF8
    while (part := await asyncio.to_thread(next, parts, None)) is not None:
        yield part.encode()


class Console:
    def __init__(self, stack: Stack, keys: access.Access) -> None:
        self.stack, self.access, self._notes = stack, keys, Notes()
        self._templates = rendering.environment(stack, keys.root, keys.form_token)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guarded], client_max_size=_LARGEST_UPLOAD)
        application.on_response_prepare.append(access.add_headers)
        application.router.add_get("/", self._enter)
        application.router.add_static("/static", Path(__file__).parent / "static")
        for route in ROUTES:
            application.router.add_get(self.access.root + route.path, partial(self._answer, route))
            if route.submit:
                application.router.add_post(self.access.root + route.path, partial(self._answer, route))
        return application

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await self.access.guard(request, handler)
        except access.Refused:
            return self._html(Page("closed"), 403)
        except web.HTTPNotFound:
            if not request.path.startswith(f"{self.access.root}/"):  # A page would give the path away.
                raise
            return self._failure(request, NotFound("The console has no such page."))

    async def _enter(self, request: web.Request) -> web.Response:
        # A page, not a redirect: a Strict cookie is withheld along a redirect that began at another site.
        response = self._html(Page("entered"))
        self.access.admit(request, response)
        return response

    async def _answer(self, route: Route, request: web.Request) -> web.Response:
        posted = await request.post()
        form = MultiDict((name, value) for name, value in posted.items() if isinstance(value, str))
        file = posted.get("file")
        upload = Upload(file.filename, file.file) if isinstance(file, web.FileField) else None
        visit = Visit(self.stack, self._notes, request.match_info, request.query, form, upload)
        return await asyncio.to_thread(self._respond, route, request, visit)

    def _respond(self, route: Route, request: web.Request, visit: Visit) -> web.Response:
        refusal = None
        if route.submit and request.method == "POST":
            try:
                done = route.submit(visit)
            except CampusSyncError as error:
                refusal = error  # The page comes back with what was typed.
            else:
                message = {"done": self._notes.keep(done.message)} if done.message else {}
                location = URL(self.access.root + done.path).update_query(message)
                return web.Response(status=303, headers={"Location": str(location)})
        if isinstance(refusal, Conflict):  # The choice was made about another state, so it must be made again.
            visit.form.popall("choice", None)
        visit = replace(visit, refusal=refusal)
        try:
            page = route.show(visit)
        except CampusSyncError as error:
            # Sent again without its file, a form would ask for something else.
            can_resend = refusal and refusal.http_status >= 500 and not visit.upload
            return self._failure(request, refusal or error, visit.form if can_resend else None)
        if isinstance(page, Download):
            saving = {"Content-Disposition": f'attachment; filename="{page.name}"'}
            return web.Response(body=_streamed(page.parts), content_type="text/csv", headers=saving)
        status = refusal.http_status if refusal else 200
        message_shown = "" if refusal else self._notes.take(visit.query.get("done"))
        return self._framed(request, page, status, visit=visit, refusal=refusal, done=message_shown)

    def _failure(
        self, request: web.Request, error: CampusSyncError, unsent: MultiDict[str] | None = None
    ) -> web.Response:
        status = error.http_status
        return self._framed(request, Page("failure", {"error": error, "status": status, "unsent": unsent}), status)

    def _framed(self, request: web.Request, page: Page, status: int, **values: Any) -> web.Response:
        address = request.rel_url.without_query_params("done")
        return self._html(page, status, address=address, here=request.path.removeprefix(self.access.root), **values)

    def _html(self, page: Page, status: int = 200, /, **values: Any) -> web.Response:
        text = self._templates.get_template(f"{page.template}.html").render(page.values, **values)
        return web.Response(
            body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
        )
