"""Finds a sweep's settings that do nothing. One that acts in some of its runs is no mistake."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from histoline.common.errors import InputError
from histoline.datasets.slides.effects import TILE_KEYS, idle_for_slides
from histoline.datasets.sources import survey_images
from histoline.settings.config import Config, idle_settings
from histoline.settings.data import DataSettings, Task
from histoline.settings.effects import is_turned_off
from histoline.settings.layers import Layer, Tree, by_key, givers, merged
from histoline.settings.sections import keys_in

SEEDED = "split", "training"
FOR_RUN = "which exports and pushes nothing. Give it to `histoline run`"
# What a sweep never reads, and what to do instead.
UNREAD = {
    **dict.fromkeys([*keys_in("gate", "decision", "tracking"), "model.fast_agreement"], FOR_RUN),
    **dict.fromkeys(keys_in("beam"), "which does not use Beam. Give it to `histoline run`"),
    **dict.fromkeys(keys_in("dask"), "which is local. Give it to `histoline run`"),
    **dict.fromkeys(keys_in("kubeflow"), "which is local. Give it to `kubeflow compile`"),
    "gate.slice_floors": "which has no gate. For each slice's figures, set evaluation.slices",
}


@dataclass(frozen=True)
class Draft:
    """One recipe on one data set, before it has a seed and its row has a name."""

    model: str
    point: Tree  # Its values of the grid's settings that make rows.
    ablation: str
    column: str
    weight: float
    data: str
    layers: list[Layer]  # The last two are the grid's and the ablation's.
    config: Config | InputError

    @functools.cached_property
    def idle(self) -> dict[str, str]:
        if not isinstance(self.config, Config):
            return {}
        idle = idle_settings(self.layers, self.config)
        if given := TILE_KEYS & givers(self.layers).keys():
            unused = _idle_for_data(self.data, self.config.data.model_dump_json(), self.config.task)
            idle |= {key: f"{key} does nothing {unused[key]}" for key in given & unused.keys()}
        return idle


@functools.lru_cache(16)
def _idle_for_data(data: str, source: str, task: Task | None) -> dict[str, str]:
    settings = DataSettings.model_validate_json(source)
    try:
        survey = survey_images(data, settings, task)
    except InputError:
        return {}  # Each of its runs reports that.
    unread = {"data.microns_per_pixel": f"without slides in a sweep, {FOR_RUN}"}
    return idle_for_slides(survey, settings) | ({} if survey.microns_per_pixel else unread)


def require_sweepable(*layers: Layer) -> None:
    given = {key for layer in layers for key in layer.given}
    if seeds := given & {f"{section}.seed" for section in SEEDED}:
        raise InputError(f"A sweep sets {min(seeds)} itself. Use `seeds: [7, 8]` in its file.")
    if unread := sorted(given & UNREAD.keys()):
        lines = (f"{key} does nothing in a sweep, {UNREAD[key]}" for key in unread)
        raise InputError("\n".join(lines))


def require_effects(drafts: Sequence[Draft]) -> None:
    """A setting must act in at least one of the runs that it is given to."""
    acting, refused = set(), {}
    for draft in drafts:
        for key, number in givers(draft.layers).items():
            is_grid = number == len(draft.layers) - 2
            place = key, None if is_grid else draft.layers[number]
            if key not in draft.idle:
                acting.add(place)
            elif isinstance(draft.config, Config) and not is_turned_off(key, draft.config):
                refused[place] = draft.idle[key]
    if lines := dict.fromkeys(why for place, why in refused.items() if place not in acting):
        raise InputError.listing("In every run of the sweep that has it,", list(lines))


def acting_points(drafts: Sequence[Draft]) -> list[Tree]:
    """Each one's point, less the settings that make no difference to it. Equal rows so merge."""

    def line(draft: Draft, key: str) -> tuple[str, str, str]:
        return draft.model, key, repr(draft.point | {key: None})

    def acts(draft: Draft, key: str) -> bool:
        return draft.idle.keys().isdisjoint(by_key(merged([{key: draft.point[key]}])))

    acting = {line(draft, key) for draft in drafts for key in draft.point if acts(draft, key)}
    return [{k: v for k, v in d.point.items() if line(d, k) in acting} for d in drafts]
