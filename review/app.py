"""The page's HTTP interface."""

import codecs
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import NonNegativeInt, StringConstraints
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from histoline.common.errors import InputError
from histoline.common.spreadsheet import Cell, csv_bytes
from histoline.imaging.overlay import PALETTES, Palette, css_colours
from histoline.model.explanations.evidence import TYPICAL_LEVEL
from histoline.model.explanations.methods import METHODS, Method
from histoline.review.cases import Answer, UnknownCase
from histoline.review.exports import export
from histoline.review.guard import MAX_UPLOAD_BYTES, RESPONSE_HEADERS, Guard
from histoline.review.model import ModelAway
from histoline.review.progress import progress, reviewers
from histoline.review.session import MOST_FILES, Session
from histoline.review.slides.places import legible
from histoline.review.slides.routes import add_slides
from histoline.review.store import StoreError
from histoline.review.summary import summarise, verdict_table
from histoline.review.verdicts import UNNAMED, Name, Opinion
from histoline.serving.client import ServingError

STATIC = Path(__file__).with_name("static")
STATUSES = {UnknownCase: 404, ServingError: 502, ModelAway: 503, StoreError: 507}

type FileName = Annotated[str, StringConstraints(max_length=1000)]


def build_app(session: Session, guard: Guard) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)
    _add_guard(app, guard)
    _add_cases(app, session)
    _add_verdicts(app, session)
    _add_results(app, session)
    if session.shelf:
        add_slides(app, session, session.shelf)
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app


def _add_guard(app: FastAPI, guard: Guard) -> None:
    def guarded(inner: ASGIApp) -> ASGIApp:
        """In plain ASGI, since FastAPI's own wrapping hides that a browser has left."""

        async def handle(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_marked(message: Message) -> None:
                if message["type"] == "http.response.start":
                    MutableHeaders(scope=message).update(RESPONSE_HEADERS)
                await send(message)

            refusal = scope["type"] == "http" and guard.refusal(Request(scope))
            await (_error(*refusal) if refusal else inner)(scope, receive, send_marked)

        return handle

    app.add_middleware(guarded)

    @app.exception_handler(InputError)
    def bad_input(_: Request, error: InputError) -> Response:
        status = next((each for kind, each in STATUSES.items() if isinstance(error, kind)), 422)
        return _error(status, str(error))

    @app.exception_handler(ClientDisconnect)
    def cut_off(*_: object) -> Response:
        return _error(400, "The body was cut off")

    @app.exception_handler(OSError)
    def unwritable(_: Request, error: OSError) -> Response:
        return _error(507, f"Could not write: {error.strerror}")

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> Response:
        return _error(
            422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        )


def _add_cases(app: FastAPI, session: Session) -> None:
    run = session.run

    @app.get("/api/session")
    def describe() -> dict[str, Any]:
        return {
            "title": run.title,
            "model": session.model.facts,
            "classes": run.classes,
            "cases": session.listed(),
            "patients": run.patients,
            "has_slides": session.shelf is not None,
            "has_diagnoses": run.has_diagnoses,
            "upload_limit": MAX_UPLOAD_BYTES,
            "methods": {name: each.title for name, each in METHODS.items()},
            "palettes": {name: css_colours(name) for name in PALETTES},
            "typical_level": TYPICAL_LEVEL,
        }

    @app.post("/api/uploads")
    async def drop(
        request: Request,
        name: Annotated[list[FileName], Query(max_length=MOST_FILES)],
        size: Annotated[list[NonNegativeInt], Query()],
    ) -> list[dict[str, Any]]:
        """The body has one file after another."""
        body = await request.body()
        if len(name) != len(size) or sum(size) != len(body):
            raise InputError("The names and sizes do not fit the body")
        contents = map(io.BytesIO(body).read, size)
        return await run_in_threadpool(session.drop, zip(name, contents, strict=True))

    @app.post("/api/cases/{digest}/removal")
    def remove(digest: str) -> None:
        session.remove(digest)

    @app.post("/api/answers")
    def classify(digests: list[str]) -> dict[str, Answer | None]:
        return session.classify(digests)

    @app.get("/api/cases/{digest}/view")
    def view(
        digest: str,
        class_index: Annotated[int, Query(ge=-1, lt=2**31)] = -1,
        method: Method = "gradcam",
        palette: Palette = "rainbow",
    ) -> dict[str, Any]:
        return session.view(digest, class_index, method, palette)

    @app.get("/api/cases/{digest}/image")
    def image(digest: str) -> Response:
        data = session.image(digest)
        return Response(data, media_type="image/png" if data[1:4] == b"PNG" else "image/jpeg")


def _add_verdicts(app: FastAPI, session: Session) -> None:
    @app.get("/api/reviewers")
    def known() -> dict[str, Any]:
        return reviewers(session.store)

    @app.post("/api/claims")
    def claim(reviewer: Annotated[Name, Body()], unnamed: Annotated[list[str], Body()]) -> None:
        for each in filter(UNNAMED.fullmatch, unnamed):
            session.store.claim(each, reviewer)

    @app.get("/api/progress")
    def standing(reviewer: str) -> dict[str, Any]:
        return progress(session.run, session.store, reviewer)

    @app.post("/api/cases/{digest}/verdict")
    def record(digest: str, opinion: Opinion) -> None:
        session.record(digest, opinion)


def _add_results(app: FastAPI, session: Session) -> None:
    @app.get("/api/summary")
    def summary() -> dict[str, Any]:
        manifests = export(session.run, session.store)
        slides = {*session.store.slides(), *(each.digest for each in session.run.slides)}
        return {
            "versions": summarise(session.store.verdicts(), slides),
            "manifest": manifests.describe("a manifest of their own"),
            "has_manifest": bool(manifests.main.rows),
            "beside": manifests.beside.unit.lower() if manifests.beside.rows else None,
            "rerun": session.run.rerun,
            "folder": str(session.store.folder),
        }

    @app.get("/api/reviewed.csv")
    def manifest() -> Response:
        return _download("reviewed.csv", export(session.run, session.store).main.table())

    @app.get("/api/reviewed-beside.csv")
    def second_manifest() -> Response:
        beside = export(session.run, session.store).beside
        return _download(f"reviewed-{beside.unit.lower()}.csv", beside.table())

    @app.get("/api/verdicts.csv")
    def verdicts() -> Response:
        return _download("verdicts.csv", verdict_table(session.store.verdicts()))


def _download(name: str, rows: Iterable[Sequence[Cell]]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    # Without the byte-order mark, Excel garbles accents in names and comments.
    return Response(codecs.BOM_UTF8 + csv_bytes(rows), headers=headers, media_type="text/csv")


def _error(status: int, message: str) -> Response:
    return JSONResponse({"error": legible(message)}, status)
