"""Which settings count as the user's own."""

import pytest
import yaml

from histoline.settings.config import Config, load_config
from histoline.settings.stored import MARKS


def test_the_users_files_and_set_are_given_and_a_preset_is_not(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: paper_a\nsplit: {seed: 0}")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\ndata.columns.label: kind")
    config = load_config(str(tmp_path / "mine.yaml"), ["task=binary"])
    assert config.given == {"split.seed", "data.columns", "data.columns.label", "task"}
    assert config.model_copy(update={"task": None}).given == config.given


def test_what_is_given_is_neither_compared_nor_dumped():
    config = load_config(overrides=["split.seed=0"])
    assert (config, config.model_dump_json()) == (Config(), Config().model_dump_json())


def test_of_a_stored_config_only_the_edits_are_given(tmp_path):
    file, text = tmp_path / "copy.yaml", load_config("paper_b", ["split.seed=3"]).to_yaml("data")
    file.write_text(text)
    assert load_config(str(file)).given == set()
    file.write_text(text.replace("by: group", "by: image"), newline="\r\n")
    assert load_config(str(file)).given == {"split.by"}


@pytest.mark.parametrize(
    "unmarked", [lambda text: text.partition(MARKS)[0], lambda t: yaml.dump(yaml.safe_load(t))]
)
def test_nothing_is_given_in_a_stored_config_without_marks(tmp_path, unmarked):
    (tmp_path / "config.yaml").write_text(unmarked(load_config("paper_b").to_yaml("data")))
    assert load_config(str(tmp_path / "config.yaml")).given == set()


def test_only_a_runs_own_older_file_goes_without_invariance(tmp_path):
    lines = load_config().to_yaml("data").splitlines(keepends=True)
    older = [line for line in lines if "invariance" not in line and not line.startswith("#")]
    for text, expected in [(lines, True), (older, False), (["model.views: 2"], True)]:
        (tmp_path / "a.yaml").write_text("".join(text))
        assert bool(load_config(str(tmp_path / "a.yaml")).invariance) == expected
