"""Runs on a real Dask scheduler with two workers, beside the same runs on this machine alone."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import tensorflow_model_analysis as tfma
from distributed import Client

from dask_servers import Cluster, backbones_built, without, write_but_die_once
from histoline.common.errors import InputError
from histoline.common.spreading.on_dask import OnDask
from histoline.common.spreading.seam import in_turn
from histoline.datasets.ingestion import take_inventory
from histoline.datasets.inspection import inspect_all
from histoline.datasets.ledger import Ledger
from histoline.datasets.records import clear_partial, shard_file, split_files
from histoline.datasets.samples import read_records
from histoline.datasets.sharding import write_examples
from histoline.imaging.synthetic import write_data_set
from histoline.model.backbones.registry import BACKBONES
from histoline.model.backbones.weights import timm_file
from histoline.settings.config import load_config
from histoline.settings.data import SplitSettings
from histoline.trainer.extraction import Extraction
from histoline.trainer.feature_records import read_features
from histoline.trainer.feature_store import feature_key
from histoline.trainer.plan import plan_ensemble
from made_slides import synthetic_tiles, write_diagnosed_cohort
from modelling import SIZE
from support import HISTOLINE, Run, artifact, histoline, listed, run_pipeline, wait_until

pytestmark = pytest.mark.slow

CHEAP = ["--config", "quick", "--set", "model.min_side=64", "--set", "model.depth=3"]
# Three shards to train on, and three to test.
MODEL = [*CHEAP, "--set", "model.members=b0,b1", "--set", "split.fractions=45/10/45"]
PLUGIN = """
import keras

def build(height, width):
    images = keras.Input((height, width, 3))
    return keras.Model(images, keras.layers.Conv2D(4, 3, activation="relu")(images / 255))
"""


def start_worker(cluster):
    """Several threads must not mean several copies of a network."""
    return cluster.start_worker("--nthreads", "2", DASK_LOGGING__HISTOLINE="info")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.start_scheduler()
        cluster.workers = [start_worker(cluster) for _ in range(2)]
        cluster.setting = f"dask.scheduler={cluster.address}"
        yield cluster


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_data_set(folder := tmp_path_factory.mktemp("data"), cases=170, size=(96, 64))
    return folder


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    return run_pipeline(data, tmp_path_factory.mktemp("alone"), model=MODEL)


def reads_a_shard(worker):
    return any("Split-train" in file.path for file in psutil.Process(worker.pid).open_files())


@pytest.fixture(scope="module")
def spread(data, cluster, tmp_path_factory):
    """One worker is killed while it computes features, and another takes its place."""
    out, victim = tmp_path_factory.mktemp("spread"), cluster.workers[0]
    command = [*HISTOLINE, "run", str(data), "--out", str(out), *MODEL, "--set", cluster.setting]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        wait_until(lambda: run.poll() is not None or reads_a_shard(victim), 600)
        victim.kill()
        assert run.poll() is None, run.communicate()
        cluster.workers[0] = start_worker(cluster)
        said = run.communicate(timeout=900)
    return Run(out, subprocess.CompletedProcess(command, run.returncode, *said))


def assert_same(spread, alone):
    assert spread.status == alone.status in (0, 3), spread.output
    for name in "splits.csv", "predictions.csv":
        assert spread.table(name) == alone.table(name)
    for part in "overall", "slices", "model":
        assert spread.metrics[part] == alone.metrics[part]


def test_the_figures_are_a_local_runs_though_a_worker_was_killed(spread, alone):
    assert_same(spread, alone)
    result = tfma.load_eval_result(str(artifact(spread, "Evaluator", "evaluation")))
    tested = len(spread.table("predictions.csv"))
    assert result.get_metrics_for_slice()["count"] == {"doubleValue": tested}
    assert "in float32 on CPU" in spread.output


def test_each_worker_loads_each_network_once(spread, cluster):
    with Client(cluster.address, set_as_default=False) as client:
        built = client.run(backbones_built).values()
    assert max(built) == 2
    loads = [cluster.logs[worker].read_text().count("Loading /") for worker in cluster.workers]
    assert loads == [1, 1]
    assert len(split_files(str(artifact(spread, "ImageExampleGen", "examples")), "test")) == 3
    assert (spread.folder / "run.log").read_text().count("Loading /") == 1


def test_where_the_work_is_done_changes_no_cache_key(spread, alone, data, cluster):
    assert run_pipeline(data, spread.workspace, model=MODEL).steps_run == {"Pusher"}
    there = run_pipeline(data, alone.workspace, cluster.setting, model=MODEL)
    assert there.steps_run == {"Pusher"}


def test_the_served_model_is_scored_by_the_workers(spread, alone, data, cluster):
    def compared(run, *settings):
        again = run_pipeline(data, run.workspace, "model.refit=false", *settings, model=MODEL)
        assert again.status in (0, 3), again.output
        found = (artifact(again, "BaselineEvaluator", "baseline")).glob("*.json")
        return json.loads(next(found).read_text())["predicted"]

    assert compared(spread, cluster.setting) == compared(alone) != {}
    assert any("BaselineEvaluator" in log.read_text() for log in cluster.logs.values())


def test_from_slides_to_diagnoses_and_on_to_a_new_cohort(cluster, tmp_path):
    write_diagnosed_cohort(tmp_path / "slides", 20)
    write_diagnosed_cohort(tmp_path / "new", 4, synthetic_tiles(seed=3))
    settings = "data.tile_size=96", "data.positive_class=lesion"
    runs, scored = [], []
    for name, place in ("spread", [cluster.setting]), ("alone", []):
        data, out = tmp_path / "slides" / "manifest.csv", tmp_path / f"{name} cohort"
        runs.append(run := run_pipeline(data, tmp_path / name, *settings, *place, model=CHEAP))
        words = ["--model", run.workspace, "--out", out, "--set", "data.test_has_own_ids=true"]
        words += [f"--set={each}" for each in place]
        done = histoline("evaluate", tmp_path / "new" / "manifest.csv", *words)
        assert done.returncode == 0, run.output + done.stderr
        scored.append({file.name: file.read_bytes() for file in out.glob("*.csv")})
    assert_same(*runs)
    assert runs[0].metrics["unit"] == "slide"
    assert scored[0] == scored[1]
    assert scored[0]["predictions.csv"].count(b"\n") == 5
    assert any("spread cohort" in log.read_text() for log in cluster.logs.values())
    assert not list((tmp_path / "spread cohort").glob(".*tiles*"))


def test_a_shard_that_was_cut_short_is_written_again_and_never_read(tmp_path):
    (examples := tmp_path / "examples").mkdir()
    file = shard_file(str(examples), "train", 0, 1)
    with Cluster(tmp_path / "dask") as cluster:
        cluster.start_scheduler()
        workers = [cluster.start_worker() for _ in range(2)]
        list(OnDask(cluster.address, tmp_path)(write_but_die_once, [file]))
        assert {worker.poll() for worker in workers} == {-9, None}
    assert split_files(str(examples), "train") == [file]
    assert len(list(read_records(file))) == 100
    assert len(list(examples.iterdir())) == 2
    clear_partial(str(examples))
    assert list(examples.iterdir()) == [Path(file).parent]


@pytest.fixture(scope="module")
def examples(small_data, tmp_path_factory):
    table = take_inventory(inspect_all(listed(small_data)), Ledger(settings=SplitSettings()))
    write_examples(in_turn, table, folder := str(tmp_path_factory.mktemp("examples")))
    return folder


class Features:
    """FeatureGen's work."""

    def __init__(self, examples, folder, *settings):
        config = load_config("quick", ["model.min_side=64", *settings])
        self.ensemble, self.folder = plan_ensemble(config.model, 0, SIZE), folder
        self.examples = examples
        self.asked = Extraction.of(config, folder / "cache")

    def by(self, cluster=None):
        shutil.rmtree(out := self.folder / "features", ignore_errors=True)
        out.mkdir()
        spread = OnDask(cluster.address, out) if cluster else in_turn
        arguments = spread, self.ensemble, self.examples, str(out)
        done = self.asked.write(*arguments, is_remote=bool(cluster))
        return done, read_features(split_files(str(out), "train")).array()


def test_weights_reach_workers_that_cannot_see_their_file(examples, tmp_path):
    original = timm_file("efficientnet_b0", BACKBONES["efficientnet_b0"].timm)
    (private := tmp_path / "private").mkdir()
    file = shutil.copyfile(original, private / "own.safetensors")
    features = Features(examples, tmp_path, "model.depth=3", f"model.weights.b0={file}")
    with Cluster(tmp_path / "dask") as cluster:
        cluster.start_scheduler()
        cluster.start_worker(python=without(private))
        _, theirs = features.by(cluster)
    shutil.rmtree(tmp_path / "cache")
    assert np.array_equal(theirs, features.by()[1])


def test_a_worker_without_bfloat16_stores_under_the_key_of_float32(examples, tmp_path, monkeypatch):
    monkeypatch.setattr("histoline.model.ensemble.has_quick_bfloat16", lambda: True)  # Here alone.
    features = Features(examples, tmp_path, "model.depth=3", "model.feature_precision=bfloat16")
    with Cluster(tmp_path / "dask") as cluster:
        cluster.start_scheduler()
        cluster.start_worker(TF_ENABLE_ONEDNN_OPTS="0")
        done, _ = features.by(cluster)
    assert {each.precision for each in done} == {"float32"}
    exact = features.ensemble.model_copy(update={"allows_bfloat16": False})
    stored = [folder.name for folder in (tmp_path / "cache" / "features").iterdir()]
    assert stored == [feature_key(exact)] != [feature_key.__wrapped__(features.ensemble)]


def test_a_worker_needs_the_very_same_plug_in(examples, tmp_path, monkeypatch):
    (tmp_path / "dask_nets.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    features = Features(examples, tmp_path, "model.members=dask_nets.build")
    with Cluster(tmp_path / "dask") as cluster:
        (cluster.folder / "dask_nets.py").write_text(PLUGIN.replace("relu", "tanh"))
        cluster.start_scheduler()
        other = cluster.start_worker()
        with pytest.raises(InputError, match=r"another version of the backbone dask_nets\.build"):
            features.by(cluster)
        other.kill()
        (cluster.folder / "dask_nets.py").write_text(PLUGIN)
        cluster.start_worker()
        _, theirs = features.by(cluster)
    shutil.rmtree(tmp_path / "cache")
    assert np.array_equal(theirs, features.by()[1])
