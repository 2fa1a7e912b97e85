"""Runs a network on one tile, and decodes its output."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed import decode
from starfeed._base.allocation import usable_cpus
from starfeed._inference.flips import FLIPS, flipped_arrays, flipped_image
from starfeed._inference.outputs import GRID, Arrays, Layout, cropped_arrays
from starfeed._inference.pieces import Piece, piece_of, pixels_by_label

# The network halves an image's sides so often that they must be multiples of this.
MULTIPLE = {2: 16, 3: 8}
_FEWEST_PIXELS = 5
# A flip loses the last row and column, and with them thin objects that the edge cuts.
_MARGIN_OF_FLIPS = 8


def _padded(image: NDArray[np.float32], margin: int = 0) -> NDArray[np.float32]:
    *shape, _ = image.shape
    padding = [(margin, margin + -(side + 2 * margin) % MULTIPLE[len(shape)]) for side in shape]
    return np.pad(image, [*padding, (0, 0)], "symmetric" if margin else "edge")


@dataclass(frozen=True)
class Network:
    run: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    """From a batch to its output, both with the channels first."""
    layout: Layout
    channels: int
    rays: Any = None

    def output(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        """For the padded image. A grey one serves as any number of channels."""
        padded = np.moveaxis(_padded(image), -1, 0)
        batch = np.broadcast_to(padded, (1, self.channels, *padded.shape[1:]))
        output: NDArray[np.float32] = self.run(np.array(batch, order="C"))[0]
        return output

    def arrays(self, image: NDArray[np.float32], decoder: str, with_flips: bool = False) -> Arrays:
        """Those that the decoder needs. The mean over an image's four flips finds more objects."""
        flips, margin = (FLIPS, _MARGIN_OF_FLIPS) if with_flips and image.ndim == 3 else ([()], 0)
        padded = _padded(image, margin)
        mean: Arrays = {}
        for axes in flips:
            found = self.layout.arrays(self.output(flipped_image(padded, axes)), decoder)
            for name, values in flipped_arrays(found, axes).items():
                mean[name] = mean.get(name, 0) + values / len(flips)
        return cropped_arrays(mean, margin, image.shape[:-1])

    def pieces(
        self,
        arrays: Arrays,
        shape: tuple[int, ...],
        decoder: str,
        least: float,
        nms: float = 0.3,
    ) -> list[Piece]:
        """Under either decoder, an object's score is the highest `prob` within it."""
        prob, by_class = arrays["prob"][..., 0], arrays.get("prob_class")
        if decoder == "stardist":
            keys = {"prob_thresh": least, "nms_thresh": nms, "rays": self.rays}
            found = decode.stardist(prob, arrays["dist"], GRID, shape=shape, border=0, **keys)
        else:
            found = decode.cellpose(arrays["flows"], arrays["foreground"], min_size=0)
        pieces = []
        for label, pixels in pixels_by_label(found.labels):
            on_grid = tuple(pixels.T // GRID)
            score = found.scores[label - 1] if decoder == "stardist" else prob[on_grid].max()
            if score > least and len(pixels) >= _FEWEST_PIXELS:
                votes = None if by_class is None else prob[on_grid] @ by_class[on_grid][:, 1:]
                kind = 0 if votes is None else int(votes.argmax()) + 1
                pieces.append(piece_of(pixels, float(score), kind))
        return pieces


def onnx_runner(model: bytes) -> Callable[[NDArray[np.float32]], NDArray[np.float32]]:
    @functools.cache
    def session() -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cpus()
        # The decoders need the cores between two runs, and tiles differ in size.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [each for each in local if each in onnxruntime.get_available_providers()]
        return onnxruntime.InferenceSession(model, options, providers)

    return lambda batch: session().run(None, {"image": batch})[0]
