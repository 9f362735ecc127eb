"""What every section of the settings is built on."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from histoline.common.errors import InputError

type Share = Annotated[float, Field(ge=0, le=1)]


class CredentialsError(InputError):
    """For a secret in a setting. Pydantic would repeat the value after a ValueError's message."""


def as_list(value: object) -> object:
    """Lists as people type them after --set: `b0,b1`, `b0+b1`, `60/20/20`."""
    return re.split(r"\s*[,+/]\s*", value.strip()) if isinstance(value, str) else value


def snake_case(name: object) -> object:
    return re.sub(r"[\s-]", "_", name.strip().lower()) if isinstance(name, str) else name


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,  # They are the settings' reference in the manual.
    )
