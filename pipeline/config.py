"""A run's settings: a preset or a YAML file, with --set on top."""

import copy
import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from histoline.components.settings import (
    DataSettings,
    EvaluationSettings,
    GateSettings,
    SplitSettings,
    Task,
)
from histoline.imaging.errors import InputError
from histoline.pipeline.deployment import BeamSettings, KubeflowSettings, ServingSettings
from histoline.trainer.settings import EVERY_MEMBER, Recipe

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
MOST_LAYERS = 20

type Tree = dict[str, Any]


class Config(Recipe):
    task: Task | None = None
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    gate: GateSettings = GateSettings()
    serving: ServingSettings = ServingSettings()
    beam: BeamSettings = BeamSettings()
    kubeflow: KubeflowSettings = KubeflowSettings()

    @property
    def slice_columns(self) -> list[str]:
        """A column that is gated must be evaluated."""
        gated = (key.partition(".")[0] for key in self.gate.slice_floors)
        return list(dict.fromkeys([*self.evaluation.slices, *gated]))

    def to_yaml(self, data: str) -> str:
        heading = "# To repeat this run: histoline run DATA --out DIR --config THIS_FILE"
        body = yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        return f"{heading}\n# DATA was {data!r}\n{body}"


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for pydantic. YAML would misread a class named `no` or `007`."""

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in ("", "~", "null")
        return None if is_null else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := next((key for key in keys if keys.count(key) > 1), None):
            raise yaml.MarkedYAMLError(problem=f"{repeated!r} is set twice")
        return super().construct_mapping(node, deep)


def load_config(source: str = "default", overrides: Sequence[str] = ()) -> Config:
    """`source` is a preset's name or a file. Each override is `KEY=VALUE`."""
    layers = layers_of({"extends": source}, Path())
    return config_from(merged([*layers, *map(parse_override, overrides)]))


def layers_of(tree: Tree, folder: Path) -> list[Tree]:
    """`tree`, after the preset or file that it `extends`, and whatever that one extends."""
    layers = [dict(tree)]
    while source := layers[0].pop("extends", None):
        if len(layers) > MOST_LAYERS or not isinstance(source, str):
            raise InputError("`extends` takes one preset or file, and must not lead in a circle")
        layers.insert(0, read_tree(source if source in PRESETS else str(folder / source)))
        folder = (folder / source).parent
    return layers


def merged(layers: Sequence[Tree]) -> Tree:
    """Later layers win."""
    tree: Tree = {}
    for layer in layers:
        _merge(tree, copy.deepcopy(layer))
    return tree


def config_from(tree: Tree) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from error


def parse_override(override: str) -> Tree:
    key, equals, value = override.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"--set takes KEY=VALUE, such as split.seed=1, not {override!r}")
    # A regular expression may start with a bracket, or hold a colon, and is no YAML.
    is_text = key.strip() == "data.group_pattern" and value not in ("", "null")
    return {key.strip(): value if is_text else _parse(value, f"--set {key}")}


def read_tree(source: str, presets: Mapping[str, Path] = PRESETS) -> Tree:
    try:
        tree = _parse(presets.get(source, Path(source)).read_bytes(), source) or {}
    except OSError as error:
        raise InputError(
            f"{source}: {error.strerror}. Give a YAML file, or a preset: {', '.join(presets)}"
        ) from error
    if not isinstance(tree, dict):
        raise InputError(f"{source} must hold `key: value` settings")
    return tree


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{origin} is not valid YAML: {problem}") from error


def _merge(tree: Tree, changes: Tree) -> None:
    """Keys may be dotted, in a file as after --set."""
    for dotted, value in changes.items():
        section, *rest = str(dotted).split(".", 1)
        if not _is_section(section):
            tree[dotted] = value
        elif rest or isinstance(value, dict):
            for key, setting in ({rest[0]: value} if rest else value).items():
                _set(tree.setdefault(section, {}), str(key), setting)
        elif value is not None:
            raise InputError(f"{section} is a section. Its keys: {', '.join(_keys(section))}")


def _set(section: Tree, key: str, value: object) -> None:
    name, dot, entry = key.partition(".")
    if dot:  # One entry of a mapping, such as gate.min_recall.malignant.
        entries = section.get(name)
        if name == "weights" and isinstance(entries, str):
            entries = {EVERY_MEMBER: entries}
        value = (entries if isinstance(entries, dict) else {}) | {entry: value}
    section[name] = value


def _is_section(name: str) -> bool:
    return isinstance(getattr(Config(), name, None), BaseModel)


def _keys(name: str) -> list[str]:
    if not _is_section(name):
        return [name]
    return [f"{name}.{key}" for key, _ in getattr(Config(), name)]


def _explain(error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        known = [each for name in Config.model_fields for each in _keys(name)]
        same_ending = [each for each in known if each.endswith(f".{key.rpartition('.')[2]}")]
        near = same_ending or difflib.get_close_matches(key, [*known, *Config.model_fields], n=1)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"The settings: {', '.join(known)}"
        return f"{key} is not a setting. {hint}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "value_error" and (not key or _is_section(key)):  # Between settings.
        return message
    return f"{key}: {message} (got {error['input']!r})"
