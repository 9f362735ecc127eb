import os

from histoline.pipeline.environment import set_environment

set_environment()
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
os.environ.pop("MLFLOW_TRACKING_URI", None)  # The developer's own server.
# A test that names a bucket and starts no server must not reach a cloud.
os.environ.update(
    dict.fromkeys(["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"], "http://127.0.0.1:9")
)
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")

import shutil

import hypothesis
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bucket_servers import bucket, bucket_server, impatient, proxy  # noqa: F401
from histoline.imaging.synthetic import write_data_set
from mlflow_server import mlflow_server, tracking  # noqa: F401
from support import SHARED, Run, histoline, run_pipeline, serving


def pytest_configure(config):
    examples = 100 if config.getoption("--slow") else 15
    hypothesis.settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=examples
    )
    hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the long tests")
    for protocol in "grpc", "rest":
        parser.addoption(f"--{protocol}", metavar="HOST:PORT", help="for the conformance suite")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:  # Tests that share a costly fixture go to one worker.
        shared = [
            name for name in ("demo", "noisy_breakhis", "two_versions") if name in item.fixturenames
        ]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.path.stem))
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The real end-to-end run, with every default. Tests must not change its workspace."""
    out = tmp_path_factory.mktemp("demo") / "workspace"
    run = Run(out, histoline("demo", "--out", out))
    assert run.status == 0, run.output
    return run


@pytest.fixture(scope="session")
def demo_model(demo):
    from histoline.serving.client import LocalModel

    return LocalModel(demo.workspace)


@pytest.fixture(scope="session")
def address(demo):
    """Of a server of the demo's model."""
    with serving(demo.workspace) as address:
        yield address


@pytest.fixture(scope="session")
def noisy_breakhis(tmp_path_factory, small_data):
    """Synthetic images in the BreakHis tree, a fifth of them filed under the wrong class."""
    root, random = tmp_path_factory.mktemp("breakhis"), np.random.default_rng(0)
    for number, file in enumerate(sorted(small_data.rglob("*.png"))):
        _, case, magnification, label = file.stem.split("_")
        kinds = ["benign/SOB/adenosis/SOB_B_A", "malignant/SOB/ductal_carcinoma/SOB_M_DC"]
        kind = kinds[(label == "lesion") ^ (random.random() < 0.2)]
        folder = root / "data" / f"{kind}_14-{case[4:]}" / magnification
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number}.png")
    return run_pipeline(root / "data", root / "out", "gate.min_balanced_accuracy=0.99")


@pytest.fixture(scope="session")
def two_versions(tmp_path_factory):
    """A folder of two tiny versions, with `models.config` beside it. Tests change only copies."""
    from conformance_model import write_models

    return write_models(tmp_path_factory.mktemp("models")) / "histoline"


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    """15 synthetic cases of 8 small images. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("small") / "data"
    write_data_set(folder, cases=15, size=(96, 64))
    return folder


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real images are not in ../shared/data (see docs/development.md)")
    return SHARED


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
