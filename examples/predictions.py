"""A picture of a StarDist model's predictions beside the truth."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from skimage.segmentation import mark_boundaries

_MOST_IMAGES = 3


def draw_predictions(model: Any, images: list[Any], masks: list[Any], file: Path) -> None:
    """A stack is shown by its middle plane."""
    pairs = list(zip(images, masks, strict=True))[:_MOST_IMAGES]
    figure = Figure(figsize=(10, 5 * len(pairs)), layout="constrained")
    for row, (image, mask) in zip(
        figure.subplots(len(pairs), 2, squeeze=False), pairs, strict=True
    ):
        found, _ = model.predict_instances(image)
        grey = (image if image.ndim == mask.ndim else image.mean(axis=-1)).clip(0, 1)
        plane = len(mask) // 2 if mask.ndim == 3 else slice(None)
        titles = ["Validation mask", "Prediction"]
        for panel, labels, title in zip(row, (mask.clip(0), found), titles, strict=True):
            panel.imshow(mark_boundaries(grey[plane], labels[plane], mode="inner"))
            panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(file)
