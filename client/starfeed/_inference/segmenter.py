"""A network with all that it takes to find a frame's objects."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from starfeed._base.errors import ConfigError, DataError
from starfeed._inference.frames import Frame
from starfeed._inference.network import Network, onnx_runner
from starfeed._inference.outputs import DECODERS, Layout
from starfeed._inference.pieces import Piece, Segmentation
from starfeed._inference.shapes import ball_size
from starfeed._inference.sizing import fit_to, size_ratio
from starfeed._inference.tiles import segment
from starfeed._preparation.preparation import Preparation
from starfeed._runs.folder import load_run
from starfeed._runs.record import RECORD_FILE

ONNX_FILE = "model.onnx"
# Of a typical object's size, by decoder. Flows make many specks, and stars few.
LEAST_SIZE = {"stardist": 0.0, "cellpose": 0.06}
# By dimensions. The mean over an image's flips has lower peaks.
LEAST_PROB = {2: 0.5, 3: 0.55}
_DOUBTFUL = 0.3
_PICK_CHANNELS = "set data.channels to those that show the objects, as in [0], or to grey for RGB"


class Result(NamedTuple):
    objects: Segmentation
    diameter: float | None
    """In the frame's pixels: what the objects were taken to be."""
    confidence: float
    """From 0 to 1."""


def check_diameter(diameter: Any) -> None:
    if diameter is not None and not (isinstance(diameter, Real) and 2 <= float(diameter) <= 2048):
        raise ConfigError(f"diameter is {diameter!r:.80}: pass 2 to 2048, in pixels.")


@dataclass(frozen=True)
class Segmenter:
    network: Network
    preparation: Preparation
    thresholds: Mapping[str, float]
    scale: Sequence[float] | None
    """From a prepared image's pixels to the network's. The base model finds it for each image."""
    diameter: float = 0
    """Of the training objects, in a prepared image's pixels."""
    digest: str = ""

    def check_channels(self, count: int, name: str, remedy: str = _PICK_CHANNELS) -> None:
        wanted = self.network.channels
        if count != wanted and not (self.scale is None and count == 1):
            takes = f"1 or {wanted}" if self.scale is None and wanted > 1 else wanted
            raise DataError(
                f"{name} has {count} channel(s), but the model takes {takes}: {remedy}."
            )

    def find(
        self,
        frame: Frame,
        prepared_by: Sequence[float] | float = 1,
        diameter: float | None = None,
        tile: int | None = None,
        thresholds: Mapping[str, float] | None = None,
    ) -> Result:
        """The factors `prepared_by` bring the frame to the size of the prepared training images."""
        thresholds, count = thresholds or self.thresholds, len(frame.shape)
        if self.scale is None:
            factors, diameter, decoder = fit_to(self.network, frame, diameter)
            min_size = LEAST_SIZE[decoder] * ball_size(diameter or 0, factors)
        else:
            by = np.broadcast_to(prepared_by, count).astype(float)
            if not diameter:
                expected = self.diameter * self.scale[-1]
                ratio = size_ratio(self.network, frame, by * self.scale, expected)
                diameter = ratio * self.diameter / by[-1]
            by *= self.diameter / by[-1] / diameter
            factors, (decoder,) = tuple((by * self.scale).tolist()), self.network.layout.decoders
            min_size = thresholds["min_size"] / by.prod()
        least, nms = thresholds["prob"], thresholds["nms"]

        def in_tile(image: NDArray[np.float32]) -> list[Piece]:
            arrays = self.network.arrays(image, decoder, with_flips=True)
            return self.network.pieces(
                arrays, image.shape[:-1], decoder, min(least, _DOUBTFUL), nms
            )

        kept, doubtful = [], 0
        for each in segment(frame, factors, in_tile, tile):
            if each.size >= min_size and each.score > least:
                kept.append(each)
            else:
                doubtful += each.size >= min_size
        confidence = sum(each.score for each in kept) / max(len(kept) + doubtful, 1)
        has_classes = self.network.layout.n_classes > 0
        return Result(Segmentation(frame.shape, kept, has_classes), diameter, confidence)


def read_onnx(folder: Path, settings: Mapping[str, Any]) -> bytes:
    try:
        model = (folder / ONNX_FILE).read_bytes()
    except OSError as error:
        raise ConfigError(
            f"{folder / ONNX_FILE} cannot be read ({error.strerror}): restore it."
        ) from None
    if hashlib.sha256(model).hexdigest() != settings["sha256"]:
        raise ConfigError(
            f"{folder / ONNX_FILE} is not the one that {RECORD_FILE} describes: restore it, or run "
            "the training's command again."
        )
    return model


def layout_of(preparation: Preparation, settings: Mapping[str, Any]) -> Layout:
    decoders = (settings["decoder"],) if settings["decoder"] else DECODERS
    return Layout(preparation["dimensions"], settings["n_classes"], decoders)


def load_segmenter(folder: Path) -> Segmenter:
    run = load_run(folder)
    if run.network is None or run.preparation is None:
        raise ConfigError(
            f"{folder} holds no model of `starfeed train`: name one that does, or use "
            "starfeed.stardist.predict for a StarDist model."
        )
    try:
        settings, preparation = run.network, run.preparation
        network = Network(
            onnx_runner(read_onnx(folder, settings)),
            layout_of(preparation, settings),
            preparation["n_channels"],
            settings["rays"],
        )
        known = (settings[key] for key in ("thresholds", "scale", "diameter", "sha256"))
        return Segmenter(network, preparation, *known)
    except (KeyError, TypeError) as error:
        raise ConfigError(f"{folder / RECORD_FILE} is damaged ({error!r}): restore it.") from None
