"""Tells recipes apart, by the settings in which they differ from others."""

from collections.abc import Container
from typing import Any

from pydantic_core import to_json

from histoline.settings.members import UNCUT
from histoline.settings.recipe import Recipe

type Dump = dict[str, dict[str, Any]]  # As in JSON, by section.

# Stored ids are of what differs from this, which was the first release's default.
FIRST_ENSEMBLE = {"members": ["efficientnet_b0", "efficientnet_b1", "efficientnet_b2"], **UNCUT}


def differences(values: Dump, usual: Dump, ignored: Container[str] = ()) -> Dump:
    """Among the settings that `usual` has. `ignored` has dotted keys."""
    found = {
        section: {
            key: value
            for key, value in values.get(section, {}).items()
            if value != defaults.get(key, value) and f"{section}.{key}" not in ignored
        }
        for section, defaults in usual.items()
    }
    return {section: changed for section, changed in found.items() if changed}


def identity_of(recipe: Recipe, ignored: Container[str]) -> str:
    """The text that ids are made from. It outlasts new settings, and a new default ensemble."""
    first = Recipe().model_dump(mode="json")
    first["model"] |= FIRST_ENSEMBLE
    return to_json(differences(recipe.model_dump(mode="json"), first, ignored)).decode()
