"""Runs a network on one tile, and decodes its output."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed import decode
from starfeed._base.allocation import usable_cpus
from starfeed._inference.outputs import GRID, Layout
from starfeed._inference.pieces import Piece, piece_of, pixels_by_label

# The network halves an image's sides so often that they must be multiples of this.
MULTIPLE = {2: 16, 3: 8}
_FEWEST_PIXELS = 5


@dataclass(frozen=True)
class Network:
    run: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    """From a batch to its output, both with the channels first."""
    layout: Layout
    channels: int
    rays: Any = None

    def output(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        """A grey image serves as any number of channels."""
        *shape, _ = image.shape
        padding = [(0, -side % MULTIPLE[len(shape)]) for side in shape]
        padded = np.moveaxis(np.pad(image, [*padding, (0, 0)], "edge"), -1, 0)
        batch = np.broadcast_to(padded, (1, self.channels, *padded.shape[1:]))
        output: NDArray[np.float32] = self.run(np.array(batch, order="C"))[0]
        return output[(slice(None), *(slice(-(-side // GRID)) for side in shape))]

    def pieces(
        self,
        output: NDArray[np.float32],
        shape: tuple[int, ...],
        decoder: str,
        least: float,
        nms: float = 0.3,
    ) -> list[Piece]:
        """Under either decoder, an object's score is the highest `prob` within it."""
        arrays = self.layout.arrays(output, decoder)
        prob, by_class = arrays["prob"][..., 0], arrays.get("prob_class")
        if decoder == "stardist":
            keys = {"prob_thresh": least, "nms_thresh": nms, "rays": self.rays}
            found = decode.stardist(prob, arrays["dist"], GRID, shape=shape, border=0, **keys)
        else:
            box = tuple(map(slice, shape))
            found = decode.cellpose(arrays["flows"][box], arrays["foreground"][box], min_size=0)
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
