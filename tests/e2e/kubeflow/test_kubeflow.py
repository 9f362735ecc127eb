"""The compiled KFP pipeline: its spec, its execution by kfp.local, and its submission."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from histoline.common.errors import InputError
from histoline.kubeflow.submitting import Destination, submit
from support import SMALL_MODEL, Run, histoline, install_into, run_pipeline

SETTINGS = [
    "image=lab/histoline:1",
    "gpu_image=lab/histoline:1-gpu",
    "service_account=trainer",
    "image_pull_secrets=registry",
    "step_memory.Trainer=32Gi",
    "volumes.slides=/data",
    "secrets.bucket=/secrets",
    "secret_env.HF_TOKEN=hub/token",
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    file = tmp_path_factory.mktemp("kubeflow") / "pipeline.yaml"
    words = [word for setting in SETTINGS for word in ("--set", f"kubeflow.{setting}")]
    done = histoline("kubeflow", "compile", "--out", file, *SMALL_MODEL, *words)
    assert (done.returncode, done.stderr) == (0, "")
    return file


def test_the_spec_is_the_tfx_graph_with_the_clusters_settings(compiled, tmp_path):
    from histoline.pipeline.graph import build_pipeline
    from histoline.pipeline.workspace import Workspace
    from histoline.settings.config import Config

    spec, platform = yaml.safe_load_all(compiled.read_text())
    tasks = spec["root"]["dag"]["tasks"]
    shown = {
        key: task["inputs"]["parameters"]["node"]["runtimeValue"]["constant"]
        for key, task in tasks.items()
    }
    nodes = build_pipeline(
        "/data", Workspace(tmp_path), Config(), tmp_path, in_turn=False
    ).components
    assert (spec["schemaVersion"], sorted(shown.values())) == ("2.1.0", sorted(n.id for n in nodes))
    parameters = set(spec["root"]["inputDefinitions"]["parameters"])
    assert parameters == {"data", "workspace", "serving_root", "config", "settings"}

    for key, task in tasks.items():
        (node,) = [each for each in nodes if each.id == shown[key]]
        assert {shown[each] for each in task.get("dependentTasks", [])} == {
            n.id for n in node.upstream_nodes
        } | ({"ImageExampleGen"} - {node.id})
        assert not task["cachingOptions"].get("enableCache")
        container = spec["deploymentSpec"]["executors"][f"exec-{key}"]["container"]
        has_gpu = node.id in ("FeatureGen", "Trainer")
        assert container["image"] == "lab/histoline:1" + "-gpu" * has_gpu
        accelerator = container["resources"].get("accelerator", {})
        assert accelerator.get("resourceType") == ("nvidia.com/gpu" if has_gpu else None)
        assert container["resources"]["resourceMemoryLimit"] == (
            "32Gi" if node.id == "Trainer" else "8Gi"
        )
        assert "pip install" not in " ".join(container["command"])
        pod = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][f"exec-{key}"]
        mounts = {each["mountPath"]: each["constant"] for each in pod["pvcMount"]}
        assert mounts == {
            "/data": "slides",
            "/workspace": "histoline-workspace",
            "/models": "histoline-models",
        }
        assert (pod["secretAsVolume"][0]["secretName"], pod["secretAsEnv"][0]["secretName"]) == (
            "bucket",
            "hub",
        )


def test_the_spec_has_nothing_that_an_older_backend_stops_at(compiled):
    spec, platform = yaml.safe_load_all(compiled.read_text())
    assert all(
        key == task["taskInfo"]["name"] for key, task in spec["root"]["dag"]["tasks"].items()
    )
    assert not re.search("NameParameter|optional", json.dumps(platform))


# In a process of its own, since the installed kfp has newer messages of the same names.
PARSE = """
import runpy, sys, yaml
from google.protobuf.json_format import ParseDict
messages = runpy.run_path("kfp/pipeline_spec/pipeline_spec_pb2.py")
messages |= runpy.run_path("kfp/kubernetes/kubernetes_executor_config_pb2.py")
spec, platform = yaml.safe_load_all(open(sys.argv[1]))
ParseDict(spec, messages["PipelineSpec"]())
ParseDict(spec["deploymentSpec"], messages["PipelineDeploymentConfig"]())
ParseDict(platform, messages["PlatformSpec"]())
for pod in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
    ParseDict(pod, messages["KubernetesExecutorConfig"]())
"""


@pytest.mark.slow
def test_the_messages_of_kfp_2_4_parse_the_spec_strictly(compiled, tmp_path):
    install_into(tmp_path, "kfp-pipeline-spec==0.6.0", "kfp-kubernetes==1.4.0")
    done = subprocess.run(
        [sys.executable, "-c", PARSE, compiled], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.fixture
def api():
    """Stands in for KFP's API server, and keeps what is posted to it."""
    posted = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            posted[self.path.rpartition("/")[2]] = body | {"token": self.headers["authorization"]}
            self.answer({"experiment_id": "e1", "run_id": "r1", "recurring_run_id": "j1"})

        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", posted
        server.shutdown()


def test_a_run_and_a_recurring_run_are_submitted(compiled, api):
    host, posted = api
    words = [
        "kubeflow",
        "submit",
        compiled,
        "--host",
        host,
        "--data",
        "/data/a",
        "--set",
        "split.seed=1",
    ]
    done = histoline(*words, env=os.environ | {"HISTOLINE_KFP_TOKEN": "secret"})
    assert (done.stdout, done.stderr) == ("Started run r1\n", "")
    run = posted["runs"]
    assert run["runtime_config"]["parameters"] == {"data": "/data/a", "settings": ["split.seed=1"]}
    assert (run["service_account"], run["token"]) == ("trainer", "Bearer secret")
    assert "kubernetes" in run["pipeline_spec"]["platform_spec"]["platforms"]

    assert submit(Destination(host, "lab", "weekly"), compiled, {}, "0 3 * * MON") == "j1"
    job = posted["recurringruns"]
    assert job["trigger"]["cron_schedule"]["cron"] == "0 0 3 * * MON"
    assert (int(job["max_concurrency"]), posted["experiments"]["namespace"]) == (1, "lab")
    assert "Did you mean split.seed?" in histoline(*words, "--set", "split.sead=1").stderr


def test_a_token_is_not_sent_in_the_clear(monkeypatch):
    monkeypatch.setenv("HISTOLINE_KFP_TOKEN", "secret")
    with pytest.raises(InputError, match="only to a --host that is https"):
        Destination("http://kubeflow.invalid", None, "e").client()


EXECUTE = """
import json, sys
from kfp import components, local
local.init(local.SubprocessRunner(use_venv=False), pipeline_root=sys.argv[2])
task = components.load_component_from_file(sys.argv[1])(**json.loads(sys.argv[3]))
sys.exit(0 if task.output else 3)
"""


@pytest.mark.slow
def test_kfp_runs_it_twice_with_the_local_runners_results(small_data, tmp_path):
    without_gpus = tmp_path / "pipeline.yaml"
    histoline(
        "kubeflow", "compile", "--out", without_gpus, *SMALL_MODEL, "--set", "kubeflow.gpus=0"
    )

    def execute(*settings):
        arguments = {
            "data": small_data,
            "workspace": tmp_path / "kfp",
            "serving_root": tmp_path / "models",
        }
        arguments = json.dumps(arguments | {"settings": settings}, default=str)
        command = [sys.executable, "-c", EXECUTE, without_gpus, tmp_path / "outputs", arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-3000:]
        return Run(tmp_path / "kfp", done)

    for settings in [], ["model.min_side=96"]:
        kubeflow, local = (
            execute(*settings),
            run_pipeline(small_data, tmp_path / "local", *settings),
        )
        for name in "overall", "slices", "flags", "faithfulness", "pushed":
            assert kubeflow.metrics[name] == local.metrics[name]
        assert kubeflow.metrics["verdict"]["comparisons"] == local.metrics["verdict"]["comparisons"]
        assert kubeflow.table("splits.csv") == local.table("splits.csv")
        assert kubeflow.steps_run == local.steps_run

    first, _ = sorted((tmp_path / "models" / "histoline").glob("[0-9]*"))
    assert kubeflow.metrics["verdict"]["baseline_version"] == first.name
    assert "ImageExampleGen" not in kubeflow.steps_run
    # A later pod has no home folder in common with the one that fetched the weights.
    plan = next((tmp_path / "kfp").glob("pipeline/artifacts/FeatureGen/plan/*/*.json"))
    assert json.loads(plan.read_text())["ensemble"]["members"][0]["weights"]["file"].startswith(
        str(tmp_path)
    )

    reporter = max((tmp_path / "outputs").glob("*/reporter"))
    assert (reporter / "report").read_bytes() == (kubeflow.folder / "report.html").read_bytes()
    shown = json.loads((reporter / "executor_output.json").read_text())["artifacts"]
    metrics, matrix = (
        shown[name]["artifacts"][0]["metadata"] for name in ("metrics", "confusion_matrix")
    )
    assert metrics["balanced_accuracy"] == kubeflow.metrics["overall"]["balanced_accuracy"]
    assert [row["row"] for row in matrix["confusionMatrix"]["rows"]] == kubeflow.metrics["overall"][
        "confusion_matrix"
    ]
