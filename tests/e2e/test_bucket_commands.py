"""Every command that reads data, on SeaweedFS and on the GCS emulator."""

import json
import shutil
from pathlib import Path

import pytest
import requests

from bucket_servers import copy_to
from histoline.common import buckets
from made_slides import write_outlined_cohort
from support import encode, field, histoline, read_csv, reviewing, run_pipeline, serving

pytestmark = pytest.mark.slow
SCALE = "--model-mpp", 0.5, "--tile-size", "64x64", "--top", 1


@pytest.fixture(scope="module")
def local_run(small_data, tmp_path_factory):
    run = run_pipeline(small_data, tmp_path_factory.mktemp("local") / "out")
    assert run.status == 0, run.output
    return run


@pytest.fixture(scope="module")
def server(two_versions):
    with serving(two_versions) as address:
        yield "--server", address


@pytest.fixture
def url(small_data, bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = copy_to(small_data, f"{bucket}/data")
    proxy.requests.clear()
    return url


def get(page, path):
    answer = requests.get(f"{page.rstrip('/')}/api/{path}", timeout=120)
    assert answer.ok, answer.text
    return answer


def succeed(*words):
    done = histoline(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_run_has_the_folder_s_figures_and_reads_each_image_once(
    url, small_data, local_run, proxy, tmp_path
):
    run = run_pipeline(url, tmp_path / "out")
    assert run.status == 0, run.output
    assert run.table("predictions.csv") == local_run.table("predictions.csv")
    keys = [f"data/{file.relative_to(small_data)}" for file in small_data.rglob("*.png")]
    assert proxy.reads() == dict.fromkeys(keys, 1)

    assert "ImageExampleGen" not in run_pipeline(url, tmp_path / "out").steps_run
    assert proxy.reads() == {}

    buckets.write(f"{url}/normal/new.png", encode(field().resize((96, 64))))
    proxy.requests.clear()
    assert "ImageExampleGen" in run_pipeline(url, tmp_path / "out").steps_run
    assert proxy.reads() == {"data/normal/new.png": 1}

    assert "the cache of downloads" in succeed("prune", "out", "--caches")
    with reviewing("out") as page:
        case = get(page, "session").json()["cases"][0]
        assert get(page, f"cases/{case['digest']}/image").content.startswith(b"\x89PNG")


def test_a_worker_s_outage_ends_a_run_with_its_cause(url, proxy, tmp_path):
    proxy.decide = lambda *_: proxy.stop() if len(proxy.requests) > 60 else None
    workers = "beam.args=--direct_running_mode=multi_processing --direct_num_workers=2"
    run = run_pipeline(url, tmp_path / "out", "data.skip_unreadable=true", workers)
    assert run.status == 2, run.output
    assert "the server is down" in run.output and "Traceback" not in run.output


def test_inspect_fills_a_workspace_s_cache(url, small_data, proxy):
    assert (
        succeed("data", "inspect", url).partition("Sizes")[2]
        == (succeed("data", "inspect", small_data).partition("Sizes")[2])
    )
    assert set(proxy.reads().values()) == {1}

    for requests_each in {1}, set():
        succeed("data", "inspect", url, "--out", "new")
        assert set(proxy.reads().values()) == requests_each


def test_evaluate_and_sweep(url, small_data, local_run, proxy):
    with serving(local_run.workspace) as address:
        for name, data in ("there", url), ("here", small_data):
            succeed("evaluate", data, "--server", address, "--out", name)
    assert read_csv(Path("there/predictions.csv")) == read_csv(Path("here/predictions.csv"))
    assert set(proxy.reads().values()) == {1}

    model = {"model.members": "lenet5", "model.weights": "random", "model.min_side": 64}
    Path("trials.yaml").write_text(json.dumps({"data": {"a": url}, "models": {"b": model}}))
    succeed("sweep", "trials.yaml", "--out", "swept")
    assert set(proxy.reads().values()) == {1}


def test_predict_takes_folders_manifests_and_images(url, small_data, server, proxy):
    succeed("predict", url, *server, "--csv", "there.csv", "--explain", "maps")
    assert set(proxy.reads().values()) == {1}
    succeed("predict", small_data, *server, "--csv", "here.csv", "--explain", "local")
    rows = Path("here.csv").read_text().replace(str(small_data), url)
    assert Path("there.csv").read_text() == rows
    first = read_csv(Path("there.csv"))[0]["path"].removeprefix(f"{url}/")
    assert Path(f"maps/{first}.gradcam.png").is_file()
    succeed("predict", f"{url}/{first}", *server, "--explain", f"maps/{Path(first).parent}")

    buckets.write(f"{url}/bad.png", b"no image")
    buckets.write(f"{url}/list.csv", f"path\nbad.png\ngone.png\n{first}\n".encode())
    done = histoline("predict", f"{url}/list.csv", *server)
    assert done.returncode == 2 and done.stdout.startswith(f"{url}/{first}  ")
    assert "bad.png: not a readable" in done.stderr and "gone.png: there is no" in done.stderr

    proxy.decide = lambda _, path: 403 if ".png" in path else None
    done = histoline("predict", url, *server)
    assert done.returncode == 2 and done.stderr.count("access was refused") == 1


def test_slides_are_fetched_once_and_can_be_viewed(bucket, server, proxy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for made in write_outlined_cohort(tmp_path / "in", 2):
        shutil.move(made.file, made.file.with_suffix(".svs"))
    url = copy_to(tmp_path / "in", f"{bucket}/in")
    proxy.requests.clear()
    succeed("slide", url, *server, *SCALE, "--out", "there")
    assert proxy.reads() == {"in/slide00.svs": 1, "in/slide01.svs": 1}
    assert not list(Path("there").rglob("*.svs"))
    succeed("slide", "in", *server, *SCALE, "--out", "here")
    assert Path("there/slides.csv").read_text().replace(f"{bucket}/", "") == (
        Path("here/slides.csv").read_text()
    )
    assert "0 to classify, 2 done already" in succeed(
        "slide", url, *server, *SCALE, "--out", "there"
    )
    assert proxy.reads() == {}

    succeed("slide", f"{url}/slide00.svs", *server, *SCALE)
    assert "already" in succeed("slide", f"{url}/slide00.svs", *server, *SCALE)
    assert Path("slide00-histoline/class_map.png").is_file()

    with reviewing(*server, "--slides", "there") as page:
        first, second = (case["digest"] for case in get(page, "slides").json()["cases"])
        get(page, f"slides/{first}")
        proxy.requests.clear()
        assert get(page, f"slides/{first}/pieces/0/0/0").content.startswith(b"\xff\xd8")
        assert not proxy.requests
        buckets.write(f"{url}/slide01.svs", buckets.read(f"{url}/slide00.svs"))
        with pytest.raises(AssertionError, match="has changed since it was classified"):
            get(page, f"slides/{second}")

    buckets.upload(Path("in/slide01.svs"), f"{url}/slide01.svs")
    histoline("data", "inspect", url, "--pictures", "drawn", "--set", "data.tile_size=64")
    assert len(list(Path("drawn").glob("slide0?.svs.tiles.png"))) == 2
