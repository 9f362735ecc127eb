"""A real `mlflow server` on loopback, behind a proxy that can fail."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import pytest

from bucket_servers import HOST, Proxy, Server, _free_ports, _is_open
from support import wait_until

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    (port,) = _free_ports(1)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db"]
    with (folder / "mlflow.log").open("w") as log:
        options = {"cwd": folder, "env": os.environ | QUIET, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        wait_until(lambda: _is_open(port) or process.poll() is not None, 300)
        assert process.poll() is None, (folder / "mlflow.log").read_text()
        yield Server("http", port, process)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def tracking(mlflow_server, monkeypatch):
    """The proxy, with its `url`, and a `client` that goes round it."""
    for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    proxy = Proxy(mlflow_server)
    proxy.url = f"http://{HOST}:{proxy.server_port}"
    proxy.client = MlflowClient(*[f"http://{HOST}:{mlflow_server.port}"] * 2)
    threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
    yield proxy
    proxy.stop()
