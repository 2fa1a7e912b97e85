"""Folders of images and masks, which are paired by their names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tifffile

Array = Any


def folders(root: Path) -> dict[str, Path]:
    """As the config's `data` section takes them."""
    return {"images": root / "images", "masks": root / "masks"}


def training_folder(root: Path) -> Path:
    return root if (root / "masks").is_dir() else root / "train"


def names_in(root: Path) -> list[str]:
    if not (names := sorted(file.name for file in (root / "masks").glob("[!.]*"))):
        raise SystemExit(f"{root / 'masks'} is absent or empty: name another folder.")
    return names


def read(file: Path) -> Array:
    if file.suffix in (".tif", ".tiff"):
        return tifffile.imread(file)
    import imagecodecs  # The device kit runs without it.

    return imagecodecs.imread(file)


def read_pairs(root: Path) -> tuple[list[Array], list[Array]]:
    """The images and the masks, as they are stored."""
    names = names_in(root)
    images, masks = ([read(path / name) for name in names] for path in folders(root).values())
    return images, masks


def write_pairs(root: Path, images: Iterable[Array], masks: Iterable[Array]) -> dict[str, Path]:
    for path, arrays in zip(folders(root).values(), (images, masks), strict=True):
        path.mkdir(parents=True)
        for number, array in enumerate(arrays):
            tifffile.imwrite(path / f"{number}.tif", array, photometric="minisblack")
    return folders(root)


def link_pairs(source: Path, names: list[str], root: Path) -> dict[str, Path]:
    for kind, path in folders(root).items():
        path.mkdir(parents=True)
        for name in names:
            (path / name).symlink_to(source / kind / name)
    return folders(root)
