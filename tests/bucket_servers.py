"""Real S3 and GCS servers on loopback, and a proxy before them that counts requests and fails.

with seaweedfs(tmp_path) as server, behind_proxy(server) as proxy:
    bucket = server.new_bucket()  # s3://bucket-1. Clients here and in children use the proxy.
"""

import contextlib
import http.client
import itertools
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from histoline.common import bucket_faults, bucket_stores, buckets
from histoline.common.parallel import map_in_threads

HOST = "127.0.0.1"
KEY, SECRET = "made-up-key", "made-up-secret"
PAGE = 1000
LISTING = r"list-type=2|/b/[^/]+/o(\?|$)"
AROUND_KEY = r"^(/download)?/storage/v1/b/[^/]+/o/|^/bucket-\d+/|\?alt=media$"
NUMBERS = itertools.count(1)


@dataclass
class Server:
    scheme: str
    port: int
    process: subprocess.Popen

    def environment(self, port=None):
        """With these, no client reads the user's files or looks for a cloud's metadata address."""
        address = f"http://{HOST}:{port or self.port}"
        if self.scheme == "gs":
            return {
                "STORAGE_EMULATOR_HOST": address,
                "NO_GCE_CHECK": "true",
                "GCSFS_NO_TELEMETRY": "1",
            }
        return {
            "AWS_ENDPOINT_URL": address,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def new_bucket(self):
        def create(store, bucket, _):
            if self.scheme == "s3":
                return store.files.call_s3("create_bucket", Bucket=bucket)
            return store.files.call("POST", "b", project="tests", json={"name": bucket})

        url = f"{self.scheme}://bucket-{next(NUMBERS)}"
        buckets.request(url, create)
        return url


@contextlib.contextmanager
def seaweedfs(folder):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on PATH (conda-forge has it, as seaweedfs)")
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ["s3", "master", "volume", "filer"]
    ports = _free_ports(2 * len(parts))
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    options = dict(zip(names, ports, strict=True)) | {
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "s3.ip.bind": HOST,
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 2000,  # Each bucket takes several.
        "volume.minFreeSpace": "100MiB",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    try:
        with _started("s3", ports[0], command, folder) as server:
            buckets.write(f"{server.new_bucket()}/ready", b"ready")
            yield server
    finally:
        for part, port in ("s3", options["s3.port"]), ("filer", options["filer.port"]):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"/tmp/seaweedfs-{part}-{port}.sock")


@contextlib.contextmanager
def gcs_emulator(folder):
    (port,) = _free_ports(1)
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory", "--quiet"]
    with _started("gs", port, [*command, "--host", HOST, "--port", str(port)], folder) as server:
        yield server


SERVERS = {"s3": seaweedfs, "gs": gcs_emulator}


def copy_to(folder, url):
    def copy(file):
        buckets.write(f"{url}/{file.relative_to(folder).as_posix()}", file.read_bytes())

    # The emulator answers one request at a time, and keeps a queue of five.
    list(map_in_threads(copy, (file for file in folder.rglob("*") if file.is_file()), 4))
    return url


class Proxy(ThreadingHTTPServer):
    """`requests` has each one's method and path, with its query, unquoted.

    A fault is a status, "reset" (no answer), "cut" (half of one) or "hang". Those in `faults` meet
    the next requests, one each. `decide(method, path)` may name one for any other request.
    """

    request_queue_size = 256

    def __init__(self, server):
        super().__init__((HOST, 0), _Forwarder)
        self.behind, self.requests, self.faults = server, [], deque()
        self.decide, self.latency = lambda method, path: None, 0.0
        self.stopped = threading.Event()
        self.turns = threading.Semaphore(4 if server.scheme == "gs" else 256)

    def stop(self):
        """Refuses new connections, and drops those that are open."""
        if not self.stopped.is_set():
            self.stopped.set()
            self.shutdown()
            self.server_close()

    def reads(self):
        """The requests that are not for a listing, counted by object. Then it starts afresh."""
        paths = [path for _, path in self.requests if not re.search(LISTING, path)]
        self.requests.clear()
        return Counter(re.sub(AROUND_KEY, "", path) for path in paths)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


@contextlib.contextmanager
def behind_proxy(server):
    proxy = Proxy(server)
    threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
    try:
        with _environment(server.environment(proxy.server_port)):
            yield proxy
    finally:
        proxy.stop()


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy, path = self.server, unquote(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, path))
        try:
            fault = proxy.faults.popleft()
        except IndexError:
            fault = proxy.decide(self.command, path)
        proxy.stopped.wait(None if fault == "hang" else proxy.latency)
        if fault == "reset" or proxy.stopped.is_set():
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        elif isinstance(fault, int):
            self.answer(fault, {}, b"")
        else:
            self.answer(*self.ask(body), cut=fault == "cut")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = forward

    def ask(self, body):
        behind = self.server.behind
        connection = http.client.HTTPConnection(HOST, behind.port)
        with self.server.turns, contextlib.closing(connection):
            connection.request(self.command, self.path, body or None, dict(self.headers))
            answer = connection.getresponse()
            content = answer.read()
        address = urlsplit(self.path)
        is_listing = self.command == "GET" and address.path.endswith("/o") and answer.status == 200
        if behind.scheme == "gs" and is_listing:
            content = _page_of(content, parse_qs(address.query))
        return answer.status, dict(answer.getheaders()), content

    def answer(self, status, headers, content, cut=False):
        self.send_response_only(status)
        if self.command != "HEAD":
            headers["Content-Length"] = len(content)
        for name, value in headers.items():
            if name not in ("Transfer-Encoding", "Connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if cut else content)
        self.close_connection = cut

    def log_message(self, *_):
        pass


def _page_of(content, query):
    """The emulator gives a whole listing at once, where GCS gives pages."""
    listing = json.loads(content)
    start = max(query.get(name, [""])[0] for name in ("startOffset", "pageToken"))
    items = [item for item in listing["items"] if item["name"] >= start]
    listing["items"] = items[:PAGE]
    if len(items) > PAGE:
        listing["nextPageToken"] = items[PAGE]["name"]
    return json.dumps(listing).encode()


@contextlib.contextmanager
def _started(scheme, port, command, folder):
    log = folder / f"{scheme}.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, cwd=folder)
    server, deadline = Server(scheme, port, process), time.monotonic() + 120
    try:
        while not _is_open(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        with _environment(server.environment()):
            yield server
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def _environment(variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@pytest.fixture(scope="module", params=["gs", pytest.param("s3", marks=pytest.mark.slow)])
def bucket_server(request, tmp_path_factory):
    """A test that takes one of these three fixtures runs on both clouds."""
    with SERVERS[request.param](tmp_path_factory.mktemp(request.param)) as started:
        yield started


@pytest.fixture
def proxy(bucket_server):
    with behind_proxy(bucket_server) as started:
        yield started


@pytest.fixture
def impatient(monkeypatch):
    """A lasting fault ends a call in this process within seconds."""
    monkeypatch.setattr(bucket_faults, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(bucket_stores, "GCS_CALL_SECONDS", 3)
    monkeypatch.setattr(bucket_stores, "SILENCE_SECONDS", 3)


@pytest.fixture
def bucket(bucket_server, proxy):
    return bucket_server.new_bucket()
