"""Serves the latest findings, as a page and as metrics."""

import threading
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from histoline.cli.dashboard.page import render_page
from histoline.review.guard import RESPONSE_HEADERS, Guard
from histoline.serving.monitoring.metrics import metrics_text
from histoline.serving.monitoring.watcher import Findings

# The page states the rest of its policy itself, since it is also saved as a file.
HEADERS = RESPONSE_HEADERS | {"Content-Security-Policy": "frame-ancestors 'none'"}


def monitor_app(latest: Callable[[], Findings], guard: Guard) -> FastAPI:
    app, drawing = FastAPI(openapi_url=None), threading.Lock()

    @app.middleware("http")
    async def guarded(request: Request, rest: Callable[[Request], Awaitable[Response]]) -> Response:
        if refusal := guard.refusal(request):
            return Response(refusal[1], refusal[0], HEADERS, "text/plain")
        return await rest(request)

    @app.get("/")
    def page() -> Response:
        with drawing:  # Matplotlib's style is global.
            return Response(render_page(latest(), is_live=True), 200, HEADERS, "text/html")

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(metrics_text(latest()), 200, HEADERS, CONTENT_TYPE_PLAIN_0_0_4)

    return app
