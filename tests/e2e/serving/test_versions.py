"""Pushes, rollbacks, pruning and faults, under a running local server."""

import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import requests
from google.protobuf import text_format
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from forking import forked
from histoline.common.errors import InputError
from histoline.model.export.info import INFO_FILE, LINEAGE_FILE, SEEN_FILE, ModelInfo
from histoline.model.export.tensors import predict_request, strings
from histoline.pipeline.pruning import old_versions
from histoline.pipeline.workspace import FORMAT_FILE, Workspace
from histoline.serving.client import Client
from histoline.serving.rollback import roll_back, withdrawn_as
from histoline.serving.server.service import Refusal, size_of
from histoline.serving.server.setup import Setup
from histoline.serving.server.tf_serving import tf_serving
from histoline.serving.server.work_queue import MOST_BYTES, MOST_REQUESTS, WorkQueue
from histoline.serving.session import ModelSession
from histoline.serving.versions import (
    find_base,
    find_saved_model,
    list_versions,
    served_version,
)
from made_versions import publish
from support import encode, noise, run_pipeline, serving, serving_both, wait_until

IMAGE = encode(noise())


@pytest.fixture
def base(two_versions, tmp_path):
    return shutil.copytree(two_versions, tmp_path / "histoline")


def names(base):
    return [int(path.name) for path in list_versions(base)]


def flip_a_bit(version):
    graph = bytearray((version / "saved_model.pb").read_bytes())
    graph[len(graph) // 2] ^= 1
    (version / "saved_model.pb").write_bytes(graph)


def test_no_request_fails_across_a_push_faults_and_a_rollback(base, two_versions):
    seen, done = [], threading.Event()

    def states():
        statuses = requests.get(f"http://{rest}/v1/models/histoline").json()["model_version_status"]
        return {int(each["version"]): each["state"] for each in statuses}

    def ask():
        while not done.wait(0.02):
            seen.append(client.predict([IMAGE])[0].version)

    with (
        serving_both(base) as (_, address, rest),
        Client(address, retries=0) as client,
        ThreadPoolExecutor() as threads,
    ):
        asking = threads.submit(ask)
        try:
            wait_until(lambda: 2 in seen)
            pushed = int(publish(two_versions / "1", base).name)
            wait_until(lambda: pushed in seen or asking.done())
            flip_a_bit(damaged := shutil.copytree(two_versions / "2", base / "damaged"))
            damaged.rename(base / str(pushed + 1))
            shutil.copytree(
                two_versions / "2", base / str(pushed + 2), ignore=lambda *_: ["variables"]
            )
            wait_until(lambda: [states().get(pushed + n) for n in (1, 2)] == ["END", "END"])
            assert forked("rollback", base, "--to", 2).returncode == 0
            wait_until(lambda: seen[-1] == 2 or asking.done())
        finally:
            done.set()
        asking.result()
    assert [version for version, _ in itertools.groupby(seen)] == [2, pushed, 2]


@pytest.mark.slow
def test_sigterm_lets_accepted_requests_finish(base):
    request = predict_request(
        "histoline",
        "gradcam",
        {"image_bytes": strings([IMAGE] * 400), "class_index": np.zeros(400, np.int64)},
    )
    with serving_both(base) as (server, address, rest), grpc.insecure_channel(address) as channel:
        calls = [PredictionServiceStub(channel).Predict.future(request) for _ in range(8)]

        def are_accepted():
            metrics = requests.get(f"http://{rest}/monitoring/prometheus/metrics").text
            counts = re.findall(
                r'(?m)^(?:histoline_queued_requests|.*request_count.*"OK"\}) (.*)', metrics
            )
            return sum(map(float, counts)) == len(calls)

        wait_until(are_accepted)
        server.send_signal(signal.SIGTERM)
        assert [call.code().name for call in calls] == ["OK"] * 8
        assert server.wait(60) == 0


def test_a_full_queue_refuses_at_once_and_recovers():
    queue, go = WorkQueue("histoline"), threading.Event()
    jobs = [queue.submit(go.wait, 1, "GRPC") for _ in range(MOST_REQUESTS - 1)]
    with pytest.raises(Refusal, match="queue is full"):
        queue.submit(go.wait, MOST_BYTES, "GRPC")
    jobs.append(queue.submit(go.wait, 1, "GRPC"))
    with pytest.raises(Refusal) as caught:
        queue.submit(go.wait, 1, "GRPC")
    assert caught.value.code == grpc.StatusCode.UNAVAILABLE
    assert jobs.pop().cancel()
    jobs.append(queue.submit(go.wait, 1, "GRPC"))
    go.set()
    assert all(job.result() for job in jobs)


def test_a_rollback_can_be_undone_and_its_number_is_not_reused(base, two_versions, monkeypatch):
    second = two_versions / "2"
    assert [path.name for path in roll_back(base)[1]] == ["2"]
    assert (names(base), withdrawn_as(second, base)) == ([1], "2")
    with pytest.raises(InputError, match="no earlier version"):
        roll_back(base)
    monkeypatch.setattr("time.time", lambda: 0)
    assert publish(base / "1", base).name == "3"
    roll_back(base, to=2)
    assert (names(base), withdrawn_as(second, base)) == ([1, 2], None)


def test_a_rollback_never_goes_to_a_damaged_version(base):
    flip_a_bit(base / "1")
    with pytest.raises(InputError, match="checksum"):
        roll_back(base)
    assert names(base) == [1, 2]


@pytest.mark.parametrize(("baseline", "withdrawn"), [("2", "2"), ("1", None)])
def test_a_push_stops_if_the_versions_have_changed_since_the_gate(
    base, two_versions, baseline, withdrawn
):
    from histoline.serving.pushing import push

    roll_back(base)
    with pytest.raises(InputError, match="Nothing was pushed"):
        push(two_versions / "2", base, {}, baseline, withdrawn)
    assert names(base) == [1]
    assert push(two_versions / "2", base, {}, "1", "2")[1]


def test_a_withdrawn_model_is_known_by_its_training_though_its_export_has_changed(base, tmp_path):
    retrained = shutil.copytree(base / "2", tmp_path / "retrained")
    roll_back(base)
    for changes, expected in [({}, "2"), ({"training_id": "new"}, None)]:
        info = ModelInfo.read(retrained).model_copy(update={"model_id": "new"} | changes)
        (retrained / INFO_FILE).write_text(info.model_dump_json())
        assert withdrawn_as(retrained, base) == expected


def test_a_workspace_stands_for_the_serving_root_of_its_last_run(base, tmp_path):
    stale = shutil.copytree(base, tmp_path / "work/serving/histoline")
    (latest := tmp_path / "work/runs/latest").mkdir(parents=True)
    (latest / "config.yaml").write_text(f"serving: {{name: histoline, root: {tmp_path}}}")
    assert forked("rollback", tmp_path / "work").returncode == 0
    assert (names(base), names(stale), find_base(tmp_path)) == ([1], [1, 2], base)


def test_a_short_tensor_counts_as_padded():
    request = predict_request("", "", {"image_bytes": strings([bytes(100_000)])})
    request.inputs["image_bytes"].tensor_shape.dim[0].size = 50_000
    assert size_of(request) > 5e9 - 1e5


def test_pruning_keeps_the_version_behind_a_damaged_one_and_remembers_withdrawals(
    base, two_versions
):
    second = two_versions / "2"
    roll_back(base)
    for number in 3, 4, 5, 6:
        shutil.copytree(base / "1", base / str(number))
    flip_a_bit(base / "6")
    assert "Would remove version 1, 3, 4" in forked("prune", base, "--keep", 1, "--dry-run").stdout
    assert names(base) == [1, 3, 4, 5, 6]
    assert forked("prune", base, "--keep", 1, "--keep-version", 3).returncode == 0
    assert (names(base), withdrawn_as(second, base)) == ([3, 5, 6], "2")
    assert not list(base.glob(".withdrawn/2/*.pb"))
    assert "damaged" in forked("versions", base).stdout.splitlines()[0]


def cut_short(name):
    return lambda version: os.truncate(version / name, (version / name).stat().st_size // 2)


def empty(version):
    shutil.rmtree(version)
    version.mkdir()


DAMAGES = {
    "flipped bit": flip_a_bit,
    "short graph": cut_short("saved_model.pb"),
    "no graph": lambda version: (version / "saved_model.pb").unlink(),
    "short facts": cut_short(INFO_FILE),
    "no variables": lambda version: shutil.rmtree(version / "variables"),
    "short index": cut_short("variables/variables.index"),
    "short variables": cut_short("variables/variables.data-00000-of-00001"),
    "short warm-up": cut_short("assets.extra/tf_serving_warmup_requests"),
    "no seen images": lambda version: (version / SEEN_FILE).unlink(),
    "empty folder": empty,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_version_is_not_the_served_one_and_is_pushed_over(base, two_versions, damage):
    from histoline.serving.pushing import push

    assert served_version(base) == base / "2"
    DAMAGES[damage](base / "2")
    assert served_version(base) == find_saved_model(base) == base / "1"
    pushed, is_new = push(two_versions / "2", base, {}, "1", None)
    assert (is_new, served_version(base)) == (True, pushed)


def test_the_served_model_is_pushed_again_above_a_damaged_version(base, two_versions):
    from histoline.serving.pushing import push

    flip_a_bit(base / "2")
    pushed, is_new = push(two_versions / "1", base, {}, None, None)
    assert (is_new, list_versions(base)[-1]) == (True, pushed)
    assert push(two_versions / "1", base, {}, None, None) == (pushed, False)


@pytest.mark.parametrize("damage", [None, *DAMAGES])
def test_an_export_whose_parts_have_no_checksums_is_still_judged(base, damage):
    (base / "2/assets.extra/checksums.json").unlink(missing_ok=True)
    (base / "2" / LINEAGE_FILE).write_text("{}")
    (base / "2" / SEEN_FILE).write_text("0123abcd\n4567abcd")
    if damage:
        DAMAGES[damage](base / "2")
    assert served_version(base).name == ("1" if damage else "2")


def test_an_unchanged_graph_is_read_once_and_a_changed_one_again(base, monkeypatch):
    monkeypatch.setattr("histoline.common.digests.SETTLING_SECONDS", 0)
    digest, read = hashlib.file_digest, []
    monkeypatch.setattr(hashlib, "file_digest", lambda f, n: read.append(f.name) or digest(f, n))
    assert [served_version(base).name for _ in range(5)] == ["2"] * 5
    assert read.count(str(base / "2/saved_model.pb")) == 1
    flip_a_bit(base / "2")
    assert served_version(base).name == "1"


def test_every_command_passes_over_a_damaged_version(base):
    flip_a_bit(shutil.copytree(base / "2", base / "3"))
    (base / "2" / LINEAGE_FILE).write_text("{")
    third, second, _ = forked("versions", base).stdout.splitlines()
    assert third.split()[:2] == ["3", "damaged:"]
    assert second.split()[:2] == ["2", "served"]
    pruned = forked("prune", base)
    assert pruned.stdout.endswith("version 2\nNothing to remove.\n")
    assert f"{base / '3'} is damaged" in pruned.stderr
    assert roll_back(base)[0].name == "1"


def test_with_no_whole_version_each_damage_is_named(base):
    flip_a_bit(base / "1")
    empty(base / "2")
    assert served_version(base) is None
    for opening in find_saved_model, roll_back:
        with pytest.raises(InputError, match=r"(?s)No version.*2 is not a whole.*1 is damaged"):
            opening(base)
    assert old_versions(base, 1, ()) == []


def test_tf_serving_is_not_started_on_a_damaged_version(base):
    flip_a_bit(base / "2")
    with pytest.raises(InputError, match="2 is damaged"), tf_serving(Setup(base, "histoline")):
        pass


@pytest.mark.slow
def test_a_run_names_the_damage_and_pushes_a_whole_model(small_data, tmp_path):
    (damaged,) = run_pipeline(small_data, tmp_path).versions
    flip_a_bit(damaged)
    again = run_pipeline(small_data, tmp_path)
    assert (again.status, again.metrics["pushed"]) == (0, True)
    assert f"{damaged} is damaged: its graph does not match" in again.output
    assert served_version(damaged.parent).name == again.metrics["version"] != damaged.name


def test_an_output_filter_makes_no_further_graph(two_versions):
    session = ModelSession(two_versions / "2")
    run, fetched = session._session.run, set()
    session._session.run = lambda names, feeds: fetched.add(tuple(names)) or run(names, feeds)
    for wanted in ["label"], ["flags", "label"], ["probabilities"]:
        outputs = session.call("serving_default", {"image_bytes": strings([IMAGE])}, wanted)
        assert list(outputs) == wanted
    assert len(fetched) == 1


def test_a_newer_format_is_refused(base):
    (base / "2" / INFO_FILE).write_text(json.dumps({"format_version": 2}))
    (base / FORMAT_FILE).write_text(json.dumps({"format_version": 2}))
    for opening in (lambda: ModelInfo.read(base / "2"), lambda: Workspace(base)):
        with pytest.raises(InputError, match="newer Histoline"):
            opening()


# Takes TF Serving's flags, and answers on the socket with the local server.
STAND_IN = """#!{python}
import pathlib, shutil, signal, sys
from histoline.serving.server import listening, local, setup
flags = dict(word[2:].split("=", 1) for word in sys.argv[1:])
pathlib.Path(sys.argv[0] + ".flags").write_text(" ".join(sys.argv[1:]))
file = pathlib.Path(shutil.copy(flags["model_config_file"], sys.argv[0] + ".config"))
config = setup.read_model_config(file, "histoline")
listening.address_of = lambda host, port: "unix:" + flags["grpc_socket_path"]
with local.local_server(setup.Setup(pathlib.Path(config.base_path), config.name, versions=config)):
    signal.pause()
"""


@pytest.mark.slow
def test_tf_serving_is_used_where_it_is_on_the_path_and_opens_no_port_of_its_own(
    two_versions, tmp_path
):
    binary = tmp_path / "tensorflow_model_server"
    binary.write_text(STAND_IN.format(python=sys.executable))
    binary.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = ["--model-config", two_versions.parent / "models.config"]
    with (
        serving(two_versions, *words, env=environment) as address,
        Client(address, version="stable") as client,
    ):
        assert address.startswith("127.0.0.1:")
        assert client.predict([IMAGE])[0].version == 1
    assert {"--port=0", "--rest_api_port=0"} < set(binary.with_suffix(".flags").read_text().split())
    written = text_format.Parse(binary.with_suffix(".config").read_text(), ModelServerConfig())
    assert written.model_config_list.config[0].base_path == str(two_versions)


@pytest.mark.slow
def test_tf_serving_gets_no_logging_config_and_a_relay_logs_for_it(two_versions, tmp_path):
    binary = tmp_path / "tensorflow_model_server"
    binary.write_text(STAND_IN.format(python=sys.executable))
    binary.chmod(0o755)
    logging = f'log_collector_config {{ filename_prefix: "{tmp_path}/logs/" }}'
    logging = f"logging_config {{ {logging} sampling_config {{ sampling_rate: 1 }} }}"
    config = tmp_path / "models.config"
    config.write_text(f'model_config_list {{ config {{ name: "histoline" {logging} }} }}')
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with (
        serving(two_versions, "--model-config", config, env=environment) as address,
        Client(address) as client,
    ):
        assert client.predict([IMAGE])[0].version == 2
    assert "logging_config" not in binary.with_suffix(".config").read_text()
    (log,) = (tmp_path / "logs").iterdir()
    assert b"malignant" in log.read_bytes()
