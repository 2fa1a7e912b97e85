"""A recipe as a StarDist config."""

from typing import Any

from starfeed._api.feed import Feed
from starfeed._base.errors import ConfigError


def recipe_of(feed: Feed) -> dict[str, Any]:
    with feed.stream(count=0, transport="grpc", prefetch=1) as stream:
        return stream.recipe


def config(feed: Feed, **options: Any) -> Any:
    """Makes a model's config from a feed's channels and recipe.

    Args:
        feed: The feed.
        **options: StarDist's own, which win.

    Returns:
        A `Config2D` or `Config3D`.

    Raises:
        ConfigError: The recipe lists its rays, and `options` has no `rays`.
    """
    from stardist import Rays_GoldenSpiral
    from stardist.models import Config2D, Config3D

    if not isinstance(feed, Feed):
        raise ConfigError(f"feed is a {type(feed).__name__}: pass starfeed.local(config).")
    recipe = recipe_of(feed)
    keys = {
        "n_channel_in": feed.n_channels,
        "grid": tuple(recipe["grid"]),
        "n_classes": recipe.get("n_classes"),
        "train_patch_size": tuple(recipe["patch_size"]),
        "train_batch_size": recipe["batch_size"],
        "train_foreground_only": recipe["foreground_prob"],
        "train_n_val_patches": recipe.get("validation_patches"),
    }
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
