"""Real models served from a bucket, and whole runs that push there and tell MLflow."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from histoline.serving.client import Client
from histoline.serving.places import place_of
from histoline.serving.rollback import roll_back
from histoline.serving.versions import list_versions
from made_versions import publish
from support import (
    encode,
    histoline,
    noise,
    read_csv,
    run_pipeline,
    serving_both,
    wait_until,
)

pytestmark = pytest.mark.slow
IMAGE = encode(noise())
CHEAP = ["model.min_side=64", "model.depth=3"]
FROM_PYTHON = """
import sys
from histoline.pipeline.api import make_pipeline
pipeline, _ = make_pipeline(*sys.argv[1:3], "quick", sys.argv[3:])
from tfx import v1 as tfx
tfx.orchestration.LocalDagRunner().run(pipeline)
"""


@pytest.fixture
def base(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("histoline.serving.bucket.change.NOTICE_SECONDS", 0)
    return place_of(bucket) / "histoline"


def test_a_server_follows_a_bucket_through_an_outage(base, two_versions, proxy, tmp_path):
    def version():
        return str(client.predict([IMAGE])[0].version)

    first = publish(two_versions / "1", base)
    with serving_both(base.parent) as (server, address, _), Client(address, retries=0) as client:
        assert version() == first.name
        proxy.decide = lambda *_: 403
        assert "keeps trying" in next(line for line in server.stdout if "new versions" in line)
        assert version() == first.name
        proxy.decide = lambda *_: None
        second = publish(two_versions / "2", base)
        wait_until(lambda: version() == second.name)
        roll_back(base)
        wait_until(lambda: version() == first.name)
    (image := tmp_path / "a.png").write_bytes(IMAGE)
    histoline("predict", image, "--model", base.parent, "--csv", tmp_path / "out.csv")
    assert read_csv(tmp_path / "out.csv")[0]["version"] == first.name


@pytest.mark.parametrize("bucket_server", ["s3"], indirect=True)
def test_runs_push_to_a_bucket_and_to_mlflow(base, small_data, proxy, tracking, tmp_path):
    import mlflow

    workspace, registry = tmp_path / "work", tracking.client
    settings = [*CHEAP, f"serving.root={base.parent}", f"tracking.mlflow={tracking.url}"]
    tracking.decide = lambda *_: 503
    first = run_pipeline(small_data, workspace, *settings)
    assert first.status == 0, first.output
    assert "was not brought up to date: it answered with status 503" in first.process.stderr
    assert [each.name for each in list_versions(base)] == [first.metrics["version"]]

    tracking.decide = lambda *_: None
    proxy.decide = lambda *_: 403
    blind = run_pipeline(small_data, workspace, *settings, "model.invariance=0")
    assert (blind.status, "access was refused" in blind.output) == (2, True)

    proxy.decide = lambda *_: None
    words = [small_data, workspace, *settings, "model.invariance=0", "gate.max_drop=1"]
    subprocess.run([sys.executable, "-c", FROM_PYTHON, *words], check=True, capture_output=True)
    second = json.loads(max(workspace.glob("runs/[0-9]*/metrics.json")).read_bytes())
    assert second["verdict"]["baseline_version"] == first.metrics["version"]
    registered = [registry.get_model_version("histoline", number) for number in "12"]
    assert [(each.tags["histoline.version"], each.aliases) for each in registered] == [
        (first.metrics["version"], []),
        (second["version"], ["served"]),
    ]

    row = first.table("predictions.csv")[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tracking.url)
        model = mlflow.pyfunc.load_model("models:/histoline/1")
    answer = model.predict(pd.DataFrame({"image_bytes": [(small_data / row["path"]).read_bytes()]}))
    expected = [float(row[f"p_{name}"]) for name in first.metrics["classes"]]
    assert answer["probabilities"][0] == pytest.approx(expected, abs=1e-4)
