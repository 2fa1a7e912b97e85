"""The images that a score is measured on: a split's, without what the model was trained on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._api.feed import Feed, Split, WholeImage
from starfeed._base.errors import DataError
from starfeed._runs.record import Run
from starfeed._runs.seen import ImageSet, Overlap, describe

_LISTED = 3


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def ids_in(mask: NDArray[Any]) -> NDArray[Any]:
    return np.unique(mask[mask > 0])


class ScoredImages:
    """It can be read several times, and holds no pixels in between."""

    def __init__(
        self,
        feed: Feed,
        split: Split,
        trained_on: list[ImageSet],
        run: Run | None,
        is_whole: bool = False,
    ) -> None:
        """With `is_whole`, the training split is just all labelled images, and may be new."""
        is_training = split == "train" and not is_whole
        self.description = describe(feed, split)
        self.objects_left_out = 0
        self.notes: list[str] = []
        self.feed, self.split = feed, split
        self.split_name = "labelled" if split == "train" and is_whole else split
        sets = [] if is_training else trained_on
        self._training = Overlap(sets, self.description)
        self._partly_seen: set[int] = set()
        self._wholly_seen: set[int] = set()
        now = feed.preparation["normalize"]
        if run and run.preparation and (then := run.preparation["normalize"]) != now:
            self.notes.append(f"The model was trained with data.normalize {then}, not {now}.")
        if is_training:
            self.notes.append("A model scores higher on its training images than on new ones.")
        else:
            self._find_seen()
            self._add_limits(sets)

    def _unseen(self, whole: WholeImage, seen: NDArray[np.bool_]) -> WholeImage:
        """An object that the model has seen a part of is ignored as a whole."""
        is_ignored = seen | np.isin(whole.mask, ids_in(whole.mask[seen]))
        return whole._replace(mask=np.where(is_ignored, -1, whole.mask))

    def _find_seen(self) -> None:
        names, remaining = [], 0
        for number, whole in enumerate(self.feed.whole_images(self.split)):
            left = len(ids_in(whole.mask))
            if (seen := self._training.of(whole)).any():
                before, left = left, len(ids_in(self._unseen(whole, seen).mask))
                self.objects_left_out += before - left
                (self._partly_seen if left else self._wholly_seen).add(number)
                names.append(whole.name)
            remaining += left
        if not names:
            return
        names = list(dict.fromkeys(names))
        listed = ", ".join(names[:_LISTED])
        if len(names) > _LISTED:
            listed += f" and {len(names) - _LISTED} more"
        if not remaining:
            raise DataError(
                f"the model or its base was trained on all objects of the {self.split} split "
                f'({listed}): name other images in data.test, and pass split="test".'
            )
        self.notes.append(
            f"Left out, as the model or its base was trained there: "
            f"{counted(self.objects_left_out, 'object')} in {listed}."
        )

    def _add_limits(self, sets: list[ImageSet]) -> None:
        unread = [each for each in sets if each["pictures"] is None]
        if any(each["files"] is None for each in unread):
            self.notes.append(
                "Starfeed has no record of what the model or its base was first trained on."
            )
        elif unread:
            self.notes.append("Its training images are known by their paths only.")
        if sets and self.split == "validation" and self.description["divided_files"]:
            self.notes.append(
                "These are held-out parts of training images, so new images may score much lower."
            )

    def __iter__(self) -> Iterator[WholeImage]:
        for number, whole in enumerate(self.feed.whole_images(self.split, with_classes=True)):
            if number in self._partly_seen:
                yield self._unseen(whole, self._training.of(whole))
            elif number not in self._wholly_seen:
                yield whole

    def overlaps(self, others: ImageSet) -> bool:
        overlap = Overlap([others], self.description)
        return any(overlap.of(each)[each.mask >= 0].any() for each in self)
