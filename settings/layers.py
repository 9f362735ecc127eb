"""Reads settings from presets, files and --set, and lays one over another."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from histoline.common.errors import InputError
from histoline.settings.members import EVERY_MEMBER, UNCUT
from histoline.settings.recipe import Recipe
from histoline.settings.sections import is_section, keys_in
from histoline.settings.stored import ADDED, users_keys

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
MOST_LAYERS = 20

type Tree = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Layer:
    """Settings from one place: a preset, a file, or all of a command's --set."""

    trees: Sequence[Tree]
    # Those that the user wrote, by dotted key. A mapping's entries are listed beside it.
    given: frozenset[str] = frozenset()
    # What it says instead, where a later layer names the members.
    for_others: Tree = field(default_factory=dict)

    @classmethod
    def typed(cls, *trees: Tree) -> "Layer":
        return cls(trees, frozenset(by_key(merged(trees))))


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


def layers_for(source: str, overrides: Sequence[str]) -> list[Layer]:
    return [*layers_of(source, Path()), Layer.typed(*map(parse_override, overrides))]


def layers_of(source: object, folder: Path) -> list[Layer]:
    """A preset or a file, after the one that it `extends`, and whatever that one extends."""
    layers: list[Layer] = []
    while source:
        if len(layers) >= MOST_LAYERS or not isinstance(source, str):
            raise InputError("`extends` takes one preset or file, and must not lead in a circle")
        name, is_preset = source if source in PRESETS else str(folder / source), source in PRESETS
        content = _read(name, PRESETS)
        tree, folder = _tree_in(content, name), (folder / source).parent
        source = tree.pop("extends", None)
        layers.insert(0, Layer([tree]) if is_preset else _layer_in(content, tree))
    return layers


def _layer_in(content: bytes, tree: Tree) -> Layer:
    """A run's own file lists every setting that there was, and must still repeat that run."""
    values = by_key(merged([tree]))
    is_complete = all(key in values or key in ADDED for key in keys_in(*Recipe.model_fields))
    given = users_keys(content.decode(errors="replace"), values, is_complete=is_complete)
    if not is_complete:
        return Layer([tree], given)
    # A value for each member is about those members.
    own = (key for key in UNCUT if isinstance(values.get(f"model.{key}"), list))
    uncut = {key: UNCUT[key] for key in own if f"model.{key}" not in given}
    return Layer([ADDED, tree], given, {"model": uncut})


def givers(layers: Sequence[Layer]) -> dict[str, int]:
    """Each setting whose value is the user's, with the number of the layer that gave it."""
    last = {key: n for n, layer in enumerate(layers) for key in by_key(tree_of([layer]))}
    kept = by_key(tree_of(layers))
    return {key: n for key, n in last.items() if key in kept and key in layers[n].given}


def tree_of(layers: Sequence[Layer]) -> Tree:
    trees: list[Tree] = []
    for number, layer in enumerate(layers):
        trees += layer.trees
        if layer.for_others and "model.members" in by_key(tree_of(layers[number + 1 :])):
            trees.append(layer.for_others)
    return merged(trees)


def by_key(tree: Tree) -> Tree:
    """A merged tree's settings by dotted key: a mapping, and also each of its entries."""
    values = {name: value for name, value in tree.items() if not is_section(name)}
    for section in filter(is_section, tree):
        for name, value in tree[section].items():
            values[f"{section}.{name}"] = value
            if isinstance(value, dict):
                values |= {f"{section}.{name}.{entry}": each for entry, each in value.items()}
    return values


def merged(layers: Sequence[Tree]) -> Tree:
    """Later layers win."""
    tree: Tree = {}
    for layer in layers:
        _merge(tree, copy.deepcopy(layer))
    return tree


def parse_override(override: str) -> Tree:
    key, equals, value = override.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"--set takes KEY=VALUE, such as split.seed=1, not {override!r}")
    # A regular expression may start with a bracket, or hold a colon, and is no YAML.
    is_text = key.strip() == "data.group_pattern" and value not in ("", "null")
    return {key.strip(): value if is_text else parse_yaml(value, f"--set {key}")}


def read_tree(source: str, presets: Mapping[str, Path]) -> Tree:
    return _tree_in(_read(source, presets), source)


def _read(source: str, presets: Mapping[str, Path]) -> bytes:
    try:
        return presets.get(source, Path(source)).read_bytes()
    except OSError as error:
        raise InputError(
            f"{source}: {error.strerror}. Give a YAML file, or a preset: {', '.join(presets)}"
        ) from error


def _tree_in(content: bytes, source: str) -> Tree:
    tree = parse_yaml(content, source) or {}
    if not isinstance(tree, dict):
        raise InputError(f"{source} must hold `key: value` settings")
    return tree


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{origin} is not valid YAML: {problem}") from error


def _merge(tree: Tree, changes: Tree) -> None:
    """Keys may be dotted, in a file as after --set."""
    for dotted, value in changes.items():
        section, *rest = str(dotted).split(".", 1)
        if not is_section(section):
            tree[dotted] = value
        elif rest or isinstance(value, dict):
            for key, setting in ({rest[0]: value} if rest else value).items():
                _set(tree.setdefault(section, {}), str(key), setting)
        elif value is not None:
            raise InputError(f"{section} is a section. Its keys: {', '.join(keys_in(section))}")


def _set(section: Tree, key: str, value: object) -> None:
    name, dot, entry = key.partition(".")
    if dot:  # One entry of a mapping, such as gate.min_recall.malignant.
        entries = section.get(name)
        if name == "weights" and isinstance(entries, str):
            entries = {EVERY_MEMBER: entries}
        value = (entries if isinstance(entries, dict) else {}) | {entry: value}
    section[name] = value
