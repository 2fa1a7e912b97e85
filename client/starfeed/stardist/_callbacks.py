"""The Keras callbacks that training adds. Importing this imports TensorFlow."""

import contextlib
import math
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from csbdeep.utils.tf import Callback, CARETensorBoardImage, keras_import

from starfeed._api.adapters import keras_pair
from starfeed._api.converted import ConvertedBatches
from starfeed._api.stats import Stats
from starfeed._api.stream import Stream
from starfeed._deliver import expansion
from starfeed._deliver.to_tensorflow import ToDevice, find_device

_MUCH_WAITING = 0.1
_SHOWN = 3  # Images, rays and classes.

keras_callbacks = keras_import("callbacks")  # Of the Keras that StarDist uses.


class BatchFeeder(Callback):
    """Hands a stream's batches to Keras, and tells after each epoch how long the steps waited.

    Keras fetches ahead on another thread, so a step waits only for what comes after it began.
    """

    def __init__(self, stream: Stream, after_epoch: Callable[[int, Any], None]) -> None:
        super().__init__()
        self.failure: Exception | None = None  # TensorFlow would hide its type.
        self._stream = stream
        self._after_epoch = after_epoch
        self._fetches: dict[int, tuple[float, float]] = {}
        self._steps_before = 0
        self._begun: dict[int, float] = {}
        self._ended = 0.0
        self._busy_before = 0.0
        self._has_advised = False
        self._unreported: Stats | None = None

    @contextlib.contextmanager
    def input_for(self, network: Any) -> Iterator[Any]:
        """What `fit` takes as `x`.

        Keras passes that through tf.data, on the host. So for a GPU it gets a placeholder, and its
        steps are handed tensors that are on the device already.
        """
        network.make_train_function()
        step = network.train_function
        # Keras 2 and early Keras 3 compile the iterator into the step, and so do strategies.
        takes_tensors = isinstance(step, types.FunctionType) and (
            not tf.distribute.has_strategy()
            and network.distribute_strategy is tf.distribute.get_strategy()
        )
        device = find_device(None)
        if not (takes_tensors and expansion.is_worth_packing(device.device_type)):
            yield self._timed(map(keras_pair, self._stream))
            return
        on_device = ConvertedBatches(self._stream, ToDevice(device), ahead=2, packed=True)
        with contextlib.closing(on_device):
            timed = self._timed(on_device)
            network.train_function = lambda _: step(timed)
            try:
                yield tf.data.Dataset.from_tensors((0, 0)).repeat()
            finally:
                network.train_function = step

    def _timed(self, pairs: Iterator[Any]) -> Iterator[Any]:
        try:
            asked = time.perf_counter()
            for step, (image, targets) in enumerate(pairs):
                self._fetches[step] = asked, time.perf_counter()
                yield (image,), targets
                asked = time.perf_counter()
        except Exception as error:
            self.failure = error
            raise

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begun[self._steps_before + batch] = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._ended = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        stats = self._unreported = self._measure()
        # The callbacks after this one, TensorBoard's too, get the same dict.
        logs |= {"patches_per_second": stats.patches_per_second, "wait_share": stats.wait_share}
        self._after_epoch(epoch, logs)

    # The report comes after the progress bar's last line.
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._report()

    def on_train_end(self, logs: Any = None) -> None:
        self._report()

    def _report(self) -> None:
        if stats := self._unreported:
            print(f"Starfeed: {stats}", flush=True)
            self._advise(stats)
        self._unreported = None

    def _measure(self) -> Stats:
        steps = range(self._steps_before, self._steps_before + self.params["steps"])
        waited = 0.0
        for step in steps:
            asked, received = self._fetches.pop(step, (0, 0))
            waited += max(received - max(asked, self._begun.get(step, received)), 0)
        patches = len(steps) * self._stream.recipe["batch_size"]
        seconds = self._ended - self._begun[steps[0]]
        self._steps_before = steps.stop
        self._begun.clear()
        return Stats(len(steps), patches, seconds, waited)

    def _advise(self, stats: Stats) -> None:
        total = self._stream.augmenter_seconds
        busy, self._busy_before = total - self._busy_before, total
        if stats.wait_share > _MUCH_WAITING and busy > stats.seconds / 2 and not self._has_advised:
            self._has_advised = True
            print(
                'Starfeed: the steps wait for the augmenter: pass workers="auto" or more workers, '
                "or replace it by the much faster built-in steps, as augment=[...].",
                flush=True,
            )


def set_best_loss(model: Any, loss: float | None) -> None:
    """The loss that an epoch must beat to replace the best weights. Keras keeps it between fits."""
    for callback in model.callbacks:
        if isinstance(callback, keras_callbacks.ModelCheckpoint) and callback.monitor == "val_loss":
            callback.best = math.inf if loss is None else loss


def empty_history() -> Any:
    history = keras_callbacks.History()
    history.on_train_begin()
    return history


def add_image_logging(model: Any, validation: Any) -> None:
    """As `model.train` does: a few rays and classes, and in 3D the middle plane."""
    config = model.config
    is_there = any(isinstance(callback, CARETensorBoardImage) for callback in model.callbacks)
    if is_there or not config.train_tensorboard or model.basedir is None:
        return

    def view(array: Any, channels: slice) -> list[Any]:
        planes = [array.shape[1] // 2] * (config.n_dim == 3)
        return [slice(None), *planes, slice(None), slice(None), channels]

    def some(first: int, count: int) -> slice:
        shown = min(_SHOWN, count)
        return slice(first, first + count // shown * shown, count // shown)

    (image,), targets = validation
    channels = [slice(None), some(0, config.n_rays), some(1, config.n_classes or 1)]
    model.callbacks.append(
        CARETensorBoardImage(
            model=model.keras_model,
            data=validation,
            log_dir=str(model.logdir / "logs" / "images"),
            n_images=_SHOWN,
            input_slices=[view(image, slice(None))],
            output_slices=list(map(view, targets, channels)),
        )
    )
