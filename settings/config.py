"""A run's settings: a preset or a YAML file, with --set on top."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from pydantic import PrivateAttr, ValidationError
from pydantic_core import ErrorDetails

from histoline.common.errors import InputError
from histoline.settings.effects import is_turned_off, why_idle
from histoline.settings.layers import PRESETS as PRESETS
from histoline.settings.layers import (
    Layer,
    by_key,
    givers,
    layers_for,
    layers_of,
    merged,
    parse_yaml,
    tree_of,
)
from histoline.settings.layers import Tree as Tree
from histoline.settings.layers import parse_override as parse_override
from histoline.settings.sections import Sections, is_section, keys_in
from histoline.settings.stored import stored_text


@dataclass(frozen=True)
class _Origin:
    # Pydantic compares private attributes too.
    given: frozenset[str] = field(default=frozenset(), compare=False)


class Config(Sections):
    _origin: _Origin = PrivateAttr(_Origin())

    @property
    def given(self) -> frozenset[str]:
        """The dotted keys that the user set, and no preset or stored run. Never dumped."""
        return self._origin.given

    @property
    def slice_columns(self) -> list[str]:
        """A column that is gated must be evaluated."""
        gated = (key.partition(".")[0] for key in self.gate.slice_floors)
        return list(dict.fromkeys([*self.evaluation.slices, *gated]))

    def to_yaml(self, data: str) -> str:
        body = yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        return stored_text(data, body, by_key(merged([parse_yaml(body, "config.yaml")])))


def load_config(source: str = "default", overrides: Sequence[str] = ()) -> Config:
    """`source` is a preset's name or a file. Each override is `KEY=VALUE`."""
    return config_for_run(layers_for(source, overrides))


def config_within(keys: Sequence[str], overrides: Sequence[str], command: str) -> Config:
    """For a command that reads only these settings."""
    config = config_of(layers_for("default", overrides))
    # A mapping is given along with its entries, so it counts as read where one of them is.
    idle = (
        given
        for given in sorted(config.given)
        if not any(f"{given}.".startswith(f"{key}.") or key.startswith(f"{given}.") for key in keys)
    )
    if key := next(idle, None):
        raise InputError(f"{key} does nothing in `{command}`, which takes {', '.join(keys)}")
    return config


def stored_config(run_dir: Path) -> Config:
    """The settings of a run that has begun. It is too late to refuse any."""
    return config_from(tree_of(layers_of("config.yaml", run_dir)))


def config_for_run(layers: Sequence[Layer]) -> Config:
    """The last layer is --set. A file may hold `kubeflow` settings, as it serves `compile` too."""
    config = effective_config(layers)
    if typed := [key for key in layers[-1].given if key.startswith("kubeflow.")]:
        raise InputError(
            f"{min(typed)} does nothing in a run. Give it to `histoline kubeflow compile`"
        )
    return config


def effective_config(layers: Sequence[Layer]) -> Config:
    """Refuses each setting that the user gave in vain."""
    config = config_of(layers)
    idle = idle_settings(layers, config)
    if refused := [why for key, why in idle.items() if not is_turned_off(key, config)]:
        raise InputError("\n".join(refused))
    return config


def idle_settings(layers: Sequence[Layer], config: Config) -> dict[str, str]:
    """Why each given setting does nothing. One that a later layer turned off was no mistake."""
    return {
        key: why
        for key, number in givers(layers).items()
        if (why := why_idle(key, config))
        and not any(_acts(key, layers[:end]) for end in range(number + 1, len(layers)))
    }


def _acts(key: str, layers: Sequence[Layer]) -> bool:
    try:
        return why_idle(key, config_from(tree_of(layers))) is None
    except InputError:
        return False


def config_of(layers: Sequence[Layer]) -> Config:
    config = config_from(tree_of(layers))
    config._origin = _Origin(frozenset(givers(layers)))  # noqa: SLF001
    return config


def config_from(tree: Tree) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from error


def _explain(error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        known = keys_in(*Config.model_fields)
        same_ending = [each for each in known if each.endswith(f".{key.rpartition('.')[2]}")]
        near = same_ending or difflib.get_close_matches(key, [*known, *Config.model_fields], n=1)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"The settings: {', '.join(known)}"
        return f"{key} is not a setting. {hint}"
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "value_error" and (not key or is_section(key)):  # Between settings.
        return message
    return f"{key}: {message} (got {error['input']!r})"
