"""What a stream yields."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from starfeed._api.display import pictures, table
from starfeed._wire.arrays import Source

FloatArray = NDArray[np.floating[Any]]
# None without its target. `Any` spares a program that has asked for it a check of that.
TargetArray = FloatArray | Any


@dataclass(eq=False, kw_only=True)
class Targets:
    """The targets' arrays, channels last. Those that the recipe does not ask for are None."""

    prob: TargetArray = None
    """(B, *patch/grid, 1); -1 where the label is "ignore"."""
    dist_and_mask: TargetArray = None
    """(B, *patch/grid, rays + 1)"""
    prob_class: FloatArray | None = None
    """(B, *patch/grid, classes + 1), with `n_classes`: one-hot, and -1 where it is not known."""
    flows: TargetArray = None
    """(B, *patch, 2 or 3), of `cellpose`: unit vectors as (Z,) Y, X, and 0 off the objects."""
    hv: TargetArray = None
    """(B, *patch, 2), of `hover`: the horizontal and the vertical map."""
    semantic: NDArray[np.uint8] | Any = None
    """(B, *patch), of `unet`: 0 background, 1 inside, 2 boundary, 255 "ignore"."""
    weights: TargetArray = None
    """(B, *patch, 1), of `unet`: high between close objects, and 0 for "ignore"."""
    foreground: TargetArray = None
    """(B, *patch, 1), with any of those three targets: 1, 0, or -1 for "ignore"."""
    class_map: NDArray[np.int32] | Any = None
    """(B, *patch), likewise and with `n_classes`: each pixel's class, or -1 if it is not known."""

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that are present, by name. Each is an attribute too."""
        others = ("index", "sources")
        return {k: v for k, v in vars(self).items() if v is not None and k not in others}

    @property
    def dist(self) -> TargetArray:
        """(B, *patch/grid, rays), a view of `dist_and_mask`."""
        return None if self.dist_and_mask is None else self.dist_and_mask[..., :-1]

    @property
    def dist_mask(self) -> TargetArray:
        """(B, *patch/grid, 1), a view of `dist_and_mask`."""
        return None if self.dist_and_mask is None else self.dist_and_mask[..., -1:]


@dataclass(eq=False, kw_only=True, repr=False)
class Batch(Targets):
    """Patches and their `Targets`, as writable arrays that stay valid for as long as they are kept.

    With `shape_completion`, the image and StarDist's arrays lack `completion_crop` pixels on each
    side.
    """

    index: int
    sources: tuple[Source, ...]
    image: FloatArray
    """(B, *patch, channels)"""
    labels: NDArray[np.int64] | None = None
    """(B, *patch), with `with_labels` or no target: the augmented mask with its own ids, and -1 for
    "ignore". Reflected and pasted objects have new ids."""

    def __repr__(self) -> str:
        shapes = (f"{name}={tuple(array.shape)}" for name, array in self.arrays.items())
        return f"<Batch {self.index}: {', '.join(shapes)}>"

    def _repr_html_(self) -> str:
        names = ", ".join(dict.fromkeys(source.name for source in self.sources))
        return table({"batch": self.index, "from": names}) + pictures(self.arrays)


Kind = TypeVar("Kind", Batch, Targets)
_FIELDS = {kind: dict.fromkeys(field.name for field in fields(kind)) for kind in (Batch, Targets)}


def with_arrays(kind: type[Kind], arrays: dict[str, NDArray[Any]], **others: Any) -> Kind:
    """It has the arrays in the daemon's order, even those that its class has no field for."""
    made = object.__new__(kind)
    vars(made).update(arrays | _FIELDS[kind] | arrays | others)
    return made
