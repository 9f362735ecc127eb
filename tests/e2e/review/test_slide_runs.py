"""From slides to a model, through the review page, and back into a run."""

import shlex

import pytest
from playwright.sync_api import expect

from made_slides import plan_of, write_diagnosed_cohort, write_outlined_cohort, write_slide
from review_page import enter, press, settle, watched
from support import Run, histoline, read_csv, reviewing, run_pipeline

pytestmark = pytest.mark.slow
LAYOUT = {"shape": (2, 2), "scales": (1,), "steps": (1, 2, 4)}
SETTINGS = "data.tile_size=96", "model.depth=4", "gate.min_balanced_accuracy=0"


@pytest.mark.parametrize("labels", ["outlines", "diagnoses"])
def test_verdicts_from_the_queue_and_the_viewer_are_trained_on(browser, tmp_path, labels):
    data, workspace, results = (tmp_path / name for name in ("data", "workspace", "results"))
    if labels == "outlines":
        write_outlined_cohort(data, 6, **LAYOUT)
    else:
        write_diagnosed_cohort(data, 12, lesions=2, **LAYOUT)
    run = run_pipeline(data, workspace, *SETTINGS)
    assert run.status == 0, run.output
    new = write_slide(tmp_path / "new.tif", plan_of("...", ".nL", ".Ln"), steps=(1, 2, 4))
    scored = histoline("slide", new.file, "--model", workspace, "--out", results, "--top", "0")
    assert scored.returncode == 0, scored.stderr

    with reviewing(workspace, "--slides", results) as url, watched(browser) as tabs:
        page = enter(tabs.new_page(), url)
        page.wait_for_selector("#stage[aria-busy=false]")
        press(page, "1")
        if labels == "diagnoses":
            page.fill("#patient", "someone new")
            page.keyboard.press("Enter")
        press(page, "t2")
        settle(page)
        expect(page.locator("#problems")).to_be_empty()
        page.select_option("#queue", "uncertain")
        settle(page)
        judged = page.inner_text("#name")
        (tested,) = (row for row in run.table("predictions.csv") if row["path"] == judged)
        assert page.inner_text("#predicted") == tested["predicted"]
        if labels == "diagnoses":
            x, y = page.inner_text("#facts b >> nth=-1").split(", ")
            assert tested["deciding"] == f"{judged}@x{x}_y{y}"
        press(page, "1" if tested["label"] == "normal" else "2")

    exported = histoline("review", workspace, "--export", tmp_path / "reviewed.csv")
    rows = read_csv(tmp_path / "reviewed.csv")
    assert {row["path"] for row in rows} == set(map(str, [*data.glob("*.tif"), new.file]))
    again = Run(workspace, histoline(*shlex.split(exported.stdout.split("on it: histoline")[1])))
    assert again.status in (0, 3), again.output
    before, after = (
        {(r["group"], r["split"]) for r in e.table("splits.csv")} for e in (run, again)
    )
    assert after == before | {("someone new" if labels == "diagnoses" else "new", "train")}
    assert again.metrics["test_labels_changed_in_review"] == 1
