"""Runs and versions in a real MLflow server. The runs are a stored one, with made-up exports."""

import itertools
import logging
import os
import shutil
import time
import uuid

import pytest

from histoline.common.errors import InputError
from histoline.components.tracking import Tracking
from histoline.evaluation.report.metrics import Metrics
from histoline.evaluation.report.series import series_of
from histoline.model.training_record import Epoch, History
from histoline.serving.rollback import roll_back
from histoline.serving.tracking.entry import Entry
from histoline.serving.tracking.server import Server
from histoline.settings.config import load_config
from made_versions import made_export, publish
from support import ROOT, histoline

(STORED,) = (ROOT / "tests/data/workspace_1/runs").iterdir()
METRICS = Metrics.read(STORED)


class Project:
    """A workspace, whose runs are only their last step."""

    def __init__(self, root, tracking, caplog, name=None):
        self.root, self.tracking, self.caplog = root, tracking, caplog
        self.name, self.numbers = name or f"model.{uuid.uuid4().hex[:6]}", itertools.count(1)
        self.base, self.client = root / "serving" / self.name, tracking.client
        self.settings = [f"tracking.mlflow={tracking.url}"]

    def run(self, model, *, version=None, blessed=True, metrics=METRICS):
        """Returns its version, and leaves its warnings in `said`."""
        export, pushed = made_export(self.root, model), blessed and not version
        version = publish(export, self.base).name if pushed else version
        (folder := self.root / "runs" / f"{next(self.numbers):02}").mkdir(parents=True)
        (report := folder / "report.html").write_text("<p>The report")
        facts = {"blessed": blessed, "pushed": pushed, "version": version}
        facts["model"] = metrics.model.model_copy(update={"model_id": model})
        config = load_config("quick", [*self.settings, f"serving.name={self.name}"])
        self.caplog.clear()
        tracker = Tracking.of(config, str(self.base))
        tracker.track(folder, metrics.model_copy(update=facts), export, report)
        self.said = "".join(r.message for r in self.caplog.records if r.levelno >= logging.WARNING)
        return version

    @property
    def experiment(self):
        return self.client.get_experiment_by_name(self.name).experiment_id

    def runs(self):
        return sorted(self.client.search_runs([self.experiment]), key=lambda r: r.info.run_name)

    def states(self):
        found = self.client.search_model_versions(f"name = '{self.name}'")
        tags = [each.tags for each in sorted(found, key=lambda each: int(each.version))]
        return [(each["histoline.model_id"], each["histoline.state"]) for each in tags]

    def served(self):
        if "served" not in self.client.get_registered_model(self.name).aliases:
            return None
        return self.client.get_model_version_by_alias(self.name, "served").tags["histoline.version"]


@pytest.fixture
def project(tmp_path, tracking, caplog, monkeypatch):
    # An earlier test's Display turns this off.
    monkeypatch.setattr(logging.getLogger("histoline.progress"), "propagate", True)
    return Project(tmp_path, tracking, caplog)


@pytest.mark.parametrize("url", ["http://me:secret@host", "http://host/?token=secret"])
def test_a_setting_with_credentials_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="MLFLOW_TRACKING_PASSWORD") as caught:
        load_config(overrides=[f"tracking.mlflow={url}"])
    assert "secret" not in str(caught.value)


def test_credentials_in_the_variable_go_only_to_their_own_server(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:p%40s/s@host/ml/")
    for setting in None, "https://host/ml":
        server = Server.chosen(setting)
        assert server.address == server.environment()["MLFLOW_TRACKING_URI"] == "https://host/ml"
        assert server.environment()["MLFLOW_TRACKING_PASSWORD"] == "p@s/s"
    assert "MLFLOW_TRACKING_PASSWORD" not in Server.chosen("https://other").environment()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    assert Server.chosen(None) is None


@pytest.mark.slow
def test_the_registry_follows_pushes_reruns_refusals_and_rollbacks(project):
    first = project.run("a")
    (run,) = project.runs()
    assert run.data.params["model.members"] == '["efficientnet_b0"]'
    assert run.data.metrics["test/balanced_accuracy"] == METRICS.overall.balanced_accuracy
    assert [each.path for each in project.client.list_artifacts(run.info.run_id)] == ["report.html"]
    project.tracking.requests.clear()
    project.run("a", version=first)
    assert "saved_model.pb" not in str(project.tracking.requests)
    project.run("b", blessed=False)
    assert (project.states(), project.served()) == ([("a", "served")], first)
    second = project.run("c")
    assert (project.states(), project.served()) == ([("a", "superseded"), ("c", "served")], second)
    assert [(r.info.status, r.data.tags["histoline.blessed"]) for r in project.runs()] == [
        ("FINISHED", blessed) for blessed in ("true", "true", "false", "true")
    ]
    assert histoline("rollback", project.root).stderr == project.said == ""
    assert (project.states(), project.served()) == ([("a", "served"), ("c", "withdrawn")], first)
    project.tracking.stop()
    undone = histoline("rollback", project.root, "--to", second)
    assert (undone.returncode, "alias may be out of date" in undone.stderr) == (0, True)


@pytest.mark.slow
def test_the_alias_goes_when_an_untracked_version_is_served(project):
    project.run("a")
    publish(made_export(project.root, "b"), project.base)
    project.run("c", blessed=False)
    assert (project.states(), project.served()) == ([("a", "superseded")], None)


@pytest.mark.slow
def test_a_rollback_during_an_upload_is_not_undone(project):
    first = project.run("a")

    def decide(_, path):
        if "model-versions/create" in path:
            roll_back(project.base, to=int(first))

    project.tracking.decide = decide
    project.run("b")
    assert (project.states(), project.served()) == ([("a", "served"), ("b", "withdrawn")], first)


@pytest.mark.slow
def test_a_model_that_is_too_large_for_the_server_holds_up_no_later_run(project):
    def decide(_, path):
        refused[:] = refused or [path] * ("saved_model.pb" in path)
        return 413 if path in refused else None

    refused, project.tracking.decide = [], decide
    project.run("a")
    assert project.run("b") == project.served()
    assert "MLflow refused run 01" in project.said


@pytest.mark.slow
def test_another_workspace_does_not_take_the_alias(project, tmp_path):
    first = project.run("a")
    other = Project(tmp_path / "other", project.tracking, project.caplog, project.name)
    other.run("b")
    assert (project.served(), len(project.states())) == (first, 2)
    assert "its own serving.name" in other.said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "where", "cause"),
    [
        ("hang", "", "did not answer in time"),
        (403, "", "status 403"),
        (503, "log-batch", "status 503"),
        ("reset", "saved_model.pb", "onnection"),
        ("cut", "runs/create", ""),
        ("cut", "model-versions/create", ""),
        (500, "alias", "status 500"),
    ],
)
def test_an_outage_costs_seconds_and_the_next_run_makes_it_up(project, fault, where, cause):
    met = []
    project.tracking.decide = lambda _, path: (
        (met.append(time.time()) or fault) if where in path else None
    )
    project.run("a")
    assert time.time() - met[0] < 20
    assert "was not brought up to date" in project.said
    assert cause in project.said
    project.tracking.decide = lambda *_: None
    second = project.run("b")
    assert (project.states(), project.served()) == ([("a", "superseded"), ("b", "served")], second)
    assert [run.info.status for run in project.runs()] == ["FINISHED"] * 2
    assert [m.status for m in project.client.search_logged_models([project.experiment])] == [
        "READY"
    ] * 2
    assert project.said == ""


@pytest.mark.slow
def test_a_sender_that_never_ends_is_stopped(project, monkeypatch):
    monkeypatch.setattr("histoline.serving.tracking.tracker.LONGEST_SECONDS", 5)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "600")
    project.tracking.decide = lambda *_: "hang"
    project.run("a")
    assert "had not finished after 5 s" in project.said


@pytest.mark.slow
def test_the_variable_names_the_server_and_its_password_is_sent_but_never_kept(
    project, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.tracking.url.replace("//", "//me:secret@"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment := f"lab/{project.name}")
    handler, logins = project.tracking.RequestHandlerClass, set()
    ask = handler.ask
    monkeypatch.setattr(
        handler, "ask", lambda s, b: logins.add(s.headers["Authorization"]) or ask(s, b)
    )
    project.settings = ["tracking.report=false"]
    project.run("a")
    assert logins == {"Basic bWU6c2VjcmV0"}
    assert project.client.get_experiment_by_name(experiment)
    assert "report.html" not in str(project.tracking.requests)
    project.tracking.stop()
    project.run("b")
    assert "Connection refused" in project.said
    kept = [file.read_bytes() for file in project.root.rglob("*") if file.is_file()]
    assert b"secret" not in b"".join([*kept, project.said.encode()])


@pytest.mark.slow
def test_a_run_that_is_refused_or_pruned_does_not_hold_up_later_ones(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "987654")
    project.run("a")
    del os.environ["MLFLOW_EXPERIMENT_ID"]
    project.tracking.decide = lambda *_: 503
    pruned = project.run("b")
    for folder in project.root / "b", project.base / pruned:
        shutil.rmtree(folder)
    project.tracking.decide = lambda *_: None
    assert project.run("c") == project.served()
    assert "MLflow refused run 01" in project.said
    assert [Entry.read(run).is_sent for run in sorted(project.root.glob("runs/*"))] == [0, 1, 1]


@pytest.mark.slow
def test_curves_and_any_class_name_can_be_logged(project):
    epochs = [dict.fromkeys(Epoch.model_fields, value) for value in (0.5, 0.25)]
    training = METRICS.training.model_copy(update={"histories": {"a/b": History(epochs=epochs)}})
    names = ["../a'b", "..+a`b", "é <b>", " ", "x" * 400]
    classes = dict.fromkeys(names, next(iter(METRICS.overall.per_class.values())))
    overall = METRICS.overall.model_copy(update={"per_class": classes})
    odd = METRICS.model_copy(update={"overall": overall, "training": training})
    project.run("a", metrics=odd)
    (run,) = project.runs()
    curve = project.client.get_metric_history(run.info.run_id, "epochs/a_b/loss")
    assert sorted((each.step, each.value) for each in curve) == [(0, 0.5), (1, 0.25)]
    assert run.data.metrics.keys() == series_of(odd).keys()
    assert sum(name.startswith("class/") and "recall" in name for name in run.data.metrics) == 5
