import pytest

from histoline.common.errors import InputError
from histoline.settings.config import PRESETS, Config, load_config


def test_the_presets():
    numbers = {name: [member[-1] for member in load_config(name).model.members] for name in PRESETS}
    assert (numbers["default"], numbers["paper_a"]) == (list("01"), list("012"))
    assert numbers["large"] == numbers["paper_a_large"] == list("123")
    assert numbers["quick"] == ["0"]


def cuts(*overrides, preset="default"):
    model = load_config(preset, overrides).model
    return [(model.depth_of(each), model.scale_of(each)) for each in model.members]


def test_only_the_default_members_are_cut_unasked():
    assert cuts() == cuts("model.head=svc") == [(5, 1), (4, 0.5)]
    whole = [(None, 1)] * 2
    assert cuts("model.members=b0,b1") == cuts("model.depth=null", "model.scale=1") == whole
    assert cuts("model.stages=last") == cuts("model.input=native") == whole
    for preset in PRESETS.keys() - {"default", "tuned"}:
        assert set(cuts(preset=preset)) == {(None, 1)}


@pytest.mark.parametrize("text", ["3,null", "3 + null", "[3, null]"])
def test_a_depth_for_each_member_as_people_type_it(text):
    assert cuts(f"model.depth={text}") == [(3, 1), (None, 0.5)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.depth=5,4,4", "model.depth has 3 values, and model.members has 2"),
        ("model.depth=5,7", "beyond the last stage of efficientnet_b1"),
        ("model.scale=2", r"^model.scale: Input should be less than or equal to 1 \(got '2'\)$"),
        ("model.depth=5,0", r"^model.depth: Input should be greater than .* \(got '5,0'\)$"),
    ],
)
def test_cuts_that_cannot_be_made(setting, message):
    with pytest.raises(InputError, match=message):
        cuts(setting)


def test_an_ablation_leaves_the_other_members_as_they_were():
    others = load_config().model.without("efficientnet_b0")
    assert others == {"members": ["efficientnet_b1"], "depth": 4, "scale": 0.5}


def test_a_stored_config_keeps_its_cuts(tmp_path):
    (file := tmp_path / "config.yaml").write_text(load_config().to_yaml("data"))
    assert load_config(str(file)) == load_config()
    assert cuts("model.head=svc", preset=str(file)) == [(5, 1), (4, 0.5)]


def test_other_members_do_not_inherit_a_stored_configs_lists(tmp_path):
    (file := tmp_path / "config.yaml").write_text(load_config().to_yaml("data"))
    assert cuts("model.members=b2", preset=str(file)) == [(None, 1)]
    assert cuts("model.members=b2,b3", "model.depth=3", preset=str(file)) == [(3, 1)] * 2
    file.write_text(file.read_text().replace("depth:\n  - 5", "depth:\n  - 3"))
    assert cuts("model.members=b2,b3", preset=str(file)) == [(3, 1), (4, 1)]


@pytest.mark.parametrize(
    "text", ["b1,b2,b3", "B1+B2+B3", "[b1, b2, b3]", '["EfficientNetB1", "efficientnet-b2", b3]']
)
def test_members_as_people_type_them(text):
    assert load_config(overrides=[f"model.members={text}"]) == load_config("large")


@pytest.mark.parametrize("text", ["70/10/20", "0.7,0.1,0.2", "[0.7, 0.1, 0.2]"])
def test_fractions_as_people_type_them(text):
    assert load_config(overrides=[f"split.fractions={text}"]).split.fractions == (0.7, 0.1, 0.2)


@pytest.mark.parametrize("name", ["no", "007", "1.10", "on"])
def test_a_class_name_stays_text(name):
    config = load_config(overrides=[f"data.positive_class={name}", f"gate.min_recall.{name}=0.9"])
    assert (config.data.positive_class, config.gate.min_recall) == (name, {name: 0.9})


def test_set_changes_one_key_of_a_file(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_bytes(
        b"\xef\xbb\xbfsplit:\r\n  seed: 4\r\n  by: image\r\nmodel.max_side: 512\r\ngate:\r\n"
    )
    config = load_config(str(file), ["split.seed=5"])
    assert (config.split.seed, config.split.by, config.model.max_side) == (5, "image", 512)


@pytest.mark.parametrize(
    "overrides", [[], ["gate.min_recall.null=1", "data.positive_class='null'"]]
)
def test_a_written_config_reads_back_the_same(tmp_path, overrides):
    config = load_config("paper_a", [*overrides, "model.weights.b0=random"])
    (tmp_path / "config.yaml").write_text(config.to_yaml("data"))
    assert load_config(str(tmp_path / "config.yaml")) == config != Config()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("split.sead=1", "split.sead is not a setting. Did you mean split.seed?"),
        ("seed=1", "Did you mean training.seed or augmentation.seed or split.seed?"),
        ("split.by=patient", "split.by: Input should be 'group' or 'image'"),
        ("split.fractions=60/30/30", "add up to 1 or 100"),
        ("model.members=b9", "unknown backbone 'b9'"),
        ("model.weights=imagenet", "give pretrained, keras, random, or a .h5"),
        ("augmentation.stain=0.3", "does nothing without augmentation.mode"),
        ("training.unfreeze=-1", "the number of top layers"),
        ("augmentation.mode=on-the-fly", "Use static instead"),
        ("model.members=b0,b0", "each only once"),
        ("gate.min_balanced_accuracy=90", "less than or equal to 1"),
        ("serving.name=../up", "serving.name"),
        ("split=3", "split is a section"),
        ("split.seed", "takes KEY=VALUE"),
        ("model.members=[b0", "not valid YAML"),
        ("split={seed: 1, seed: 2}", "'seed' is set twice"),
    ],
)
def test_a_mistake_gets_one_line(override, message):
    with pytest.raises(InputError) as caught:
        load_config(overrides=[override])
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_file_extends_a_preset_or_a_file_beside_it(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: paper_a\ntraining: {epochs: 3, l2: 0}")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\ntraining.epochs: 4")
    training = load_config(str(tmp_path / "mine.yaml")).training
    assert (training.epochs, training.l2, training.schedule) == (4, 0, "paper_a")
    (tmp_path / "base.yaml").write_text("extends: mine.yaml")
    with pytest.raises(InputError, match="circle"):
        load_config(str(tmp_path / "mine.yaml"))


def test_weights_for_one_member_leave_the_choice_for_the_others():
    model = load_config(overrides=["model.weights=random", "model.weights.B1=keras"]).model
    assert list(map(model.weights_of, model.members)) == ["random", "keras"]
