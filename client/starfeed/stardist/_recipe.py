"""A StarDist config as a recipe."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from starfeed._base.errors import ConfigError


def _settings_of(source: Any) -> Mapping[str, Any]:
    if isinstance(source, str | os.PathLike):
        file = Path(os.path.expanduser(source))
        file = file / "config.json" if file.is_dir() else file
        try:
            return dict(json.loads(file.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise ConfigError(
                f"{file} cannot be read ({error}): name a model's folder or its config.json."
            ) from None
    config = getattr(source, "config", source)
    return config if isinstance(config, Mapping) else getattr(config, "__dict__", {})


def _vertices(description: Mapping[str, Any]) -> Any:
    """StarDist's `rays_from_json` would run the file's text as code."""
    from stardist.rays3d import Rays_Base

    kinds = [Rays_Base]
    for kind in kinds:
        if kind.__name__ == description["name"]:
            return kind(**description["kwargs"]).vertices.tolist()
        kinds.extend(kind.__subclasses__())
    raise ConfigError(
        f"rays_json names {description['name']!r}, which is unknown: import that class."
    )


def recipe(model_or_config_or_path: Any, /) -> dict[str, Any]:
    """Finds the recipe's keys that a model decides.

    Args:
        model_or_config_or_path: A StarDist model, its config, its folder or its config.json.

    Returns:
        Keywords for `Feed.stream`. None puts a key back to its default.

    Raises:
        ConfigError: It is none of those, or cannot be read.
    """
    config = _settings_of(model_or_config_or_path)
    try:
        patch = list(map(int, config["train_patch_size"]))
        # The defaults are for files from before StarDist had these keys.
        keys = {
            "patch_size": patch,
            "batch_size": config["train_batch_size"],
            "grid": list(map(int, config.get("grid", [1] * len(patch)))),
            "foreground_prob": config.get("train_foreground_only", 0.9),
            "n_classes": config.get("n_classes"),
            "validation_patches": config.get("train_n_val_patches"),
        }
        if len(patch) == 2:
            keys["n_rays"] = config["n_rays"]
            keys["shape_completion"] = bool(config.get("train_shape_completion", False))
            keys["completion_crop"] = config.get("train_completion_crop", 32)
        else:
            keys["rays"] = _vertices(config["rays_json"])
            anisotropy = config.get("anisotropy")
            keys["anisotropy"] = [1, 1, 1] if anisotropy is None else list(map(float, anisotropy))
        return keys
    except KeyError as key:
        raise ConfigError(
            f"{model_or_config_or_path!r:.200} has no {key}: pass a StarDist model, its config, or "
            "the path of either."
        ) from None
