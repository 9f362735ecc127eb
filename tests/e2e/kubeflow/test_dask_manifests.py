"""The Dask cluster's manifests: against a real kube-apiserver, and their commands on loopback."""

import subprocess

import pytest
import requests
import yaml
from test_manifests import MANIFESTS, free_port, kubectl  # noqa: F401

from dask_servers import Cluster, square
from histoline.common.spreading.on_dask import OnDask
from histoline.kubeflow.compiling import VOLUMES


def pod_of(name):
    return yaml.safe_load((MANIFESTS / "dask" / name).read_text())["spec"]["template"]["spec"]


def test_the_workers_mount_the_claims_where_the_steps_do():
    pod = pod_of("workers.yaml")
    places = {each["name"]: each["mountPath"] for each in pod["containers"][0]["volumeMounts"]}
    claims = {
        each["persistentVolumeClaim"]["claimName"]: places[each["name"]]
        for each in pod["volumes"]
        if "persistentVolumeClaim" in each
    }
    assert claims == {name: VOLUMES[name] for name in ("histoline-data", "histoline-workspace")}


@pytest.mark.slow
def test_the_pods_commands_make_a_cluster_that_works(tmp_path):
    scheduler, worker = (pod_of(n)["containers"][0] for n in ("scheduler.yaml", "workers.yaml"))
    with Cluster(tmp_path) as cluster:
        health = f"127.0.0.1:{free_port()}"
        changes = {
            "tcp://dask-scheduler:8786": cluster.address,
            "--port=8786": f"--port={cluster.address.rpartition(':')[2]}",
            "--dashboard-address=:8787": f"--dashboard-address={health}",
            "--worker-port=8788": f"--worker-port={free_port()}",
            "--local-directory=/tmp": f"--local-directory={tmp_path}",
        }
        for each in scheduler, worker:
            cluster.start(each["command"][1], *(changes.get(w, w) for w in each["args"]))
        assert requests.get(f"http://{health}{scheduler['readinessProbe']['httpGet']['path']}").ok
        assert [value for value, _ in OnDask(cluster.address, tmp_path)(square, [3])] == [9]


@pytest.mark.slow
def test_a_real_api_server_accepts_them_under_the_restricted_policy(kubectl):  # noqa: F811
    built = subprocess.check_output(["kustomize", "build", MANIFESTS / "dask"], text=True)
    assert built.count("image: histoline:VERSION") == 2
    kubectl("create", "namespace", "lab")
    kubectl("label", "namespace", "lab", "pod-security.kubernetes.io/warn=restricted")
    words = "apply", "--namespace", "lab", "--validate=strict", "--warnings-as-errors", "-f", "-"
    done = kubectl(*words, text=built)
    assert (done.returncode, done.stderr, done.stdout.count(" created")) == (0, "", 8)
    as_root = kubectl(*words, text=built.replace("runAsNonRoot: true", "runAsNonRoot: false"))
    assert "restricted" in as_root.stderr
