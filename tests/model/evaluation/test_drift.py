import numpy as np
import pandas as pd
import pytest
import tensorflow_data_validation as tfdv

from histoline.evaluation.drift import measure_shifts


def statistics(seed, tumour_share=0.5, width=150, red=180):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(150, 15, 400) for name in ("green", "blue", "sharpness")}
    columns["red"] = random.normal(red, 15, 400)
    columns["label"] = np.where(np.arange(400) < 400 * tumour_share, "tumour", "normal")
    table = pd.DataFrame(columns | {"width": width, "height": 150})
    return tfdv.generate_statistics_from_dataframe(table)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"tumour_share": 0.75}, ["class mix"]),
        ({"width": 224}, ["width"]),
        ({"red": 155}, ["red"]),
    ],
)
def test_only_what_changed_is_flagged(change, expected):
    shifts = measure_shifts(statistics(0), statistics(1, **change))
    assert [shift.feature for shift in shifts if shift.drifted] == expected


def test_the_class_mix_is_shown_with_its_largest_change():
    mix = measure_shifts(statistics(0), statistics(0, tumour_share=0.75))[0]
    assert (mix.now, mix.distance) == ("normal 25%, tumour 75%", pytest.approx(0.25))
