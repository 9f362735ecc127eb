"""The example alert rules, in a real Prometheus."""

import contextlib
import csv
import shutil
import subprocess

import pytest
import requests
import yaml

from histoline.serving.client import Client
from histoline.serving.endpoint import listen
from histoline.serving.monitoring.metrics import PREFIX
from support import ROOT, SMALL_MODEL, read_csv, run_pipeline, running, serving, wait_until

pytestmark = pytest.mark.slow

RULES = ROOT / "kubeflow" / "manifests" / "monitoring" / "alerts.yaml"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH (see docs/development.md)")


@contextlib.contextmanager
def prometheus(folder, target):
    """With the rules less their waits. Yields a function from a query to its series."""
    rules = yaml.safe_load(RULES.read_text())
    for rule in rules["groups"][0]["rules"]:
        del rule["for"]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "monitor", "static_configs": [{"targets": [target]}]}],
    }
    for name, content in {"rules.yaml": rules, "prometheus.yml": config}.items():
        (folder / name).write_text(yaml.safe_dump(content))
    with listen("127.0.0.1", 0) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def query(text):
        with contextlib.suppress(requests.RequestException):
            answer = requests.get(f"http://{address}/api/v1/query", {"query": text}, timeout=9)
            return [each["metric"] for each in answer.json()["data"]["result"]]
        return None

    command = [program("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()


def test_another_hospitals_tiles_raise_the_alert_and_new_patients_do_not(shared, tmp_path):
    program("prometheus")
    tiles = shared / "pcam-slides"
    rows = [row | {"path": tiles / row["path"]} for row in read_csv(tiles / "manifest.csv")]
    with (tmp_path / "own.csv").open("w") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        writer.writerows(row for row in rows if row["site"] == "RUMC")
    cheap = [*SMALL_MODEL, "--set", "model.depth=3"]
    run = run_pipeline(tmp_path / "own.csv", tmp_path / "workspace", model=cheap)
    usual = [row["path"] for row in run.table("predictions.csv")]
    shifted = [row["path"] for row in rows if row["site"] == "UMCU"][:600]
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(serving(run.workspace, "--log-requests", tmp_path / "logs"))
        words = "monitor", tmp_path / "logs", "--model", run.workspace
        _, url = stack.enter_context(running(["Monitor page:"], *words))
        query = stack.enter_context(prometheus(tmp_path, url.split("/")[2]))
        client = stack.enter_context(Client(address))

        def alerts_after(images, total):
            client.predict(images)
            wait_until(lambda: query(f"{PREFIX}images offset 4s == {total}"))
            return {each["alertname"] for each in query('ALERTS{alertstate="firing"}')}

        assert alerts_after(usual, len(usual)) == set()
        assert query(f"{PREFIX}shift_distance < 1")
        # The traffic so far is the test split itself.
        assert query(f"abs({PREFIX}flag_share - {PREFIX}usual_flag_share) > 0.01") == []
        assert query(f"{PREFIX}usual_class_share > 0")
        assert "HistolineShift" in alerts_after(shifted, len(usual) + len(shifted))


FLAGGED = {'flag_share{flag="pen"}': "0.5x300", "screened_images": "500x300"}
CALLED = {'class_share{class="a"}': "0.2x3000 0.9x300", "images": "500x3300"}
# The alert, its gauges minute by minute, and whether it has fired by the last minute.
CASES = [
    ("Shift", {'shift_distance{patients="1"}': "1.1x20"}, 20, True),
    ("Shift", {'shift_distance{patients="1"}': "0.9x10 1.1x9"}, 20, False),
    ("Shift", {'shift_distance{patients="5"}': "2x200"}, 200, False),
    ("LastingShift", {'shift_distance{patients="5"}': "2x200"}, 200, True),
    ("LastingShift", {'shift_distance{patients="5"}': "2x100"}, 100, False),
    ("Flags", FLAGGED, 300, True),
    ("Flags", FLAGGED, 90, False),
    ("Flags", FLAGGED | {"screened_images": "30x300"}, 300, False),
    ("Flags", FLAGGED | {'usual_flag_share{flag="pen"}': "0.4x300"}, 300, False),
    ("ClassMix", CALLED, 3300, True),
    ("ClassMix", CALLED, 3100, False),
    ("MonitorDown", {"images": "0x30"}, 30, True),
    ("MonitorDown", {"read_timestamp_seconds": "0x30"}, 30, True),
    ("MonitorDown", {"read_timestamp_seconds": "0+60x30"}, 30, False),
    ("NothingLogged", {"log_files": "0x70"}, 70, True),
    ("NothingLogged", {"log_files": "1x70", "last_request_timestamp_seconds": "0x70"}, 70, False),
    ("VersionUnknown", {"version_known": "0x20", "images": "5x20"}, 20, True),
    ("VersionUnknown", {"version_known": "0x20", "images": "0x20"}, 20, False),
    ("LogsUnreadable", {"damaged_places": "0x5 1x30"}, 30, True),
    ("LogsUnreadable", {"damaged_places": "1x30"}, 30, False),
]


def test_each_rule_fires_after_its_wait_and_not_otherwise(tmp_path):
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": PREFIX + n, "values": v} for n, v in series.items()],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="Histoline{alert}",alertstate="firing"}})',
                    "eval_time": f"{minute}m",
                    "exp_samples": [{"labels": "{}", "value": 1}] if fires else [],
                }
            ],
        }
        for alert, series, minute, fires in CASES
    ]
    (file := tmp_path / "cases.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests})
    )
    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
