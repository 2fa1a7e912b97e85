"""`model.train`, with a feed in place of StarDist's generator."""

import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.adapters import keras_pair
from starfeed._api.augmenter import Workers
from starfeed._api.feed import Feed
from starfeed._augment.apply import Augmenter
from starfeed._base.arguments import check_int
from starfeed._base.errors import ConfigError, log
from starfeed._data.preparation import Preparation
from starfeed.stardist._checks import advise, check_fit, check_model, report_overrides
from starfeed.stardist._config import recipe_of
from starfeed.stardist._fine_tuning import keep_earlier_weights, reset_thresholds
from starfeed.stardist._model_metadata import load_record, save_record
from starfeed.stardist._recipe import recipe

# So that a model that trains again gets new batches.
_batches_seen: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def validation_data(feed: Feed) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
    """Fetches the validation split for `model.optimize_thresholds`.

    Args:
        feed: The feed.

    Returns:
        The images and masks. Ignored pixels become background, with a warning.

    Raises:
        Error: As `Feed.images` does.
    """
    images, masks = feed.images("validation")
    if ignored := sum(int(np.count_nonzero(mask < 0)) for mask in masks):
        share = 100 * ignored / sum(mask.size for mask in masks)
        warnings.warn(
            f"{share:.3g} % of the validation pixels are ignored, and become background here. An "
            "object that the model finds there counts as false, so scores come out too low and "
            "optimize_thresholds is misled: use starfeed.stardist.optimize_thresholds(model, feed) "
            "and evaluate, which leave such objects out.",
            stacklevel=2,
        )
    return images, [np.maximum(mask, 0) for mask in masks]


def _validation_patches(feed: Feed, keys: dict[str, Any]) -> Any:
    with feed.stream(split="validation", **keys) as stream:
        count = stream.recipe["validation_patches"]
        arrays: list[NDArray[Any]] = []
        for batch in stream:
            image, targets = keras_pair(batch)
            parts = (image, *targets)
            arrays = arrays or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
            for array, part in zip(arrays, parts, strict=True):
                array[batch.index * keys["batch_size"] :][: len(part)] = part
    return (arrays[0],), tuple(arrays[1:])


def fit(
    model: Any,
    feed: Feed,
    preparation: Preparation | None,
    *,
    epochs: int | None,
    steps_per_epoch: int | None,
    initial_epoch: int,
    seed: int | None,
    augment: Sequence[Any] | None,
    augmenter: Augmenter | None,
    workers: Workers,
    callbacks: Sequence[Any],
    has_config: bool = True,
) -> Any:
    from starfeed.stardist._callbacks import BatchFeeder, add_image_logging

    check_fit(model, feed)
    if not isinstance(callbacks, Sequence):
        raise ConfigError(f"callbacks is a {type(callbacks).__name__}: pass a list of Keras's.")
    config = model.config
    epochs = check_int("epochs", config.train_epochs if epochs is None else epochs, 1)
    steps = config.train_steps_per_epoch if steps_per_epoch is None else steps_per_epoch
    steps = check_int("steps_per_epoch", steps, 1)
    done = check_int("initial_epoch", initial_epoch, 0, epochs - 1)
    given: dict[str, Any] = {"seed": seed, "augment": augment}
    keys = recipe(model) | {key: value for key, value in given.items() if value is not None}
    own_recipe = recipe_of(feed) if has_config or feed._own_keys else {}
    if "targets" in own_recipe:
        keys["targets"] = ["stardist"]
    validation = _validation_patches(feed, keys)
    start = _batches_seen.get(model, 0) if seed is None and done == 0 else done * steps
    with feed.stream(
        start, (epochs - done) * steps, augmenter=augmenter, workers=workers, **keys
    ) as stream:
        advise(model, feed)
        report_overrides(own_recipe, stream.recipe, feed._own_keys, has_config)
        if done and (record := load_record(model)) and record["fingerprint"] != stream.fingerprint:
            log.warning(
                "the fingerprint has changed since epoch %d: the data, recipe, device or version "
                "differs, so the batches are not those that would have followed",
                done,
            )
        if seed is not None:
            np.random.seed(seed % 2**32)  # For the augmenter, as in `model.train`.
        if not model._model_prepared:
            model.prepare_for_training()
        add_image_logging(model, validation)
        if not done and model not in _batches_seen:
            keep_earlier_weights(model)

        # Until weights are saved, the old record and thresholds are the ones that fit the folder's.
        def after_epoch() -> None:
            save_record(model, preparation, stream.fingerprint)
            reset_thresholds(model)

        feeder = BatchFeeder(stream, after_epoch)
        try:
            with feeder.input_for(model.keras_model) as batches:
                history = model.keras_model.fit(
                    batches,
                    validation_data=validation,
                    validation_batch_size=config.train_batch_size,
                    epochs=epochs,
                    steps_per_epoch=steps,
                    initial_epoch=done,
                    shuffle=False,
                    callbacks=[feeder, *model.callbacks, *callbacks],
                    verbose=1,
                )
        except Exception:
            if feeder.failure is None:
                raise
        finally:
            _batches_seen[model] = stream.state()["index"]
        if feeder.failure is not None:
            raise feeder.failure
    model._training_finished()
    return history


def train(
    model: Any,
    feed: Feed,
    *,
    epochs: int | None = None,
    steps_per_epoch: int | None = None,
    initial_epoch: int = 0,
    seed: int | None = None,
    augment: Sequence[Any] | None = None,
    augmenter: Augmenter | None = None,
    workers: Workers = 1,
    callbacks: Sequence[Any] = (),
) -> Any:
    """Trains a `StarDist2D` or `StarDist3D` as `model.train` does.

    Weights that the model's folder has already are first copied to `previous/` in it, and
    thresholds that were tuned to them are reset.

    Args:
        model: Its config wins over the daemon's recipe, and what it overrides is reported.
        feed: The feed.
        epochs, steps_per_epoch: By default, the model's config's.
        initial_epoch: Go on with the batch that follows so many epochs.
        seed, augment: These replace the recipe's. `augment` is a list of steps, or a preset.
        augmenter: StarDist's `(x, y) -> (x, y)`, which runs after the recipe's steps.
        workers: For the augmenter, as for `Feed.stream`.
        callbacks: Keras's, which run after the model's own.

    Returns:
        Keras's `History`.

    Raises:
        Error: As `Feed.stream` does, and a ConfigError if the model does not fit the data.
    """
    check_model(model)
    if not isinstance(feed, Feed):
        raise ConfigError(
            f"feed is a {type(feed).__name__}: pass starfeed.local(config), or use train_arrays."
        )
    return fit(
        model,
        feed,
        feed.preparation,
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        initial_epoch=initial_epoch,
        seed=seed,
        augment=augment,
        augmenter=augmenter,
        workers=workers,
        callbacks=callbacks,
    )
