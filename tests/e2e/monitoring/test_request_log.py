"""What the local server and the relay log, and that no request suffers for it."""

import base64
import contextlib
import resource
import stat
import subprocess
import sys
import threading
import time

import grpc
import numpy as np
import pytest
import requests
import tensorflow as tf
from google.protobuf import text_format
from prometheus_client import CollectorRegistry
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from histoline.cli.commands.serve import LogOptions
from histoline.common.errors import InputError
from histoline.common.tfrecords import framed
from histoline.model.export.tensors import predict_request, strings
from histoline.serving.client import Client, ServingError
from histoline.serving.monitoring import request_log
from histoline.serving.monitoring.following import Follower
from histoline.serving.monitoring.log_files import LogFiles
from histoline.serving.monitoring.log_settings import LogSettings
from histoline.serving.monitoring.request_log import RequestLog
from histoline.serving.server.local import local_server
from histoline.serving.server.relay import relay
from histoline.serving.server.setup import Setup
from made_logs import answers
from support import encode, histoline, noise, running, serving, wait_until

IMAGE = encode(noise())
REQUEST = predict_request("histoline", "", {"image_bytes": strings([IMAGE])})
ANY_PORTS = "127.0.0.1", 0, 0


def records_in(folder):
    """By TensorFlow's own reader, which checks the checksums."""
    files = [str(file) for file in sorted(folder.glob("*.tfrecord"))]
    return [PredictionLog.FromString(r) for r in tf.data.TFRecordDataset(files).as_numpy_iterator()]


def outcomes(metrics):
    name = "histoline_logged_requests_total"
    return [metrics.get_sample_value(name, {"outcome": each}) for each in ("written", "dropped")]


def offer(settings, count, metrics):
    log = RequestLog(settings, metrics)
    for _ in range(count):
        log.offer(REQUEST, ModelSpec(name="histoline"), answers(1))
    return log


def test_the_server_and_a_relay_before_it_log_grpc_and_rest(two_versions, tmp_path):
    plain, whole = LogSettings(tmp_path / "a"), LogSettings(tmp_path / "b", with_images=True)
    with (
        local_server(Setup(two_versions, "histoline"), plain) as server,
        relay(server.grpc_address, "histoline", ANY_PORTS, whole) as front,
        Client(front.grpc_address) as client,
    ):
        client.explain([IMAGE])
        client.info()
        url = f"http://{front.rest_address}/v1/models/histoline:predict"
        for image, status in (IMAGE, 200), (b"junk", 400):
            body = {"instances": [{"b64": base64.b64encode(image).decode()}] * 3}
            assert requests.post(url, json=body, timeout=60).status_code == status
    for settings in plain, whole:
        (file,) = settings.folder.iterdir()
        assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]
        explained, classified = records_in(settings.folder)
        assert (IMAGE in file.read_bytes()) == settings.with_images
        assert ("heatmap" in explained.predict_log.response.outputs) == settings.with_images
        assert classified.predict_log.response.outputs["label"].string_val == [b"malignant"] * 3
        metadata = classified.log_metadata
        assert (metadata.model_spec.version.value, metadata.sampling_config.sampling_rate) == (2, 1)
        assert 0 <= time.time() - metadata.timestamp_secs < 600


def test_the_sampling_rate_is_the_share_of_requests(tmp_path):
    offer(LogSettings(tmp_path, sampling_rate=0.25), 800, CollectorRegistry()).close()
    assert 130 < len(records_in(tmp_path)) < 270  # Over five deviations each way.


def test_servers_share_a_folder_and_its_limit_and_remove_only_their_own_kind(tmp_path):
    others = [tmp_path / name for name in ("requests-mine.tfrecord", "notes.txt")]
    for file in others:
        file.write_bytes(b"")
    settings = LogSettings(tmp_path, most_bytes=160_000)
    idle, *busy = (LogFiles(settings) for _ in range(3))
    idle.append(framed(b"early"))
    follower, found = Follower(tmp_path), []
    for number in range(400):
        busy[number % 2].append(framed(b"%1000d" % number))
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 160_000 * 17 / 16
        if number % 50 == 49:
            found += [content.strip() for content, _ in follower.new_records()]
    assert sorted(found) == sorted([b"early", *(b"%d" % number for number in range(400))])
    idle.append(framed(b"late"))  # Its file has been removed.
    kept = [content for content, _ in Follower(tmp_path).new_records()]
    assert (b"late" in kept, b"early" in kept, len(kept) > 120) == (True, False, True)
    assert all(file.exists() for file in others)


def test_a_write_that_fails_midway_leaves_no_part_of_its_record(tmp_path):
    files, before = LogFiles(LogSettings(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    files.append(framed(b"first"))
    with pytest.raises(OSError, match="too large"), contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, before)
        files.append(framed(bytes(1000)))
    files.append(framed(b"last"))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [
        framed(b"first") + framed(b"last")
    ]


def test_no_request_waits_for_a_disk_that_hangs(tmp_path, monkeypatch):
    is_back, metrics, append = threading.Event(), CollectorRegistry(), LogFiles.append
    monkeypatch.setattr(LogFiles, "append", lambda *given: is_back.wait(60) and append(*given))
    monkeypatch.setattr(request_log, "MOST_WAITING_BYTES", 42_000)
    log = offer(LogSettings(tmp_path), 100, metrics)
    assert outcomes(metrics) == [0, 90]
    is_back.set()
    log.close()
    assert (outcomes(metrics), len(records_in(tmp_path))) == ([10, 90], 10)


def test_a_record_larger_than_the_limit_is_dropped(tmp_path, caplog):
    metrics = CollectorRegistry()
    offer(LogSettings(tmp_path, with_images=True, most_bytes=1000), 3, metrics).close()
    assert (outcomes(metrics), caplog.text.count("not logged")) == ([0, 3], 1)


def config_of(collector='filename_prefix: "/logs/a"', sampling="sampling_rate: 0.5"):
    text = f"log_collector_config {{ {collector} }} sampling_config {{ {sampling} }}"
    return text_format.Parse(f"logging_config {{ {text} }}", ModelConfig())


@pytest.mark.parametrize(
    ("folder", "rate", "config", "message"),
    [
        (None, 0.5, ModelConfig(), "nothing without --log-requests"),
        ("logs", 0, ModelConfig(), "over 0"),
        ("logs", np.nan, ModelConfig(), "over 0"),
        ("s3://bucket/logs", None, ModelConfig(), "mounted volume"),
        ("logs", None, config_of(), "cannot go with"),
        (None, None, config_of(sampling="sampling_rate: 1 attributes: 1"), "do nothing"),
        (None, None, config_of(collector=""), "needs a filename_prefix"),
        (None, None, config_of(collector='type: "kafka"'), "not 'kafka'"),
    ],
)
def test_logging_that_cannot_work_is_refused(folder, rate, config, message):
    with pytest.raises(InputError, match=message):
        LogOptions(folder, rate, False, None).settings(config)


def test_nothing_is_logged_unasked_and_images_only_by_their_option():
    unasked = LogOptions(None, None, False, None)
    assert unasked.settings(ModelConfig()) is None
    assert unasked.settings(config_of(sampling="sampling_rate: 0")) is None
    found = unasked.settings(config_of())
    assert (str(found.folder), found.prefix, found.sampling_rate) == ("/logs", "a", 0.5)
    assert not found.with_images


@pytest.mark.slow
def test_a_model_configs_log_outlasts_a_full_disk(two_versions, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small file system needs root")
    with contextlib.ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", disk], check=True)
        config = config_of(f'type: "tfrecord" filename_prefix: "{disk}/own"', "sampling_rate: 1")
        file = tmp_path / "models.config"
        file.write_text(f'model_config_list {{ config {{ name: "histoline" {config} }} }}')
        (disk / "ballast").write_bytes(bytes(80_000))
        words = "serve", two_versions, "--model-config", file, "--log-images"
        _, address, rest = stack.enter_context(running(["gRPC at", "REST:"], *words))
        stub = PredictionServiceStub(stack.enter_context(grpc.insecure_channel(address)))

        def wait_for(written, dropped):
            url = f"http://{rest}/monitoring/prometheus/metrics"
            lines = f'{{outcome="written"}} {written}.0', f'{{outcome="dropped"}} {dropped}.0'
            wait_until(lambda: all(line in requests.get(url, timeout=9).text for line in lines))

        for _ in range(10):
            stub.Predict(REQUEST)
        wait_for(3, 7)
        (disk / "ballast").unlink()
        stub.Predict(REQUEST)
        wait_for(4, 7)
        assert (len(records_in(disk)), len(list(disk.glob("own-*")))) == (4, 1)


@pytest.mark.slow
def test_the_relay_needs_no_tensorflow_and_outlasts_its_server(two_versions, tmp_path):
    traced = [sys.executable, "-X", "importtime", "-m", "histoline.cli"]
    with contextlib.ExitStack() as stack, (tmp_path / "imports").open("w") as imports:
        with serving(two_versions) as behind:
            words = "relay", behind, "--log-requests", tmp_path / "logs"
            started = running(["gRPC at"], *words, program=traced, stderr=imports)
            client = stack.enter_context(Client(stack.enter_context(started)[1], retries=0))
            assert client.predict([IMAGE])[0].version == 2
        with pytest.raises(ServingError, match="No server answers"):
            client.predict([IMAGE])
    imported = (tmp_path / "imports").read_text()
    assert ("server.relay" in imported, "tensorflow.python" in imported) == (True, False)
    assert len(records_in(tmp_path / "logs")) == 1
    looped = histoline("relay", "localhost:8510", "--log-requests", tmp_path / "logs")
    assert (looped.returncode, "its own server" in looped.stderr) == (2, True)
