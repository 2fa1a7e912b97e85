"""A recipe as a StarDist config."""

from typing import Any

import numpy as np

from starfeed._api.feed import Feed, check_feed
from starfeed._base.errors import ConfigError

_SAMPLED_PIXELS = 1 << 24
_MOST_SAMPLED_PATCHES = 256
_GREATEST_WEIGHT = 10


def recipe_of(feed: Feed) -> dict[str, Any]:
    with feed.stream(count=0, transport="grpc", prefetch=1) as stream:
        return stream.recipe


def _class_weights(feed: Feed, recipe: dict[str, Any], class_count: int) -> tuple[float, ...]:
    """By the square root, as a share's full inverse would teach a rare class's mistakes too."""
    patches = min(_SAMPLED_PIXELS // int(np.prod(recipe["patch_size"])), _MOST_SAMPLED_PATCHES)
    few_rays: dict[str, Any] = {"rays": None, "n_rays": 4, "targets": None, "dtype": "float32"}
    pixels = np.zeros(class_count)
    with feed.stream(count=patches or 1, batch_size=1, n_classes=class_count, **few_rays) as stream:
        for batch in stream:
            pixels += (batch.arrays["prob_class"].reshape(-1, class_count + 1)[:, 1:] > 0).sum(0)
    weights = np.sqrt(pixels.max(initial=1) / np.maximum(pixels, 1)).clip(1, _GREATEST_WEIGHT)
    return (1.0, *weights.round(2).tolist())


def config(feed: Feed, **options: Any) -> Any:
    """Makes a model's config from a feed's channels and recipe.

    With several classes, `train_class_weights` favours those that the patches have few pixels of.

    Args:
        feed: The feed.
        **options: StarDist's own, which win.

    Returns:
        A `Config2D` or `Config3D`.

    Raises:
        ConfigError: The recipe lists its rays, and `options` has no `rays`; or
            `train_patch_size` is not of the data's dimensions.
    """
    from stardist import Rays_GoldenSpiral
    from stardist.models import Config2D, Config3D

    recipe = recipe_of(check_feed(feed))
    keys = {
        "n_channel_in": feed.n_channels,
        "grid": tuple(recipe["grid"]),
        "n_classes": recipe.get("n_classes"),
        "train_patch_size": tuple(recipe["patch_size"]),
        "train_batch_size": recipe["batch_size"],
        "train_foreground_only": recipe["foreground_prob"],
        "train_n_val_patches": recipe.get("validation_patches"),
    }
    if len(patch := options.get("train_patch_size", recipe["patch_size"])) != feed.dimensions:
        raise ConfigError(
            f"train_patch_size is {patch}, but the data is {feed.dimensions}D: pass "
            f"{feed.dimensions} numbers, or leave it out."
        )
    count = options.get("n_classes", keys["n_classes"])
    if recipe.get("n_classes", 0) > 1 and count and "train_class_weights" not in options:
        keys["train_class_weights"] = _class_weights(feed, recipe, count)
    if feed.dimensions == 2:
        keys["n_rays"] = recipe["n_rays"]
        keys["train_shape_completion"] = recipe["shape_completion"]
        keys["train_completion_crop"] = recipe["completion_crop"]
        return Config2D(**keys | options)
    keys = keys | {"anisotropy": tuple(recipe["anisotropy"])} | options
    if "rays" not in keys:
        if "rays" in recipe:
            raise ConfigError(
                "the recipe lists its rays, but StarDist needs their class: pass rays."
            )
        keys["rays"] = Rays_GoldenSpiral(keys.pop("n_rays", recipe["n_rays"]), keys["anisotropy"])
    return Config3D(**keys)
