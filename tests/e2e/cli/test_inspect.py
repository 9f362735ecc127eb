import shutil

from PIL import Image

from forking import forked
from support import noise


def test_inspect_shows_the_split_that_a_run_makes(demo):
    before = sorted(demo.workspace.rglob("*"))
    done = forked("data", "inspect", demo.workspace / "data", "--out", demo.workspace)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Sizes: 288x224 (192)" in done.stdout
    splits = [row["split"] for row in demo.table("splits.csv")]
    counts = [splits.count(split) for split in ("train", "validation", "test")]
    assert "all " + " ".join(f"{n} ({n // 8})" for n in counts) in " ".join(done.stdout.split())
    assert sorted(demo.workspace.rglob("*")) == before


def test_inspect_lists_every_problem_at_once(small_data, tmp_path):
    data = shutil.copytree(small_data, tmp_path / "data")
    first = sorted((data / "lesion").iterdir())[0]
    (data / "lesion" / "cut.png").write_bytes(first.read_bytes()[:500])
    noise(size=(8, 40)).save(data / "normal" / "icon.png")
    turned = first.name.replace("lesion.png", "turned.jpg")
    Image.open(first).rotate(90, expand=True).save(data / "normal" / turned)
    done = forked("data", "inspect", data, "--set", "evaluation.slices=scanner")
    assert done.returncode == 2
    for words in "cut.png: damaged", "no slices by 'scanner'":
        assert words in done.stderr
    assert "normal/icon.png: 8x40, under 32 pixels a side" in done.stdout
    assert f"{turned}: labelled normal, but its copy lesion/{first.name} is lesion" in done.stdout
