"""Helpers for the review page's tests: its controls, and servers that can stall or go away."""

import contextlib
import csv
import io
import socket
import threading
from urllib.parse import urlsplit

import requests
import uvicorn
from playwright.sync_api import expect

from histoline.review.app import build_app
from histoline.review.guard import Guard
from histoline.review.session import Session
from histoline.review.slides.shelf import Shelf
from histoline.review.store import Store
from histoline.serving.client import Client
from support import wait_until

expect.set_options(timeout=60_000)


@contextlib.contextmanager
def watched(browser):
    """A browser's tabs, which may load nothing from elsewhere, and in which nothing may fail."""
    tabs, hosts, errors = browser.new_context(viewport={"width": 1400, "height": 900}), set(), []
    tabs.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    tabs.on("weberror", lambda error: errors.append(error.error))
    tabs.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
    tabs.on("dialog", lambda dialog: errors.append(dialog.type) or dialog.accept())
    yield tabs
    tabs.close()
    assert (hosts - {None}, errors) == ({"127.0.0.1"}, [])


def give_name(page, name):
    page.fill("#reviewer", name)
    page.keyboard.press("Enter")
    expect(page.locator("#naming")).to_be_hidden()
    page.wait_for_selector("#queue option", state="attached")


def enter(page, url, name="Ann"):
    page.goto(url)
    give_name(page, name)
    return page


def settle(page):
    page.wait_for_selector("#overlay[src]")
    return page.get_attribute("#overlay", "src")


def press(page, keys):
    """Waits until what the keys did is saved."""
    page.keyboard.type(keys)
    expect(page.locator("#saved")).not_to_have_text("Saving…")


def drop(page, files):
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files)
                transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [[name, list(data)] for name, data in files.items()],
    )
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})


class Line:
    """Carries the connections to a model server. They can be held up, or cut."""

    def __init__(self, address):
        self._server, self.port, self._sockets = ("127.0.0.1", int(address.split(":")[1])), 0, []
        self.flowing = threading.Event()
        self.flowing.set()
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port, self._sockets = listener.getsockname()[1], [listener]
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def stop(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self.flowing.set()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(self._server)]
                self._sockets += ends
                for pair in ends, ends[::-1]:
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.flowing.wait()
                target.sendall(data)


class Desk:
    """The page's real server in a thread, so that each test can afford its own."""

    def __init__(self, line, folder):
        self.line, self.folder, self.port, self._stop = line, folder, 0, contextlib.ExitStack()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def start(self, run, version=1, slides=None):
        self.stop()
        client = Client(f"127.0.0.1:{self.line.port}", version=version, retries=0)
        session = Session(client, run, Store(self.folder), slides and Shelf(slides))
        app = build_app(session, Guard("127.0.0.1"))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port, thread = (
            listener.getsockname()[1],
            threading.Thread(None, server.run, args=[[listener]]),
        )
        thread.start()
        self._stop.callback(thread.join)
        self._stop.callback(setattr, server, "should_exit", True)
        self._stop.callback(client.close)
        wait_until(lambda: server.started)
        return self.url

    def stop(self):
        self._stop.close()

    def table(self, name, *columns):
        text = requests.get(f"{self.url}api/{name}.csv").content.decode("utf-8-sig")
        return [tuple(row.get(c) for c in columns) for row in csv.DictReader(io.StringIO(text))]
