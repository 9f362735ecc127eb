"""A setting that can have no effect is refused, wherever the user gives it."""

import json
import re

import pytest

from forking import forked
from histoline.common.errors import InputError
from histoline.kubeflow.steps import settle
from histoline.pipeline.sweeps.plan import plan_sweep
from histoline.settings.config import PRESETS, Config, config_of, load_config, stored_config
from histoline.settings.effects import NEEDS
from histoline.settings.layers import layers_for, parse_override
from histoline.settings.sections import keys_in
from histoline.settings.stored import MARKS

TUNED, STATIC = "training.unfreeze=all", "augmentation.mode=static"


def test_every_setting_is_accounted_for():
    by_the_data = {"task", "data", "split"}
    assert set(NEEDS) == set(keys_in(*Config.model_fields.keys() - by_the_data))


@pytest.mark.parametrize(
    ("setting", "beside", "remedy"),
    [
        ("training.epochs=50", "", TUNED),
        ("training.epochs=10", "", "model.head=softmax"),
        ("training={batch_size: 8}", "model.head=svc", TUNED),
        ("training.learning_rate=0.1", "model.head=lightgbm", TUNED),
        ("training.schedule=plateau", "", TUNED),
        ("training.l2=0", "model.head=logistic", TUNED),
        ("training.patience=null", "", TUNED),
        ("training.patience=10", TUNED, "training.epochs=20"),
        ("training.batch_norm=trained", "model.head=softmax augmentation.mode=on_the_fly", TUNED),
        ("training.precision=mixed_float16", "model.head=softmax", TUNED),
        ("training.mode=separate", "", TUNED),
        ("training.mode=separate", f"{TUNED} model.members=b0", "model.members=b0,b1"),
        ("training.head=coarse", "", "model.head=trained"),
        ("training.head=coarse", f"{TUNED} model.head=softmax", "training.mode=separate"),
        ("training.seed=1", "", "model.head=random_forest"),
        ("training.seed=1", "augmentation.mode=static model.head=svc", TUNED),
        ("augmentation.zoom=0.3", "augmentation.mode=none", STATIC),
        (
            "augmentation.copies=5",
            f"{TUNED} augmentation.mode=on_the_fly",
            "augmentation.mode=static",
        ),
        ("augmentation.crop=128", f"{TUNED} {STATIC}", "augmentation.mode=on_the_fly"),
        ("training.fall_back=true", "", TUNED),
        ("training.fall_back=true", f"{TUNED} model.weights=random", "model.weights=pretrained"),
        ("training.warmup=0.1", "", TUNED),
        ("model.refit=false", "model.head=svc", "model.head=linear"),
        ("model.fast_agreement=0.9", "model.members=b0", "model.members=b0,b1"),
        ("model.pooling=covariance", "model.members=resnet50", "model.members=resnet50,b0"),
        ("model.min_side=64", "model.input=native", "model.input=data"),
        ("model.max_side=300", "model.input=native", "model.input=data"),
        ("model.min_side=1024", "", "model.max_side=1024"),
        ("model.feature_precision=bfloat16", TUNED, "training.unfreeze=0"),
        ("model.weights_dir=here", "model.weights=random", "model.weights=pretrained"),
        ("model.weights.B3=own.h5", "", "model.members=b3"),
    ],
)
def test_an_idle_setting_is_refused_with_a_remedy_that_works(setting, beside, remedy):
    with pytest.raises(InputError, match="does nothing") as caught:
        load_config(overrides=[*beside.split(), setting])
    (line,) = str(caught.value).splitlines()
    assert line.startswith(setting.partition("=")[0])
    assert remedy.partition("=")[0] in line
    load_config(overrides=[*beside.split(), setting, remedy])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.members=lab.build model.weights=own.h5", "every member is a plug-in"),
        ("kubeflow.cpus=4", "Give it to `histoline kubeflow compile`"),
        ("beam.args=--direct_wrokers=2", "--direct_wrokers: Beam has no such option"),
    ],
)
def test_a_setting_that_nothing_reads_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=settings.split())


def test_what_is_off_already_may_be_turned_off_and_beams_own_options_pass():
    beam = "beam.args=--direct_num_workers=2 --no_pipeline_type_check"
    assert len(load_config("quick", ["model.fast_agreement=1", beam]).given) == 2


def test_the_command_refuses_before_it_makes_a_workspace(small_data, tmp_path):
    done = forked("run", small_data, "--out", tmp_path / "out", "--set", "training.epochs=10")
    assert (done.returncode, (tmp_path / "out").exists()) == (2, False)
    assert "training.unfreeze" in done.stderr


def test_a_file_is_judged_with_what_follows_it(tmp_path):
    base, mine = tmp_path / "base.yaml", tmp_path / "mine.yaml"
    base.write_text("training: {epochs: 30}\nkubeflow: {cpus: 4}")
    mine.write_text("extends: base.yaml\ntraining.unfreeze: all")
    with pytest.raises(InputError, match=r"training\.epochs does nothing"):
        load_config(str(base))
    assert load_config(str(base), [TUNED]) == load_config(str(mine))
    assert not load_config(str(mine), ["training.unfreeze=0"]).trains_on_images


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_may_be_turned_off(name):
    frozen = load_config(name, ["training.unfreeze=0", "augmentation.mode=none", "model.head=svc"])
    assert (frozen.trains_on_images, frozen.head) == (False, "svc")


@pytest.mark.parametrize("has_marks", [True, False])
def test_a_stored_config_repeats_its_run_though_it_holds_idle_values(tmp_path, has_marks):
    config = config_of(layers_for("default", ["training.epochs=50", "model.weights.b7=random"]))
    text, file = config.to_yaml("data"), tmp_path / "config.yaml"
    file.write_text(text if has_marks else text.partition(MARKS)[0])
    assert load_config(str(file)) == config
    assert load_config(str(file), ["model.head=svc"]).head == "svc"
    with pytest.raises(InputError, match=r"training\.epochs does nothing"):
        load_config(str(file), ["training.epochs=50"])


def test_an_idle_edit_of_a_stored_config_is_refused_but_its_run_still_opens(tmp_path):
    (tmp_path / "config.yaml").write_text(Config().to_yaml("d").replace("epochs: 10", "epochs: 9"))
    with pytest.raises(InputError, match=r"^training\.epochs does nothing[^\n]*$"):
        load_config(str(tmp_path / "config.yaml"))
    assert stored_config(tmp_path).training.epochs == 9


def test_kubeflow_judges_a_runs_settings_with_the_compiled_ones(tmp_path):
    tuned = json.dumps({"training": {"unfreeze": "all", "epochs": "30"}})
    assert settle("/models", tuned, "", ["training.l2=0"]).training.epochs == 30
    assert settle("/models", tuned, "quick", ["training.unfreeze=0"]).given == {"training.unfreeze"}
    with pytest.raises(InputError, match=r"training\.l2 does nothing"):
        settle("/models", "{}", "", ["training.l2=0"])
    (tmp_path / "mine.yaml").write_text("serving.root: /other")
    assert settle("/other", "{}", str(tmp_path / "mine.yaml"), []).serving.root == "/other"
    with pytest.raises(InputError, match="--serving-root"):
        settle("/models", "{}", str(tmp_path / "mine.yaml"), [])


def test_compile_refuses_an_image_for_gpus_that_are_not_asked_for(tmp_path):
    settings = ["--set", "kubeflow.gpus=0", "--set", "kubeflow.gpu_image=mine"]
    done = forked("kubeflow", "compile", "--out", tmp_path / "p.yaml", *settings)
    assert done.returncode == 2
    assert "kubeflow.gpu_image does nothing" in done.stderr


def swept(tmp_path, text, *overrides):
    (tmp_path / "file.yaml").write_text(f"data: a\n{text}")
    return plan_sweep(str(tmp_path / "file.yaml"), None, list(map(parse_override, overrides)))


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("set: {training.epochs: 3}", [], "training.epochs does nothing"),
        ("models: [quick, large]", ["training.epochs=3"], "training.epochs does nothing"),
        ("grid: {training.epochs: [3, 5]}", [], "training.epochs does nothing"),
        ("models: {a: {training.l2: 0}, b: {extends: paper_a, training.l2: 0}}", [], "l2 does no"),
        ("set: {model.members: vgg16}\ngrid: {model.pooling: [mean, covariance]}", [], "pooling"),
        ("models: {a: {split.by: image}}", [], "Put it under `set`"),
        ("models: {a: {training.seed: 3}}", [], "sets training.seed itself"),
        ("grid: {model.head: [svc]}", ["model.head=linear"], "grid replaces it"),
        ("set: {gate.max_drop: 0}", [], "does nothing in a sweep"),
        ("", ["dask.scheduler=tcp://host:8786"], "dask.scheduler does nothing in a sweep"),
        ("", ["gate.slice_floors.site=0.5"], "set evaluation.slices"),
        ("grid: {model.fast_agreement: [0.9, 1]}", [], "does nothing in a sweep"),
    ],
)
def test_a_sweep_refuses_a_setting_that_acts_in_none_of_its_runs(
    tmp_path, text, overrides, message
):
    with pytest.raises(InputError, match=re.escape(message)):
        swept(tmp_path, text, *overrides)


def test_a_sweeps_setting_may_act_in_only_some_runs(tmp_path):
    runs = swept(tmp_path, "models: [default, paper_a]\nset: {training.l2: 0}", "training.epochs=3")
    assert [run.config.training.epochs for run in runs] == [3, 3]
    assert runs[0].config.given == {"training.l2", "training.epochs"}


def test_rows_that_differ_only_in_an_idle_setting_are_one_row(tmp_path):
    grid = "grid: {model.head: [linear, softmax], training.patience: [2, 20]}"
    assert [run.row for run in swept(tmp_path, grid)] == [
        "model.head=linear",
        "model.head=softmax, training.patience=2",
        "model.head=softmax, training.patience=20",
    ]
