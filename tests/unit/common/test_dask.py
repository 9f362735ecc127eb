"""Spreading work over a real Dask scheduler, and all that can be wrong with one."""

import contextlib
import datetime
import importlib.metadata
import logging
import os
import shutil
import signal
import sys
import sysconfig
import threading
import time

import dask.config
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Client

from dask_servers import Cluster, die, environment, free_address, linger, refuse, square, without
from histoline.common.errors import InputError
from histoline.common.spreading.landmarks import landmarks
from histoline.common.spreading.on_dask import OnDask, check_cluster
from histoline.settings.config import load_config
from support import ROOT, touch_all, wait_until

slow = pytest.mark.slow
# An interpreter with the libraries, which has not read Histoline's `.pth` file.
BARE = {"python": (sys.executable, "-S"), "PYTHONPATH": sysconfig.get_path("purelib")}
PATIENCE = "distributed.comm.timeouts.connect", "distributed.scheduler.no-workers-timeout"


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Its scheduler has no Histoline."""
    with Cluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.start_scheduler(**BARE)
        cluster.workers = [cluster.start_worker() for _ in range(2)]
        yield cluster


@pytest.fixture
def empty(tmp_path):
    with Cluster(tmp_path / "dask") as cluster:
        cluster.scheduler = cluster.start_scheduler()
        yield cluster


@pytest.fixture
def impatient():
    with dask.config.set(dict.fromkeys(PATIENCE, "2s")):
        yield


def spread(cluster, *files):
    return OnDask(cluster.address, cluster.folder, files)


@contextlib.contextmanager
def once(condition, action):
    thread = threading.Thread(target=lambda: wait_until(condition) or action())
    thread.start()
    yield
    thread.join()


def test_results_come_in_order_from_both_workers_with_their_progress(two, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("histoline.progress"), "propagate", True)
    with caplog.at_level(logging.DEBUG, "histoline.progress"):
        squares, workers = zip(*spread(two)(square, range(12)), strict=True)
    assert squares == tuple(number**2 for number in range(12))
    assert set(workers) == {worker.pid for worker in two.workers}
    # A set, since pytest also listens at a logger that an earlier test left unpropagated.
    assert sum(vars(record).get("advance", 0) for record in set(caplog.records)) == sum(range(12))


def test_a_workers_input_error_comes_back_as_it_is(two):
    with pytest.raises(InputError) as raised:
        list(spread(two)(refuse, ["a.png"]))
    assert str(raised.value) == "These cannot be read:\n  a.png"


def test_a_worker_gets_tensorflows_environment(two):
    (found,) = spread(two)(environment, [None])
    assert found == environment(None)
    assert None not in found.values()


def test_ctrl_c_ends_the_running_tasks_and_drops_the_others(two, tmp_path, request):
    # A shell's background job ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    files = [tmp_path / str(number) for number in range(10)]
    main = threading.main_thread().ident
    with (
        pytest.raises(KeyboardInterrupt),
        once(files[0].exists, lambda: signal.pthread_kill(main, signal.SIGINT)),
    ):
        list(spread(two)(linger, files))
    started = time.monotonic()
    assert len(list(spread(two)(square, range(4)))) == 4
    assert time.monotonic() - started < 30
    assert sum(file.exists() for file in files) <= 2


def test_a_worker_that_cannot_see_the_data_is_named(two, tmp_path):
    with pytest.raises(InputError, match=rf"worker at tcp://\S+ cannot read {tmp_path}/a.png"):
        list(spread(two, str(tmp_path / "a.png"))(square, [1]))


def test_landmarks_stand_for_each_folder_and_can_be_read(tmp_path):
    paths = [f"{n:03}/{name}" for n in range(250) for name in "ab"] + ["other/c"]
    found = landmarks(str(touch_all(tmp_path, paths[-1:]) / path) for path in paths)
    assert found == (str(tmp_path / "other/c"),)
    assert 50 < len(landmarks(str(touch_all(tmp_path, [path]) / path) for path in paths)) <= 101


@pytest.mark.parametrize("address", ["http://host:8786", "tcp://host", "tcp://me:secret@host:1"])
def test_only_an_address_is_taken(address):
    with pytest.raises(InputError, match="give tcp://HOST:PORT"):
        load_config("default", [f"dask.scheduler={address}"])


@slow
def test_a_scheduler_that_is_down(impatient):
    with pytest.raises(InputError, match=r"cannot connect to tcp://127\.0\.0\.1:\d+"):
        check_cluster(free_address())


@slow
def test_a_scheduler_without_workers(empty, impatient):
    with pytest.raises(
        InputError, match=r"has had no worker for 2 s\. Start some: dask worker tcp"
    ):
        check_cluster(empty.address)


@slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_scheduler_that_dies_or_freezes(empty, impatient, tmp_path, ending):
    empty.start_worker()
    with (
        once((file := tmp_path / "file").exists, lambda: empty.scheduler.send_signal(ending)),
        pytest.raises(InputError, match="has stopped answering"),
    ):
        list(spread(empty)(linger, [file]))
    assert file.stat().st_size < 600


@slow
def test_the_last_worker_dies(empty, impatient):
    empty.start_worker()
    with pytest.raises(InputError, match="has had no worker for 2 s"):
        list(spread(empty)(die, [None]))


@slow
def test_a_shard_that_kills_every_worker(empty):
    for _ in range(4):
        empty.start_worker()
    with pytest.raises(InputError, match="4 Dask workers died on one shard"):
        list(spread(empty)(die, [None]))


@slow
def test_a_worker_that_pauses_at_its_memory_limit(empty, impatient):
    empty.start_worker("--memory-limit", "20MB")
    with pytest.raises(InputError, match="has paused at its memory limit"):
        list(spread(empty)(linger, [os.devnull] * 2))


@slow
def test_a_worker_without_histoline(empty):
    empty.start_worker(**BARE)
    with pytest.raises(InputError, match="does not have this Histoline"):
        check_cluster(empty.address)


@slow
def test_a_worker_with_other_code_and_another_library(empty, tmp_path):
    source = tmp_path / "source" / "histoline"
    for marker in ROOT.glob("*/py.typed"):
        shutil.copytree(marker.parent, source / marker.parent.name)
    (source / "__init__.py").touch()  # So that it is found before the installed one.
    (source / "imaging" / "blank.py").write_text("def is_blank(image): return True")
    (facts := source.parent / "pillow-9.0.dist-info").mkdir()
    (facts / "METADATA").write_text("Metadata-Version: 2.1\nName: pillow\nVersion: 9.0\n")
    empty.start_worker(PYTHONPATH=str(source.parent))
    pillow = importlib.metadata.version("pillow")
    with pytest.raises(
        InputError, match=rf"Histoline \S+ in place of \S+, pillow 9.0 in place of {pillow}"
    ):
        check_cluster(empty.address)


@slow
def test_a_worker_that_has_loaded_tensorflow_already(empty):
    empty.start_worker()
    with Client(empty.address, set_as_default=False) as client:
        client.submit(exec, "import tensorflow", {}).result()
    for _ in range(2):
        with pytest.raises(InputError, match=r"loaded TensorFlow before .*TF_USE_LEGACY_KERAS=1"):
            check_cluster(empty.address)


@slow
def test_a_worker_that_joins_late_without_the_workspace_stops_the_work(empty, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    python = without(workspace)
    empty.start_worker()
    results = OnDask(empty.address, workspace)(square, range(1000))
    next(results)
    empty.start_worker(python=python)
    with pytest.raises(InputError, match=rf"worker at tcp://\S+ cannot write to {workspace}\."):
        list(results)


def write_certificate(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "dask")])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(secret + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return str(file)


@slow
def test_tls_comes_from_dasks_configuration(tmp_path, impatient):
    def trusting(name):
        file = write_certificate(tmp_path / name)
        return {f"distributed.comm.tls.{key}": file for key in ("ca-file", "client.cert")}

    own = trusting("own.pem")
    words = "--tls-ca-file", tmp_path / "own.pem", "--tls-cert", tmp_path / "own.pem"
    with Cluster(tmp_path / "dask", "tls") as cluster:
        cluster.start_scheduler(*words)
        cluster.start_worker(*words)
        with dask.config.set(own):
            assert [value for value, _ in spread(cluster)(square, [3])] == [9]
        for wrong in {}, trusting("other.pem"):
            with dask.config.set(wrong), pytest.raises(InputError, match="Dask's configuration"):
                check_cluster(cluster.address)
