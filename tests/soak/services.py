"""The sample HTTP systems, served from this process so that they outlive the stack's restarts, as vendors' would."""

import asyncio
import inspect
import threading
from dataclasses import replace
from importlib import import_module

import httpx
from aiohttp import web

from campussync.local import processes, samples
from campussync.local.samples import issuer, token_service


class Services:
    def __init__(self, home):
        self.home = replace(home, path=home.folder("services"), ports={})
        self.refusals = 0
        """How many requests have come with a token that was no longer good."""
        self._http = httpx.Client(trust_env=False, timeout=60)
        self._loop = asyncio.new_event_loop()
        issuer.ensure_key(self.home)
        port = processes.choose_port(self.home, "samples")
        self._root = web.Application(middlewares=[self._count_refusals])
        self._root.add_subapp("/issuer", token_service.application(self.home))
        for flow, sample in samples.by_flow().items():
            if sample.server:
                self._root.add_subapp(f"/{flow}", import_module(sample.server).application(self.home))
        self._runner = web.AppRunner(self._root, access_log=None, shutdown_timeout=0.2)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", port).start())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def call(self, method, path, body=None):
        return self._http.request(method, self.home.samples_url + path, json=body).raise_for_status().json()

    @web.middleware
    async def _count_refusals(self, request, handler):
        try:
            response = await handler(request)
        except ConnectionResetError:  # Its worker was killed.
            return web.Response(status=400)
        self.refusals += response.status == 401
        return response

    def in_exchange(self, *change):
        """The Exchange's own routes can only replace its transfers."""
        [exchange] = {r.handler.__self__ for r in self._routes() if r.handler.__name__ == "list_transfers"}
        self._between_requests(lambda: (exchange.world.change(*change), exchange._matching.cache_clear()))

    def in_unitime(self, class_id, **attributes):
        """Its own route edits only what an import cannot."""
        [unitime] = {r.handler.__self__ for r in self._routes() if r.handler.__name__ == "edit_class"}
        self._between_requests(lambda: unitime._classes("id", class_id)[0].attrib.update(attributes))

    def in_lms(self, kind, edit):
        """Reading its state and putting it back would undo whatever a worker wrote in between."""
        show = next(r.handler for r in self._routes() if r.resource.canonical.endswith(f"/{kind}/_state"))
        self._between_requests(lambda: edit(inspect.getclosurevars(show).nonlocals["state"]))

    def _routes(self):
        return [route for application in self._root._subapps for route in application.router.routes()]

    def _between_requests(self, work):
        async def call():
            work()

        asyncio.run_coroutine_threadsafe(call(), self._loop).result()
