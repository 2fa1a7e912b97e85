"""Python values as the text that the daemon reads. The daemon alone knows the schema."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from starfeed._base.errors import ConfigError


def _plain(value: Any) -> Any:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars.
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not a number, text, list or dict")


def to_json(key: str, value: Any) -> str:
    try:
        # YAML reads JSON, except for its escapes of characters beyond 16 bits.
        return json.dumps(value, default=_plain, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{key} cannot be sent to the daemon: {error}.") from None


def recipe_json(recipe: Mapping[str, Any]) -> str:
    entries = (f"{json.dumps(key)}: {to_json(key, value)}" for key, value in recipe.items())
    return "{" + ", ".join(entries) + "}"


def assignments(settings: Mapping[str, Any], flag: str = "--set") -> list[str]:
    """The keys of `data` are set one by one, which keeps its others."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key == "data" and isinstance(value, Mapping):
            flat.update({f"data.{name}": inner for name, inner in value.items()})
        else:
            flat[key] = value
    return [f"{flag}={key}={to_json(key, value)}" for key, value in flat.items()]
