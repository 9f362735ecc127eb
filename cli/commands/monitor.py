"""`histoline monitor`."""

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from histoline.cli.dashboard.page import HEADLINES, MARK, length_of, moment, render_page
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.wording import counted
from histoline.model.export.info import DEFAULT_MODEL_NAME
from histoline.pipeline.outputs import Kind, check_distinct, claim, start_of, write_together
from histoline.serving.endpoint import address_of, listen
from histoline.serving.monitoring.baselines import Baseline, Source, stored_baseline
from histoline.serving.monitoring.log_settings import log_folder
from histoline.serving.monitoring.metrics import PREFIX, metrics_text
from histoline.serving.monitoring.timeline import window_seconds
from histoline.serving.monitoring.watcher import Findings, Watcher
from histoline.serving.places import place_of, resolved
from histoline.serving.versions import find_base, is_model

PAGE = Kind("a monitor's page", lambda file: MARK in start_of(file))
METRICS = Kind("a monitor's metrics", lambda file: start_of(file).startswith(f"# HELP {PREFIX}"))
POLL_SECONDS, SERVER_TIMEOUT = 5, 10


def open_watcher(logs: str, model: ModelSource, window: str, display: Display) -> Watcher:
    path, seconds = log_folder(logs), window_seconds(window)
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. `histoline serve --log-requests` makes it.")
    if model.server or not model.folder:  # A folder's graphs are not read, so need no checking.
        model.check(display)
    return Watcher(path, *_source_of(model), seconds)


def _source_of(model: ModelSource) -> tuple[str, Source]:
    """With the name that the model is served under."""
    if model.folder is None:
        return model.name or DEFAULT_MODEL_NAME, partial(_served_baseline, model)
    if is_model(place_of(model.folder)):
        raise InputError("--model takes a workspace or a folder of versions, and not one version")
    base = find_base(model.folder, model.name)
    return model.name or resolved(base).name, partial(stored_baseline, base)


def _served_baseline(model: ModelSource, version: int) -> Baseline:
    from histoline.serving.client import Client

    client = model.open(version=version, retries=0, timeout=SERVER_TIMEOUT)
    assert isinstance(client, Client)
    with client:
        return Baseline(client.info())


def write_once(watcher: Watcher, page: Path | None, metrics: Path | None, display: Display) -> None:
    writers = {}
    if page:
        writers[claim("--out", page, PAGE, display)] = lambda found: render_page(found).encode()
    if metrics:
        writers[claim("--metrics", metrics, METRICS, display)] = metrics_text
    check_distinct(list(writers))
    findings = _first_look(watcher, display)
    write_together({output: write(findings) for output, write in writers.items()})
    display.say(f"Wrote {' and '.join(str(output.path) for output in writers)}")


def watch_until_stopped(
    watcher: Watcher, host: str, port: int, names: Sequence[str], display: Display
) -> None:
    from histoline.cli.dashboard.app import monitor_app
    from histoline.review.guard import Guard
    from histoline.serving.server.http_thread import http_thread

    with listen(host, port) as listener:
        display.log_to()
        findings = _first_look(watcher, display)
        app = monitor_app(lambda: findings, Guard(host, names))
        url = f"http://{address_of(host, listener.getsockname()[1])}/"
        with http_thread(app, listener, threading.Event()), contextlib.suppress(KeyboardInterrupt):
            display.say(f"Monitor page: {url}", "bold green")
            display.say(f"Metrics: {url}metrics\nCtrl-C stops it.")
            while True:
                time.sleep(POLL_SECONDS)
                findings = watcher.look()
    display.say("Stopped.")


def _first_look(watcher: Watcher, display: Display) -> Findings:
    with display.step("Reading the logs") as line:
        findings = watcher.look()
        images = sum(each.overall.tally.images for each in findings.versions)
        line.summary = f"{counted(images, 'image')} in {counted(findings.files, 'file')}"
    for note in findings.notes:
        display.warn(note)
    for found in findings.versions:
        latest, version = found.latest, "not stated" if found.version is None else found.version
        flagged = f", {latest.flags['any']:.1%} flagged" if latest.flags else ""
        display.say(
            f"Version {version}, in the {length_of(findings.window)} to {moment(found.last_seen)} "
            f"UTC: {counted(latest.tally.images, 'image')}{flagged}."
        )
        words = f"  {HEADLINES[latest.shift.verdict]}. {latest.shift.words} {found.why_unknown}"
        display.say(words.rstrip(), "yellow" if latest.shift.is_past_a_limit else None)
    return findings
