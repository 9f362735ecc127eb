"""Reads a sweep file, and lists its runs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from histoline.components.data.storage import absolute
from histoline.imaging.errors import InputError
from histoline.pipeline.config import (
    Config,
    Layer,
    Tree,
    config_of,
    layers_of,
    merged,
    read_tree,
    tree_of,
)
from histoline.trainer.settings import Recipe, Settings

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
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] = [0]
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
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
    folds: int | None
    config: Config | InputError  # One impossible combination must not stop the others.


def plan_sweep(source: str, data_root: Path | None, overrides: Sequence[Tree]) -> list[Planned]:
    try:
        sweep = SweepFile.model_validate(read_tree(source, SWEEPS))
    except ValidationError as error:
        lines = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        keys = f"The keys: {', '.join(SweepFile.model_fields)}"
        raise InputError.listing(f"{source} is not a sweep file. {keys}", lines) from error
    folder = Path() if source in SWEEPS else Path(source).parent
    planned = _runs(sweep, folder, data_root or folder, overrides)
    runs = list(itertools.islice(planned, MOST_RUNS + 1))
    if len(runs) > MOST_RUNS:
        raise InputError(f"{source} asks for over {MOST_RUNS:,} runs")
    if all(isinstance(run.config, InputError) for run in runs):
        raise InputError(str(runs[0].config))
    return list({(run.row, run.column, run.seed): run for run in runs}.values())


def _runs(
    sweep: SweepFile, folder: Path, data_root: Path, overrides: Sequence[Tree]
) -> Iterator[Planned]:
    """A setting that changes what is tested makes a column: its figures cannot share a ranking."""
    of_rows = {k: v for k, v in sweep.grid.items() if k.partition(".")[0] in Recipe.model_fields}
    of_columns = {key: values for key, values in sweep.grid.items() if key not in of_rows}
    recipes = {name: _recipe(model, folder) for name, model in sweep.models.items()}
    for (set_name, data), across in itertools.product(sweep.data.items(), _points(of_columns)):
        path, own = _located(data.path, data_root), data.model_extra or {}
        for (name, recipe), down in itertools.product(recipes.items(), _points(of_rows)):
            layers = [recipe, sweep.set, own, *overrides, across, down]
            _require_no_seeds(layers[1:])
            row = _label(name if len(recipes) > 1 or not down else "", down)
            for suffix, change in _ablations(layers, sweep.ablate):
                for seed in sweep.seeds:
                    seeds = {"split.seed": seed, "training.seed": seed}
                    config = _config([*layers, change, seeds], data_root)
                    column = _label(set_name, across)
                    yield Planned(
                        row + suffix, column, data.weight, seed, path, sweep.folds, config
                    )


def _require_no_seeds(layers: list[Tree]) -> None:
    tree = merged(layers)
    for section in "split", "training":
        if "seed" in tree.get(section, {}):
            raise InputError(
                f"A sweep sets {section}.seed itself. Use `seeds: [7, 8]` in its file."
            )


def _recipe(model: str | Tree | None, folder: Path) -> Tree:
    """A model's file may hold a split too, which is the sweep's to set."""
    own = dict(model) if isinstance(model, dict) else {"extends": model}
    tree = tree_of([*layers_of(own.pop("extends", None), folder), Layer.typed(own)])
    unknown = {key: value for key, value in tree.items() if key not in Config.model_fields}
    return unknown | {key: value for key, value in tree.items() if key in Recipe.model_fields}


def _points(grid: dict[str, list[Any]]) -> Iterator[Tree]:
    points = itertools.islice(itertools.product(*grid.values()), MOST_RUNS + 1)
    return (dict(zip(grid, values, strict=True)) for values in points)


def _ablations(layers: list[Tree], ablate: bool) -> Iterator[tuple[str, Tree]]:
    yield "", {}
    config = _config(layers, Path()) if ablate else None
    if isinstance(config, Config) and len(members := config.model.members) > 1:
        for out in members:
            yield f", without {out}", {"model.members": [m for m in members if m != out]}


def _config(layers: list[Tree], data_root: Path) -> Config | InputError:
    try:
        tree = merged(layers)
        if isinstance(test := tree.get("data", {}).get("test"), str):
            tree["data"]["test"] = _located(test, data_root)
        return config_of([Layer([tree], Layer.typed(*layers[1:-1]).given)])
    except InputError as error:
        return error


def _located(path: str, root: Path) -> str:
    return path if "://" in path else absolute(str(root / Path(path).expanduser()))


def _label(name: str, point: Tree) -> str:
    values = {k: "+".join(map(str, v)) if isinstance(v, list) else v for k, v in point.items()}
    return ", ".join(filter(None, [name, *(f"{key}={value}" for key, value in values.items())]))
