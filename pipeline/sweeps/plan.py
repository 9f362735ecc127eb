"""Reads a sweep file, and lists its runs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from histoline.common.errors import InputError
from histoline.common.locations import absolute, is_url
from histoline.datasets.ingestion import MOST_FOLDS
from histoline.pipeline.sweeps.vetting import (
    SEEDED,
    Draft,
    acting_points,
    require_effects,
    require_sweepable,
)
from histoline.settings.base import Settings
from histoline.settings.config import Config, config_of
from histoline.settings.layers import Layer, Tree, layers_of, read_tree, tree_of
from histoline.settings.recipe import Recipe

SWEEPS = {path.stem: path for path in sorted(Path(__file__).with_name("files").glob("*.yaml"))}
MOST_RUNS = 20_000


def _by_name(entries: object) -> object:
    """A list of paths or presets names itself."""
    listed = [entries] if isinstance(entries, str) else entries
    if not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
        return entries
    stems = {Path(each).stem: each for each in listed}
    return stems if len(stems) == len(listed) else {each: each for each in listed}


class DataSet(Settings):
    model_config = ConfigDict(extra="allow")  # Settings for this data set alone.

    path: str
    weight: Annotated[float, Field(ge=0)] = 1


class SweepFile(Settings):
    data: Annotated[
        dict[
            str, Annotated[DataSet, BeforeValidator(lambda v: {"path": v} if type(v) is str else v)]
        ],
        BeforeValidator(_by_name),
        Field(min_length=1),
    ]
    models: Annotated[
        dict[str, str | Tree | None], BeforeValidator(_by_name), Field(min_length=1)
    ] = {"default": None}
    set: Tree = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1)] = [0]
    folds: Annotated[int, Field(ge=2, le=MOST_FOLDS)] | None = None
    folds_by: Annotated[str, Field(min_length=1)] | None = None
    ablate: bool = False

    @field_validator("seeds", mode="before")
    @classmethod
    def _counted(cls, seeds: object) -> object:
        is_count = isinstance(seeds, str) and seeds.isdecimal()
        return list(range(min(int(str(seeds)), MOST_RUNS + 1))) if is_count else seeds


@dataclass(frozen=True)
class Planned:
    row: str
    column: str
    weight: float
    seed: int
    data: str
    folds: int | str | None  # How many, or by which column.
    config: Config | InputError  # One impossible combination must not stop the others.


def plan_sweep(source: str, data_root: Path | None, overrides: Sequence[Tree]) -> list[Planned]:
    try:
        sweep = SweepFile.model_validate(read_tree(source, SWEEPS))
    except ValidationError as error:
        lines = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        keys = f"The keys: {', '.join(SweepFile.model_fields)}"
        raise InputError.listing(f"{source} is not a sweep file. {keys}", lines) from error
    if sweep.folds and sweep.folds_by:
        raise InputError(f"{source} has both folds and folds_by. Keep one")
    folder = Path() if source in SWEEPS else Path(source).parent
    recipes = _recipes(sweep, folder, data_root or folder, Layer.typed(*overrides))
    drafts = list(itertools.islice(recipes, MOST_RUNS // len(sweep.seeds) + 1))
    if len(drafts) * len(sweep.seeds) > MOST_RUNS:
        raise InputError(f"{source} asks for over {MOST_RUNS:,} runs")
    if all(isinstance(draft.config, InputError) for draft in drafts):
        raise InputError(str(drafts[0].config))
    require_effects(drafts)
    runs, folds = {}, sweep.folds or sweep.folds_by
    for draft, point in zip(drafts, acting_points(drafts), strict=True):
        row = _label(draft.model if len(sweep.models) > 1 or not point else "", point)
        row += draft.ablation
        for seed in sweep.seeds:
            config = _seeded(draft.config, seed)
            run = Planned(row, draft.column, draft.weight, seed, draft.data, folds, config)
            runs[row, draft.column, seed] = run
    return list(runs.values())


def _recipes(sweep: SweepFile, folder: Path, data_root: Path, typed: Layer) -> Iterator[Draft]:
    """A setting that changes what is tested makes a column: its figures cannot share a ranking."""
    of_rows = {k: v for k, v in sweep.grid.items() if k.partition(".")[0] in Recipe.model_fields}
    of_columns = {key: values for key, values in sweep.grid.items() if key not in of_rows}
    models = {name: _layers(name, model, folder) for name, model in sweep.models.items()}
    shared, grid = Layer.typed(sweep.set), Layer.typed(next(_points(sweep.grid)))
    owns = {name: Layer.typed(data.model_extra or {}) for name, data in sweep.data.items()}
    require_sweepable(shared, typed, grid, *owns.values())
    if replaced := typed.given & sweep.grid.keys():
        raise InputError(f"--set {min(replaced)} does nothing: the sweep's grid replaces it")
    for (set_name, data), across in itertools.product(sweep.data.items(), _points(of_columns)):
        path, column = _located(data.path, data_root), _label(set_name, across)
        for (name, model), down in itertools.product(models.items(), _points(of_rows)):
            layers = [*model, shared, owns[set_name], typed, Layer.typed(across, down)]
            for suffix, change in _ablations(layers, sweep.ablate):
                whole = [*layers, Layer([change])]
                config = _config(whole, data_root)
                yield Draft(name, down, suffix, column, data.weight, path, whole, config)


def _layers(name: str, model: str | Tree | None, folder: Path) -> list[Layer]:
    """A model's file may hold a split and a seed too, which are the sweep's to set."""
    tree = dict(model) if isinstance(model, dict) else {"extends": model}
    files, own = layers_of(tree.pop("extends", None), folder), Layer.typed(tree)
    require_sweepable(own)
    others = Config.model_fields.keys() - Recipe.model_fields.keys()
    if misplaced := [key for key in own.given if key.partition(".")[0] in others]:
        raise InputError(
            f"{min(misplaced)} does nothing in the model {name}, since it changes what is tested. "
            "Put it under `set`, `grid` or a data set"
        )
    trees = [{k: v for k, v in tree_of([each]).items() if k not in others} for each in files]
    given = [each.given - {"training.seed"} for each in files]
    return [*(Layer([tree], keys) for tree, keys in zip(trees, given, strict=True)), own]


def _seeded(config: Config | InputError, seed: int) -> Config | InputError:
    if isinstance(config, InputError):
        return config
    seeded = {n: getattr(config, n).model_copy(update={"seed": seed}) for n in SEEDED}
    return config.model_copy(update=seeded)


def _points(grid: dict[str, list[Any]]) -> Iterator[Tree]:
    points = itertools.islice(itertools.product(*grid.values()), MOST_RUNS + 1)
    return (dict(zip(grid, values, strict=True)) for values in points)


def _ablations(layers: list[Layer], ablate: bool) -> Iterator[tuple[str, Tree]]:
    yield "", {}
    config = _config(layers, Path()) if ablate else None
    if isinstance(config, Config) and len(members := config.model.members) > 1:
        for out in members:
            yield f", without {out}", {"model": config.model.without(out)}


def _config(layers: list[Layer], data_root: Path) -> Config | InputError:
    try:
        if isinstance(test := tree_of(layers).get("data", {}).get("test"), str):
            given = frozenset({"data.test"})
            layers = [*layers, Layer([{"data.test": _located(test, data_root)}], given)]
        return config_of(layers)
    except InputError as error:
        return error


def _located(path: str, root: Path) -> str:
    return path if is_url(path) else absolute(str(root / Path(path).expanduser()))


def _label(name: str, point: Tree) -> str:
    values = {k: "+".join(map(str, v)) if isinstance(v, list) else v for k, v in point.items()}
    return ", ".join(filter(None, [name, *(f"{key}={value}" for key, value in values.items())]))
