"""Builds the released commit, lets it make a workspace, and carries on there with today's code."""

import csv
import io
import shutil
import subprocess

import numpy as np
import pytest
import requests

from histoline.serving.client import Client
from support import ROOT, SMALL_MODEL, Run, histoline, read_csv, reviewing, run_pipeline, serving

RELEASED = "deebaa7"

pytestmark = pytest.mark.slow


@pytest.fixture
def released(tmp_path):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASED}")
    (folder := tmp_path / "released").mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    yield [folder / "run"]
    shutil.rmtree(folder)


def answers(workspace, files):
    with serving(workspace) as address, Client(address) as client:
        return client.explain(files)


def test_a_released_workspace_is_served_reviewed_trained_on_and_rolled_back(
    released, small_data, tmp_path
):
    data, out = shutil.copytree(small_data, tmp_path / "data"), tmp_path / "workspace"
    later = [file for file in data.rglob("*.png") if "case14" in file.name]
    for file in later:
        file.unlink()
    words = [*released, "run", data, "--out", out, *SMALL_MODEL]
    old = Run(out, subprocess.run(words, capture_output=True, text=True))
    assert old.status == 0, old.output
    version, tested = old.metrics["version"], old.table("predictions.csv")
    with reviewing(out, program=released) as url:
        case = requests.get(f"{url}api/session").json()["cases"][0]
        opinion = {"reviewer": "first", "version": version, "comment": "folded tissue"}
        opinion |= {"predicted": "lesion", "map_class": "lesion", "method": "gradcam"}
        verdict = f"{url}api/cases/{case['digest']}/verdict"
        requests.post(verdict, json=opinion, headers={"X-Histoline": "1"}).raise_for_status()

    def is_served_as_evaluated():
        found = answers(out, [data / row["path"] for row in tested])
        return {each.prediction.version for each in found} == {int(version)} and np.allclose(
            [each.prediction.probabilities["lesion"] for each in found],
            [float(row["p_lesion"]) for row in tested],
            atol=1e-4,
        )

    assert is_served_as_evaluated()

    done = histoline("evaluate", data, "--model", out, "--out", scores := tmp_path / "scores")
    assert done.returncode == 0, done.stderr
    scored = [(row["path"], row["predicted"]) for row in read_csv(scores / "predictions.csv")]
    assert scored == [(row["path"], row["predicted"]) for row in tested]

    done = histoline("export", out, "--onnx", tmp_path / "model.onnx")
    assert done.returncode == 0, done.stderr

    with reviewing(out) as url:
        (row,) = csv.DictReader(io.StringIO(requests.get(f"{url}api/verdicts.csv").text))
        assert (row["reviewer"], row["comment"]) == ("first", "folded tissue")
        assert requests.get(f"{url}api/cases/{case['digest']}/view").json()["overlay"]

    shutil.copytree(small_data, data, dirs_exist_ok=True)
    new = run_pipeline(data, out, "gate.max_drop=0.5")
    assert (new.status, new.metrics["verdict"]["baseline_version"]) == (0, version), new.output
    assert new.metrics["drift"]["baseline_version"] == version
    before, after = ({r["path"]: r["split"] for r in e.table("splits.csv")} for e in (old, new))
    assert later and before.items() < after.items()
    listed = histoline("runs", out)
    assert (listed.returncode, listed.stdout.count("Pipeline runs on split")) == (0, 2)

    assert histoline("rollback", out).returncode == 0
    assert is_served_as_evaluated()
