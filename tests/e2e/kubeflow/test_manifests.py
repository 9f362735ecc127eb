"""The Dockerfile, TF Serving's configs, and the manifests against a real kube-apiserver."""

import contextlib
import re
import secrets
import shutil
import socket
import subprocess

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from typer.main import get_command

from histoline.cli import app
from histoline.kubeflow.compiling import MODELS, VOLUMES
from histoline.serving.server.setup import read_model_config
from support import ROOT, wait_until

MANIFESTS = ROOT / "kubeflow" / "manifests"


def test_the_servers_read_what_the_pipeline_pushes():
    config = read_model_config(MANIFESTS / "tf-serving" / "models.config", "histoline")
    assert config.base_path == f"{MODELS}/histoline"
    claims = yaml.safe_load_all((MANIFESTS / "volumes" / "claims.yaml").read_text())
    assert {claim["metadata"]["name"] for claim in claims} == set(VOLUMES)
    pod = yaml.safe_load((MANIFESTS / "tf-serving" / "deployment.yaml").read_text())["spec"][
        "template"
    ]["spec"]
    claim = pod["volumes"][0]["persistentVolumeClaim"]["claimName"]
    assert pod["containers"][0]["volumeMounts"][0]["mountPath"] == VOLUMES[claim]
    files = re.findall(r"=/config/(\S+)", " ".join(pod["containers"][0]["args"]))
    assert sorted(files) == sorted(file.name for file in MANIFESTS.glob("tf-serving/*.config"))


def test_kserve_waits_days_for_a_first_model():
    service = yaml.safe_load((MANIFESTS / "kserve" / "inference-service.yaml").read_text())
    deadline = service["spec"]["predictor"]["annotations"]["serving.knative.dev/progress-deadline"]
    assert int(deadline.removesuffix("h")) >= 48


def test_the_worker_image_has_the_locked_beam():
    (version,) = re.findall(
        r"beam_python3.13_sdk:(\S+)", (ROOT / "kubeflow" / "Dockerfile").read_text()
    )
    assert f"apache-beam=={version}\n" in (ROOT / "requirements.lock").read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def kubectl(tmp_path):
    """Talks to an API server of its own, on loopback."""
    if missing := [
        tool
        for tool in ("etcd", "kube-apiserver", "kubectl", "kustomize")
        if not shutil.which(tool)
    ]:
        pytest.skip(f"not on PATH: {', '.join(missing)} (see docs/development.md)")
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    (tmp_path / "tokens").write_text(f"{token},test,1,system:masters\n")
    pem = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (tmp_path / "key").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*pem))
    etcd = f"etcd --listen-client-urls {store} --advertise-client-urls {store}"
    etcd += f" --listen-peer-urls {peers}"
    server = (
        f"kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --secure-port {port} "
        "--advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir certs "
        "--token-auth-file tokens --service-account-key-file key --service-account-issuer test "
        "--service-account-signing-key-file key --service-cluster-ip-range 10.0.0.0/24"
    )

    def call(*words, text=None):
        options = f"--kubeconfig /dev/null --cache-dir cache --server https://127.0.0.1:{port}"
        options += f" --token {token}"
        command = [
            "kubectl",
            *options.split(),
            "--certificate-authority",
            "certs/apiserver.crt",
            *words,
        ]
        return subprocess.run(command, input=text, cwd=tmp_path, capture_output=True, text=True)

    with contextlib.ExitStack() as stack:
        for command in etcd, server:
            process = stack.enter_context(
                subprocess.Popen(command.split(), cwd=tmp_path, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        wait_until(lambda: call("get", "--raw", "/readyz").stdout == "ok")
        yield call


@pytest.mark.slow
def test_a_real_api_server_accepts_the_manifests(kubectl):
    built, kserve = (
        subprocess.check_output(["kustomize", "build", MANIFESTS / name], text=True)
        for name in ("tf-serving", "kserve")
    )
    assert "kind: InferenceService" in kserve  # Its schema is not the core API's.
    kubectl("create", "namespace", "lab")
    assert (
        kubectl(
            "label", "namespace", "lab", "pod-security.kubernetes.io/warn=restricted"
        ).returncode
        == 0
    )
    words = "apply", "--namespace", "lab", "--validate=strict", "--warnings-as-errors", "-f", "-"
    done = kubectl(*words, text=built)
    assert (done.returncode, done.stderr, done.stdout.count(" created")) == (0, "", 9)
    assert kubectl(*words, text=built.replace("readinessProbe", "readyProbe")).returncode != 0


@pytest.mark.slow
def test_the_monitoring_manifests_are_accepted_and_their_commands_parse(kubectl):
    built = subprocess.check_output(["kustomize", "build", MANIFESTS / "monitoring"], text=True)
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    done = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", "-", text=built)
    assert (done.returncode, done.stderr, done.stdout.count(" created")) == (0, "", 12)
    found = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(built)}
    given = {}
    for name in "histoline-serving", "histoline-monitor":
        own = found["Deployment", name]["spec"]["template"]["spec"]["containers"][0]
        command, *words = own["args"]
        given[command] = get_command(app).commands[command].make_context(command, words).params
        ports = {port["name"]: port["containerPort"] for port in own["ports"]}
        targets = [ports[port["targetPort"]] for port in found["Service", name]["spec"]["ports"]]
        assert targets == [value for key, value in given[command].items() if key.endswith("port")]
        assert own["image"] == "histoline:VERSION"
    assert given["relay"]["log_requests"] == given["monitor"]["logs"]
