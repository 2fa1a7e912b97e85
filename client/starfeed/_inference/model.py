"""A trained model, as users hold it."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from starfeed._base.arguments import check_int
from starfeed._base.config_json import to_json
from starfeed._base.errors import ConfigError, DataError
from starfeed._export.package import write_package
from starfeed._inference.export import exported
from starfeed._inference.frames import (
    Frame,
    ImageFile,
    Stack,
    frame_of,
    list_images,
    opened,
    reading_arguments,
)
from starfeed._inference.segmenter import Result, Segmenter, check_diameter, load_segmenter
from starfeed._preparation.preparation import (
    SourceChoice,
    channels_last,
    class_names_of,
    normalised,
    source_options,
)
from starfeed._preparation.resampling import PixelSize, factors_for
from starfeed._runs.folder import Folder, path_of
from starfeed.decode import Objects

BASE = Path(__file__).parents[1] / "base_model"
_MOST_UNNAMED_CHANNELS = 4


class Model:
    """From `load_model` or `train`. It runs with ONNX Runtime, and needs no PyTorch."""

    folder: Path | None
    """None for the base model."""
    dimensions: int | None
    """2 or 3. The base model takes both, and has None."""
    class_names: tuple[str, ...]
    """Of the classes 1, 2, ... Where the data had no names, they are those numbers."""

    def __init__(self, folder: Path | None) -> None:
        loaded = map(load_segmenter, [folder] if folder else [BASE / "2d", BASE / "3d"])
        self._segmenters = {each.network.layout.dimensions: each for each in loaded}
        self.folder, self.dimensions = folder, min(self._segmenters) if folder else None
        first = segmenter_of(self)
        self.class_names = class_names_of(first.preparation, first.network.layout.n_classes)

    def __repr__(self) -> str:
        return f"<Model: {self.folder or 'base'}>"

    def predict(
        self,
        image: ArrayLike | os.PathLike[str],
        axes: str | None = None,
        *,
        diameter: float | None = None,
        source: SourceChoice = None,
        pixel_size: PixelSize = None,
        tile: int | None = None,
    ) -> Objects:
        """Prepares one image or volume as the training images were, and finds its objects.

        Args:
            image: An array as it is stored, or the path of a file that the daemon can read.
            axes: The image's, such as "CYX". By default, any channels of an array come last.
            diameter: Of a typical object, in pixels. By default the base model finds it, and a
                trained model takes that of its training images unless the objects are far from it.
            source: Which of the training data's sources the image is like, where those differ.
            pixel_size: In micrometres, as one number or as (Z,) Y, X. By default the file's.
            tile: The side of the tiles, in the network's pixels. Smaller ones take less memory.

        Returns:
            The objects at the image's own size, numbered from the top down.

        Raises:
            Error: A DataError if the image does not fit the model, or has several frames, and a
                ConfigError for another argument.
        """
        more = [] if axes is None else [f"data.axes={to_json('axes', axes)}"]
        job = Prediction(self, diameter, source, pixel_size, tile, more)
        if not isinstance(image, str | os.PathLike):
            return job.find(job.frame_of(np.asarray(image), axes)).objects.objects()
        first, *others = list_images([os.path.expanduser(image)], job.arguments)
        with job.opened(first) as stack:
            if others or len(stack.frames) > 1:
                name = os.fspath(image) if others else first.path
                raise DataError(f"{name} holds several images: use `starfeed predict`.")
            return job.find(stack.frames[0]).objects.objects()

    def export(
        self, path: str | os.PathLike[str], *, test_image: ArrayLike | None = None, **fields: Any
    ) -> Path:
        """Writes a bioimage.io package with the ONNX model, and the training's preprocessing.

        Args:
            path, test_image, **fields: As for `starfeed.stardist.export`, with the same errors.

        Returns:
            The file.
        """
        if self.folder is None:
            raise ConfigError("the base model needs Starfeed to find its scale: train one first.")
        return write_package(exported(self.folder, segmenter_of(self)), path, test_image, fields)


def segmenter_of(model: Model, dimensions: int | None = None) -> Segmenter:
    if dimensions and dimensions not in model._segmenters:
        raise ConfigError(
            f"the model in {model.folder} is {model.dimensions}D, but the images are "
            f"{dimensions}D: use another model."
        )
    return model._segmenters[dimensions or min(model._segmenters)]


class Prediction:
    """A model with the options for some images. `assignments` are KEY=VALUE, for keys of `data`."""

    def __init__(
        self,
        model: Model,
        diameter: float | None = None,
        source: SourceChoice = None,
        pixel_size: PixelSize = None,
        tile: int | None = None,
        assignments: Sequence[str] = (),
        dimensions: int | None = None,
    ) -> None:
        check_diameter(diameter)
        self.model, self._diameter, self._pixel_size = model, diameter, pixel_size
        self._tile = None if tile is None else check_int("tile", tile, 16, 1 << 15)
        self._source, self._dimensions = source, dimensions or model.dimensions
        self._options = source_options(segmenter_of(model, dimensions).preparation, source)
        self.arguments = reading_arguments(self._options, assignments)
        digests = [each.digest for each in model._segmenters.values()]
        thresholds = segmenter_of(model).thresholds
        self.settings = to_json(
            "pixel_size", [digests, thresholds, diameter, pixel_size, dimensions, source]
        )
        """All that decides the result, but for the `arguments` that say how to read a file."""

    @contextlib.contextmanager
    def opened(self, image: ImageFile, scratch: Path | None = None) -> Iterator[Stack]:
        with opened(image.files, self.arguments, self._options, self._dimensions, scratch) as stack:
            frame = stack.frames[0]
            segmenter_of(self.model, len(frame.shape)).check_channels(frame.channels, image.path)
            yield stack

    def frame_of(self, image: Any, axes: str | None) -> Frame:
        has_channels = image.ndim == 3 and image.shape[-1] <= _MOST_UNNAMED_CHANNELS
        is_volume = "Z" in axes.upper() if axes else image.ndim - has_channels > 2
        segmenter = segmenter_of(self.model, self._dimensions or 2 + is_volume)
        preparation = segmenter.preparation
        if self.model.folder is None:
            pixels = channels_last(preparation, image, axes, None)
            is_opaque = (
                image.dtype.kind == "u" and (pixels[..., -1] == np.iinfo(image.dtype).max).all()
            )
            count = pixels.shape[-1] - bool(is_opaque and pixels.shape[-1] in (2, 4))
            segmenter.check_channels(count, "the array", "pass only those that show the objects")
            preparation = {**preparation, "n_channels": count}
        return frame_of(normalised(preparation, image, axes, self._source))

    def find(self, frame: Frame) -> Result:
        count = len(frame.shape)
        size = frame.pixel_size if self._pixel_size is None else self._pixel_size
        prepared_by: Sequence[float] | float = 1
        if self.model.folder:
            goes_by_size = self._pixel_size is not None or self._options.get("pixel_size")
            prepared_by = factors_for(self._options, size if goes_by_size else None)
        elif size is not None:
            if np.shape(size) not in ((), (count,)) or not np.all(np.greater(size, 0)):
                raise ConfigError(f"pixel_size is {size!r:.80}: pass 1 or {count} numbers above 0.")
            frame = frame._replace(pixel_size=tuple(np.broadcast_to(size, count).tolist()))
        return segmenter_of(self.model, count).find(frame, prepared_by, self._diameter, self._tile)


def load_model(folder: Folder = "base") -> Model:
    """Returns the model that `train` has left in a `folder`, or for "base" the one in this package.

    Raises:
        ConfigError: The folder holds no such model, or it is damaged.
    """
    return Model(None if folder == "base" else path_of(folder))
