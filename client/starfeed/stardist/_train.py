"""`model.train`, with a feed in place of StarDist's generator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.adapters import keras_pair
from starfeed._api.augmenter import Workers
from starfeed._api.feed import Feed
from starfeed._api.stream import Stream
from starfeed._augment.apply import Augmenter
from starfeed._base.errors import ConfigError, DataError
from starfeed._base.files import replace_files
from starfeed._runs.record import Run, add_epoch
from starfeed.stardist._checkpoint import save_checkpoint, set_checkpoint_aside
from starfeed.stardist._checks import (
    advise,
    check_fit,
    check_is_model,
    check_model,
    report_overrides,
)
from starfeed.stardist._config import recipe_of
from starfeed.stardist._folder import FolderWriter, claimed, keep_earlier_model
from starfeed.stardist._recipe import recipe
from starfeed.stardist._records import add_training, set_record
from starfeed.stardist._run import Plan, batches_seen, keras_history, plan_run, start_record
from starfeed.stardist._weights import (
    StoredWeights,
    config_text,
    folder_of,
    has_saved_weights,
    newest_weights,
)


def validation_data(feed: Feed) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
    """Returns a `feed`'s validation images and masks, for `model.optimize_thresholds`.

    Raises:
        Error: As `Feed.images` does, and a DataError if a mask has ignored pixels, which StarDist
            would take for background.
    """
    images, masks = feed.images("validation")
    if ignored := sum(int(np.count_nonzero(mask < 0)) for mask in masks):
        share = 100 * ignored / sum(mask.size for mask in masks)
        raise DataError(
            f"{share:.3g} % of the validation pixels are not labelled, and StarDist would count "
            "an object there as false: use starfeed.stardist.optimize_thresholds(model, feed) and "
            "evaluate, which leave such objects out, or feed.images() for the arrays."
        )
    return images, masks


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


def _secure_folder(model: Any, plan: Plan, record: Run, stored: StoredWeights | None) -> bool:
    """Copies the folder's model unless this run made it. True if its best weights still count."""
    keeps_weights = record.best_loss is not None
    is_ours = stored is None or stored.config is not None
    if plan.checkpoint:
        plan.checkpoint.restore_network(model.keras_model)
        if stored and not stored.fit(model):
            raise ConfigError(
                f"the weights in {model.logdir} are of another network: make the model as the "
                "first run did, or leave out resume to start again."
            )
    if not (plan.checkpoint and keeps_weights and is_ours):
        keep_earlier_model(model)
    if plan.checkpoint:
        print(f"Starfeed: resuming with {plan.epochs_done} of {plan.epochs} epochs done.")
    else:
        set_checkpoint_aside(model)
    return keeps_weights


def _run_epochs(
    model: Any,
    feed: Feed,
    plan: Plan,
    stream: Stream,
    validation: Any,
    record: Run,
    callbacks: Sequence[Any],
    writer: FolderWriter,
) -> Any:
    from starfeed.stardist._callbacks import BatchFeeder, keras_callbacks, set_best_loss

    others = [*model.callbacks, *callbacks]
    seen_file = add_training(model, feed, plan.epochs_done > 0 or has_saved_weights(model))

    # Until weights are saved, the old record and thresholds are the ones that fit the folder's.
    def before_weights(epoch: int, logs: Any) -> None:
        if epoch == plan.epochs_done:
            so_far = replace(record)  # A copy, as other callbacks will add to the logs.
            add_epoch(so_far, epoch + 1, logs)
            writer.begin_with(set_record(model, so_far) | seen_file)

    def after_weights(epoch: int, logs: Any) -> None:
        writer.take_over()  # If the epoch has saved no weights.
        add_epoch(record, epoch + 1, logs)
        replace_files(set_record(model, record))
        notes = {"record": vars(record), "keys": plan.keys}
        if model.basedir is not None:
            save_checkpoint(model, others, notes | {"has_stopped": model.keras_model.stop_training})

    def restore(_logs: Any) -> None:
        set_best_loss(model, record.best_loss)
        if plan.checkpoint:
            plan.checkpoint.restore_callbacks(others)

    feeder = BatchFeeder(stream, before_weights)
    last = keras_callbacks.LambdaCallback(on_train_begin=restore, on_epoch_end=after_weights)
    try:
        with feeder.input_for(model.keras_model) as batches:
            history = model.keras_model.fit(
                batches,
                validation_data=validation,
                validation_batch_size=model.config.train_batch_size,
                epochs=plan.epochs,
                steps_per_epoch=plan.steps_per_epoch,
                initial_epoch=plan.epochs_done,
                shuffle=False,
                callbacks=[feeder, *others, last],
                verbose=1,
            )
    except Exception:
        if feeder.failure is None:
            raise
    finally:
        batches_seen[model] = stream.state()["index"]
    if feeder.failure is not None:
        raise feeder.failure
    return history


def fit(
    model: Any,
    feed: Feed,
    plan: Plan,
    augmenter: Augmenter | None,
    workers: Workers,
    callbacks: Sequence[Any],
    has_config: bool = True,
) -> Any:
    """Without a config, the user has prepared the images."""
    from starfeed.stardist._callbacks import add_image_logging, empty_history

    check_fit(model, feed)
    if not isinstance(callbacks, Sequence):
        raise ConfigError(f"callbacks is a {type(callbacks).__name__}: pass a list of Keras's.")
    only_its_arrays = {"targets": ["stardist"], "layers": [], "views": None}
    keys: dict[str, Any] = recipe(model) | plan.keys | only_its_arrays
    feeds_recipe = recipe_of(feed) if has_config or feed.overrides else {}
    validation = _validation_patches(feed, keys)
    steps, done = plan.steps_per_epoch, plan.epochs_done
    start, count = plan.first_batch + done * steps, (plan.epochs - done) * steps
    with feed.stream(start, count, augmenter=augmenter, workers=workers, **keys) as stream:
        advise(model, feed)
        report_overrides(feeds_recipe, stream.recipe, feed.overrides, has_config)
        stored, config = newest_weights(folder_of(model)), config_text(model)
        record = start_record(model, plan, feed, stream, has_config, stored)
        if not model._model_prepared:
            model.prepare_for_training()
        add_image_logging(model, validation)
        keeps_weights = _secure_folder(model, plan, record, stored)
        with FolderWriter(model, config, keeps_weights) as writer:
            if count:
                history = _run_epochs(
                    model, feed, plan, stream, validation, record, callbacks, writer
                )
            else:
                history = empty_history()
            model._training_finished()
    return keras_history(record, history) if plan.checkpoint else history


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
    resume: bool = False,
) -> Any:
    """Trains a `StarDist2D` or `StarDist3D` as `model.train` does.

    A model that the folder holds already is first copied to `previous/` in it, and thresholds that
    were tuned to it are reset.

    Args:
        model: Its config wins over the daemon's recipe, and what it overrides is reported.
        feed: The feed.
        epochs, steps_per_epoch: By default, the model's config's.
        initial_epoch: Go on with the batch that follows so many epochs. On the same data, the
            folder's best weights stay until an epoch is better.
        seed, augment: These replace the recipe's. `augment` is a list of steps, or a preset.
        augmenter: StarDist's `(x, y) -> (x, y)`, which runs after the recipe's steps.
        workers: For the augmenter, as for `Feed.stream`.
        callbacks: Keras's, which run after the model's own.
        resume: Go on after the last finished epoch of the folder's run, with its weights,
            optimiser and batches, or start if there is none. Pass its augmenter and callbacks
            again. The other arguments default to its own.

    Returns:
        Keras's `History`, which also has `patches_per_second` and `wait_share`.

    Raises:
        Error: As `Feed.stream` does, and a ConfigError if the model does not fit the data,
            another run is writing to its folder, or a file cannot be written.
    """
    check_is_model(model)
    with claimed(model):
        check_model(model)
        if not isinstance(feed, Feed):
            raise ConfigError(
                f"feed is a {type(feed).__name__}: pass starfeed.local(config), or use "
                "train_arrays."
            )
        plan = plan_run(
            model, epochs, steps_per_epoch, initial_epoch, seed, augment, augmenter, resume
        )
        return fit(model, feed, plan, augmenter, workers, callbacks)
