"""`predict --bach`."""

import numpy as np
import pytest

from histoline.cli.files.bach import case_numbers, class_codes
from histoline.common.errors import InputError
from histoline.model.heads.dense import DenseHead
from modelling import ensemble_of, export_plainly
from support import histoline, noise, read_csv

CLASSES = ["Benign", "InSitu", "Invasive", "Normal"]


@pytest.mark.slow
def test_the_submission_has_the_challenges_codes_in_the_order_of_the_cases(tmp_path):
    ensemble = ensemble_of("lenet5", weights="random", stages="last")
    head = DenseHead(np.zeros(120, "f"), [(np.zeros((120, 4), "f"), np.float32([0, 1, 0, 0]))])
    export_plainly(ensemble, head, tmp_path / "model", CLASSES)
    (photos := tmp_path / "Photos").mkdir()
    for case in 0, 2, 10:
        noise(case).save(photos / f"test{case}.tif")
    words = ["predict", photos, "--model", tmp_path / "model", "--bach"]
    assert histoline(*words, tmp_path / "pred.csv").returncode == 0
    assert read_csv(tmp_path / "pred.csv") == [{"case": n, "class": "2"} for n in ("0", "2", "10")]
    (photos / "test3.tif").write_bytes(b"cut short")
    assert histoline(*words, tmp_path / "part.csv").returncode == 2
    assert not (tmp_path / "part.csv").exists()


def test_classes_are_known_by_name_and_names_need_a_number_of_their_own(tmp_path):
    spelt = ["benign", "In situ carcinoma", "invasive_carcinoma", "NORMAL"]
    assert list(class_codes(spelt).values()) == [1, 2, 3, 0]
    with pytest.raises(InputError, match="this one has benign, malignant"):
        class_codes(["benign", "malignant"])
    with pytest.raises(InputError, match=r"(?s)b001\.tif.*n001\.tif.*photo\.tif$"):
        case_numbers([tmp_path / name for name in ("b001.tif", "n001.tif", "n2.tif", "photo.tif")])
