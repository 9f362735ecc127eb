"""The slide viewer's part of the HTTP interface."""

import asyncio
import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import FastAPI, Path, Request, Response

from histoline.review.cases import UnknownCase
from histoline.review.session import Session
from histoline.review.slides.overlays import flags, overlays_of
from histoline.review.slides.places import Place, legible
from histoline.review.slides.shelf import Shelf
from histoline.review.slides.views import slide_listing, slide_view, tile_answer

SECONDS_BETWEEN_CHECKS = 0.2
Index = Annotated[int, Path(ge=0)]


def add_slides(app: FastAPI, session: Session, shelf: Shelf) -> None:
    _add_pieces(app, shelf)

    @app.get("/api/slides")
    def slides(revision: str = "") -> dict[str, Any]:
        look = shelf.look()
        state = look.missing, [(each.digest, each.stamp) for each in look.results]
        now = hashlib.sha256(repr(state).encode()).hexdigest()
        known = {"revision": now, "problems": list(map(legible, look.problems))}
        if now == revision:
            return known
        session.store.follow_slides({each.digest: each.source for each in look.results})
        cases = [slide_listing(each, session.run) for each in look.results]
        return known | {"cases": cases, "missing": look.missing}

    @app.get("/api/slides/{digest}")
    def slide(digest: str) -> dict[str, Any]:
        shelf[digest].slide()
        return slide_view(shelf[digest])

    @app.get("/api/slides/{digest}/overlays/{number}")
    def overlay(digest: str, number: Index) -> Response:
        for each in overlays_of(shelf[digest].record)[number:][:1]:
            return Response(shelf[digest].painted(each.title, each.paint), media_type="image/png")
        raise UnknownCase("There is no such overlay")

    @app.get("/api/slides/{digest}/flags")
    def flagged(digest: str) -> Response:
        return Response(shelf[digest].painted("flags", flags), media_type="image/png")

    @app.get("/api/tiles/{digest}")
    def tile(digest: str) -> dict[str, Any]:
        if not (place := Place.of(digest)):
            raise UnknownCase("There is no such tile")
        known = session.run.by_digest.get(digest)
        return {
            "answer": tile_answer(shelf[place.slide], place.box),
            "label": known and known.label,
        }


def _add_pieces(app: FastAPI, shelf: Shelf) -> None:
    # Their own threads, so that no verdict waits behind a slide that is slow to read.
    readers = ThreadPoolExecutor(max(8, os.process_cpu_count() or 1))

    @app.get("/api/slides/{digest}/pieces/{halvings}/{column}/{row}")
    async def piece(
        request: Request,
        digest: str,
        halvings: Annotated[int, Path(ge=0, le=24)],
        column: Index,
        row: Index,
    ) -> Response:
        unwanted = threading.Event()
        place = halvings, column, row
        reading = asyncio.wrap_future(readers.submit(lambda: shelf[digest].piece(place, unwanted)))
        try:
            while (await asyncio.wait([reading], timeout=SECONDS_BETWEEN_CHECKS))[1]:
                if await request.is_disconnected():
                    unwanted.set()
        finally:
            unwanted.set()  # Also when the server is stopped.
        return Response(reading.result(), media_type="image/jpeg")
