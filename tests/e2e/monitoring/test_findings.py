"""What the monitor makes of logs, in its findings, its metrics and its page."""

import json
import os
import time
from functools import partial

import numpy as np
import pytest
import requests
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from histoline.cli.dashboard.page import render_page
from histoline.common.errors import InputError
from histoline.common.tfrecords import framed
from histoline.model.decision import OperatingPoint
from histoline.model.export.info import LINEAGE_FILE
from histoline.serving.client import Client
from histoline.serving.monitoring.baselines import stored_baseline
from histoline.serving.monitoring.metrics import PREFIX, metrics_text
from histoline.serving.monitoring.timeline import MOST_WINDOWS, window_seconds
from histoline.serving.monitoring.watcher import Watcher
from made_logs import BLUER, WIDTH, answers, logged, store_version
from support import encode, histoline, noise, open_page, running, serving, wait_until

HOUR = 3600


class Site:
    def __init__(self, folder):
        self.base, self.logs = folder / "histoline", folder / "logs"
        self.logs.mkdir()
        self.file, self.first = self.logs / "a.tfrecord", store_version(self.base, 1)
        self.watcher = Watcher(self.logs, "histoline", partial(stored_baseline, self.base), HOUR)

    def after(self, *records):
        with self.file.open("ab") as file:
            file.writelines(records)
        return self.watcher.look()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def gauges(findings):
    """By name, and then by the labels other than the model's name."""
    return {
        family.name.removeprefix(PREFIX): {
            " ".join(v for k, v in sorted(s.labels.items()) if k != "model_name"): s.value
            for s in family.samples
        }
        for family in text_string_to_metric_families(metrics_text(findings).decode())
    }


def test_rates_are_by_version_and_window_beside_the_tests(site):
    shares = {"flags": {"any": 0.1, "blur": 0.1}, "classes": {"normal": 1}}
    (site.first / LINEAGE_FILE).write_text(json.dumps({"test_shares": shares}))
    store_version(site.base / ".withdrawn", 2, ["a", "b", "c"], reference=None)
    earlier = answers(10, called=2, classes=["a", "b", "c"])
    del earlier["offsets"]
    site.after(logged(answers(50, flags="pen"), ago=3 * HOUR), logged(earlier, version=2, ago=60))
    found = site.after(logged(answers(30)), logged(answers(10, called=1, flags="blur dark")))
    assert [each.tally.images for each in found.versions[0].history.values()] == [50, 40]
    metrics = gauges(found)
    assert metrics["images"] == {"1": 40, "2": 10}
    assert [metrics["flag_share"][f"{f} 1"] for f in ("any", "blur", "pen")] == [0.25, 0.25, 0]
    assert [metrics["usual_flag_share"][key] for key in ("blur 1", "unfamiliar 2")] == [0.1, 0.05]
    mix = {"normal 1": 0.75, "tumour 1": 0.25, "a 2": 0, "b 2": 0, "c 2": 1}
    assert (metrics["class_share"], metrics["uncertainty"]["1"]) == (mix, 0.25)
    assert set(metrics["shift_distance"]) == {
        f"{p} {n} 1" for p in ("colour", "embedding") for n in (1, 5)
    }
    assert "earlier release" in found.versions[1].now.shift.words


def test_the_metrics_window_slides_and_empties(site):
    found = site.after(logged(answers(30, shift=BLUER), ago=2 * HOUR))
    assert (gauges(found)["images"], gauges(found)["shift_distance"]) == ({"1": 0}, {})
    assert found.versions[0].latest.shift.verdict == "differs"
    found = site.after(*(logged(answers(1), ago=60 * minutes) for minutes in (0, 30, 50, 61)))
    assert gauges(found)["images"] == {"1": 3}


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [
        ([answers(500)], "within"),
        ([answers(30, shift=BLUER)], "differs"),
        ([answers(19, shift=10 * BLUER)], "cannot_tell"),
        ([answers(5000, shift=0.6)], "may_differ"),  # One slide.
        ([answers(2, shift=BLUER)] * 100, "cannot_tell"),  # A health probe.
        ([answers(1, shift=BLUER)] * 200 + [answers(50, seed=1)], "within"),
        ([answers(1200, seed=1)] + [answers(5, shift=9 * BLUER)] * 400, "within"),  # After a slide.
        ([answers(50), answers(1, shift=np.nan)], "within"),
    ],
)
def test_only_a_shift_past_one_patients_is_called_one(site, parts, verdict):
    shift = site.after(*map(logged, parts)).versions[0].now.shift
    assert shift.verdict == verdict
    assert ("They are bluer." in shift.words) == (verdict == "differs")


@pytest.mark.parametrize("kept", ["label", "class_index", "probabilities"])
def test_an_output_filter_leaves_what_can_still_be_counted(site, kept):
    filtered = logged({kept: answers(30, called=1)[kept]})
    maps = logged({"heatmap": np.zeros((5, 2, 2), "f")}, signature="gradcam")
    bag = logged({"label": answers(1)["label"]}, signature="bag")
    now = site.after(filtered, maps, bag, logged(answers(10, flags="pen"))).versions[0].now
    assert (now.tally.images, now.flags["pen"], now.classes["tumour"]) == (45, 1, 0.75)


def test_the_likeliest_class_is_not_taken_for_the_call_at_an_operating_point(site):
    numbers = dict.fromkeys(OperatingPoint.model_fields, 1)
    point = OperatingPoint(**numbers | {"positive_class": "tumour", "figure": "sensitivity"})
    store_version(site.base, 2, operating_point=point)
    found = site.after(logged({"probabilities": answers(5)["probabilities"]}, version=2))
    assert found.versions[0].now.classes == {}


def test_another_collectors_file_is_read_without_times_and_with_packed_tensors(site):
    outputs, log = answers(40, called=1, shift=BLUER), PredictionLog()
    log.predict_log.request.model_spec.name = "histoline"
    log.predict_log.response.model_spec.version.value = 1
    for name, values in outputs.items():
        log.predict_log.response.outputs[name].CopyFrom(tf.make_tensor_proto(values))
    assert log.predict_log.response.outputs["offsets"].tensor_content
    with tf.io.TFRecordWriter(str(site.logs / "log-00001")) as writer:
        writer.write(log.SerializeToString())
    os.utime(site.logs / "log-00001", (10**9, 10**9))
    found = site.watcher.look()
    (own,) = found.versions
    assert (own.last_seen, own.latest.shift.verdict) == (10**9, "differs")
    assert found.notes == ["1 record has no usable time, so the file's is taken."]


def test_records_that_are_not_this_models_answers_are_left_out_and_named(site):
    vast = PredictionLog.FromString(logged(answers(1))[12:-4])
    vast.predict_log.response.outputs["offsets"].tensor_shape.dim[1].size = 10**12
    odd = [
        {"flags": np.zeros(3, "f")},
        {"label": np.array(1)},
        answers(2) | {"a": np.zeros(3, "f")},
    ]
    odd += [{"offsets": np.zeros((3, WIDTH + 1), "f")}]
    others = [framed(b"\xff" * 9), framed(b""), framed(vast.SerializeToString())]
    found = site.after(logged(answers(7)), logged(answers(1), name="b"), *map(logged, odd), *others)
    assert (found.passed_over, found.versions[0].overall.tally.images) == (8, 7)
    assert "Left out 1 record: of another model, 'b'; see --name." in found.notes


def test_a_version_that_is_gone_still_has_its_rates(site):
    found = site.after(logged(answers(30, flags="pen"), version=9))
    assert (gauges(found)["version_known"], gauges(found)["flag_share"]["pen 9"]) == ({"9": 0}, 1)
    assert "has no version 9" in render_page(found)


def test_only_the_latest_windows_are_kept_in_whatever_order_they_come(site):
    hours = np.random.default_rng(0).permutation(2 * MOST_WINDOWS)
    one = answers(1)
    found = site.after(*(logged(one, version=1 + (h > 200), ago=h * HOUR) for h in hours.tolist()))
    (own,) = found.versions
    assert len(own.history) == MOST_WINDOWS
    assert min(own.history) > time.time() - (MOST_WINDOWS + 1) * HOUR


@pytest.mark.parametrize("text", ["", "0m", "1", "5s", "1.5h", "1000d"])
def test_a_window_that_is_not_one_is_refused(text):
    with pytest.raises(InputError, match="--window takes"):
        window_seconds(text)


def test_the_page_is_one_file_in_which_all_text_stays_text(site, browser, tmp_path):
    names = ["<script>alert(1)</script>", '$\\frac"\n']
    store_version(site.base, 2, names)
    (site.logs / os.fsdecode(b"\xff<i>.txt")).write_text("not a log, but long enough")
    outputs = answers(30, flags="<u>new", shift=BLUER, classes=names)
    found = site.after(logged(outputs, version=2, signature="<s>"))
    (tmp_path / "page.html").write_text(render_page(found))
    page = open_page(browser, tmp_path / "page.html", width=400)
    assert page.inner_text("h1") == "Differs from the training data"
    assert all(text in page.inner_text("main") for text in (names[0], "<u>new", "<s>", "<i>.txt"))
    assert (page.locator("script, u, s, i").count(), page.locator("img").count()) == (0, 4)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert gauges(found)["class_share"][f"{names[1]} 2"] == 0


@pytest.mark.slow
def test_the_command_replaces_only_its_own_files_and_loads_no_heavy_library(site, tmp_path):
    site.after(logged(answers(30, shift=BLUER)))
    page, metrics = tmp_path / "page.html", tmp_path / "own.prom"
    words = "monitor", site.logs, "--model", site.base, "--out", page, "--metrics", metrics
    for _ in range(2):
        done = histoline(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert (done.returncode, "They are bluer" in done.stdout) == (0, True)
    assert f"{PREFIX}shift_distance{{" in metrics.read_text()
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"tensorflow.python", "pandas", "sklearn", "keras", "apache_beam"}
    page.write_text("mine")
    for more, message in ([], "is not a monitor's page"), (["--port", "1"], "does nothing"):
        done = histoline(*words, *more)
        assert (done.returncode, message in done.stderr, page.read_text()) == (2, True, "mine")


@pytest.mark.slow
def test_the_live_monitor_follows_a_server_and_asks_it_about_each_version(two_versions, tmp_path):
    config = "--model-config", two_versions.parent / "models.config"
    with (
        serving(two_versions, *config, "--log-requests", tmp_path) as address,
        running(["Monitor page:"], "monitor", tmp_path, "--server", address) as (_, url),
    ):
        assert url.startswith("http://127.0.0.1:")
        assert "No requests yet" in requests.get(url, timeout=60).text
        for version in 1, 2:
            with Client(address, version=version) as client:
                for ask in client.predict, client.explain, client.iter_embed:
                    list(ask([encode(noise())]))
        wanted = [f'images{{model_name="histoline",version="{n}"}} 3.0' for n in (1, 2)]
        wanted += ['class_share{class="atypical",model_name="histoline",version="2"} 0.0']
        wait_until(lambda: all(w in requests.get(f"{url}metrics", timeout=9).text for w in wanted))
        assert requests.get(url, headers={"Host": "other.test"}, timeout=9).status_code == 421
