"""What was found in one file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from starfeed._inference.frames import Frame, Stack
from starfeed._inference.segmenter import Result

# The daemon takes no file that starts with this for labels. See server/pairing/guesses.h.
GUESS_MARK = "starfeed-uncorrected-guesses"


class Found(NamedTuple):
    stack: Stack
    results: Sequence[Result]
    """For each frame."""
    class_names: Sequence[str]

    @property
    def is_volume(self) -> bool:
        return len(self.stack.frames[0].shape) == 3

    def frames(self) -> Iterator[tuple[int, int, Frame, Result]]:
        """Each with its time and its plane, which is 0 for a volume."""
        planes = 1 if self.is_volume else self.stack.shape[1]
        for number, (frame, result) in enumerate(zip(self.stack.frames, self.results, strict=True)):
            yield *divmod(number, planes), frame, result
