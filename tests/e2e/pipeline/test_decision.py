"""`decision.sensitivity`, from the setting to every signature, table and figure."""

import json

import numpy as np
import pytest

from forking import forked
from histoline.serving.client import LocalModel
from support import histoline, open_page, read_csv, run_pipeline


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("decision.sensitivity=0.9", "with data.positive_class set"),
        ("decision.sensitivity=95", "less than 1"),
        ("decision.sensitivity=0.9 decision.specificity=0.9", "cannot fix both"),
        ("decision.sensitivity=0.9 model.refit=true", "model.refit does nothing with an operating"),
    ],
)
def test_a_point_that_cannot_be_set_is_refused_at_once(small_data, tmp_path, settings, message):
    words = [word for setting in settings.split() for word in ("--set", setting)]
    done = forked("run", small_data, "--out", tmp_path, *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.slow
def test_every_signature_table_and_figure_is_at_the_point(shared, browser, tmp_path):
    rows = read_csv(shared / "pcam-slides/manifest.csv")[:700]
    lines = [",".join([str(shared / "pcam-slides" / r.pop("path")), *r.values()]) for r in rows]
    (data := tmp_path / "tiles.csv").write_text("\n".join(["path,label,patient,site", *lines]))
    settings = "data.positive_class=tumour", "decision.sensitivity=0.95", "model.members=b0,b1"
    settings += "split.hold_out.site=UMCU", "model.fast_agreement=0.9", "model.min_side=96"
    run = run_pipeline(
        data, tmp_path / "out", *settings, "gate.min_balanced_accuracy=0", "gate.max_drop=1"
    )
    assert run.status == 0, run.output
    point, tested = run.metrics["model"]["operating_point"], run.table("predictions.csv")

    def calls(table):
        called = [row["predicted"] == "tumour" for row in table]
        assert called == [float(row["p_tumour"]) >= point["threshold"] for row in table]
        return np.mean(
            [c for c, row in zip(called, table, strict=True) if row["label"] == "tumour"]
        )

    assert calls(run.table("validation.csv")) == point["validation_sensitivity"] >= 0.95
    assert calls(tested) == pytest.approx(run.metrics["overall"]["recall"])
    assert not run.metrics["training"]["refitted"]

    moved = [r for r in tested if (float(r["p_tumour"]) > 0.5) != (r["predicted"] == "tumour")][:8]
    model, files = LocalModel(run.workspace), [row["path"] for row in moved]
    explained = model.explain(files)
    assert len(moved) == 8
    for found in [a.label for a in model.predict(files)], [a.class_name for a in explained]:
        assert found == [row["predicted"] for row in moved]
    fast = model.predict([row["path"] for row in tested], fast=True)
    hits = [a.label == r["label"] for a, r in zip(fast, tested, strict=True)]
    assert np.mean(hits) == pytest.approx(run.metrics["fast"]["overall"]["accuracy"], abs=0.005)

    scored = histoline("evaluate", data, "--model", run.workspace, "--out", tmp_path / "cohort")
    assert scored.returncode == 0, scored.stderr
    cohort = json.loads((tmp_path / "cohort/metrics.json").read_bytes())
    assert cohort["overall"]["confusion_matrix"] == run.metrics["overall"]["confusion_matrix"]
    card = (run.versions[0] / "assets.extra/model_card.md").read_text()
    page = open_page(browser, run.folder / "report.html").inner_text("main")
    for text in run.output, scored.stdout, card, page:
        assert f"from a probability of {point['threshold']:.1%}" in text
