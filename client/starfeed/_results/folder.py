"""Fills a folder of results, file by file. It writes over nothing that a person has saved.

A hidden folder has a record of each image, so that an interrupted run goes on, and the digests of
the tables and the page, which alone are written again.
"""

import contextlib
import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from starfeed._base.errors import ConfigError, DataError, log
from starfeed._base.files import draft_of, replace_files, writing
from starfeed._inference.frames import ImageFile
from starfeed._inference.model import Prediction
from starfeed._results import outlines, page, tables
from starfeed._results.found import Found
from starfeed._results.masks import write_masks
from starfeed._runs.folder import DRAFTS, claimed_folder

_SUMMARIES = "objects.csv", "images.csv", "index.html"
_OVERLAY = "overlays/{}_outlines.jpg"
_WRITERS: dict[str, Callable[[Path, Found], None]] = {
    "{}_masks.tif": write_masks,
    "{}.geojson": outlines.write_geojson,
    "{}_rois.zip": outlines.write_rois,
    _OVERLAY: page.write_overlay,
}


def _digest_of(file: Path) -> str:
    digest = hashlib.sha256()
    with open(file, "rb") as opened:
        while block := opened.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _key_of(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


@contextlib.contextmanager
def _draft(file: Path) -> Iterator[Path]:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(file) as draft:
            yield draft


class Results:
    def __init__(self, folder: Path, job: Prediction, images: Sequence[ImageFile]) -> None:
        self._folder, self._job, self._state = folder, job, folder / ".starfeed"
        self._root = posixpath.commonpath([posixpath.dirname(each.stem) for each in images])
        self._records: dict[str, dict[str, Any]] = {}
        self._names: set[str] = set()
        self._keys: dict[str, str] = {}
        self._failed: list[tables.Row] = []

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """The tables and the page are written at the end, even after an interruption."""
        with claimed_folder(self._state):
            (self._state / DRAFTS).mkdir()
            self._load()
            try:
                yield
            finally:
                self._write_summaries()

    def _load(self) -> None:
        for file in (self._folder / name for name in _SUMMARIES):
            if os.path.lexists(file) and not (self._state / _digest_of(file)).exists():
                raise ConfigError(
                    f"{file} was saved by another program, and would be lost: rename it, or name "
                    "another folder after -o."
                )
        for file in self._state.glob("*.json"):
            try:
                record = self._records[file.stem] = json.loads(file.read_bytes())
                self._names.add(record["name"].lower())
                self._keys[record["file"]] = file.stem
                is_alike = record["settings"] == self._job.settings
            except (OSError, KeyError, TypeError, ValueError) as error:
                raise ConfigError(f"{file} is damaged ({error!r}): remove it.") from None
            if not is_alike:
                raise ConfigError(
                    f"{self._folder} has the results of another model, or of other options: name "
                    "another folder after -o."
                )

    def _record_for(self, image: ImageFile) -> tuple[str, dict[str, Any]]:
        """Its key, and its record or the start of one. The images' folder may have been moved."""
        stem = posixpath.relpath(image.stem, self._root)
        extension = image.path.removeprefix(image.stem)
        key = self._keys.get(image.path, _key_of(stem + extension))
        if key in self._records:
            return key, self._records[key]
        # Two images may differ only in their extension.
        name = stem + posixpath.splitext(image.path)[1] * (stem.lower() in self._names)
        there = [
            file for each in _WRITERS if os.path.lexists(file := self._folder / each.format(name))
        ]
        if there or name.lower() in self._names:
            raise DataError(
                f"{(there or [self._folder / name])[0]} is taken, so {image.path} gets no "
                "results: name another folder after -o."
            )
        return key, {"name": name}

    def _keep(self, key: str, record: dict[str, Any]) -> None:
        replace_files({self._state / f"{key}.json": json.dumps(record).encode()})
        self._records[key], self._keys[record["file"]] = record, key
        self._names.add(record["name"].lower())

    def add(self, image: ImageFile) -> None:
        """Writes those of its files that are missing."""
        key, record = self._record_for(image)
        name = record["name"]
        missing = [
            each for each in _WRITERS if not os.path.lexists(self._folder / each.format(name))
        ]
        is_done = "row" in record and not set(missing) - set(record["left_out"])
        now = {"file": image.path, "stamp": image.stamp, "arguments": self._job.arguments}
        if is_done and now.items() <= record.items():
            return
        with self._job.opened(image, self._state / DRAFTS) as stack:
            assert stack.pixels
            now["pixels"] = f"{stack.shape} {_digest_of(stack.pixels)} {_key_of(str(stack.scales))}"
            if len(missing) < len(_WRITERS) and now["pixels"] != record["pixels"]:
                raise DataError(
                    f"{image.path} differs from the image that the results for {name} are of, "
                    "or was read with other options: name another folder after -o."
                )
            if is_done:
                self._keep(key, record | now | {"row": record["row"] | {"file": now["file"]}})
                return
            found = Found(stack, [*map(self._job.find, stack.frames)], self._job.model.class_names)
            record = {"name": name, "settings": self._job.settings, **now}
            self._keep(key, record)  # From here on, the files of that name are known to be ours.
            is_too_large = max(stack.shape[2:]) > outlines.LONGEST_SIDE_FOR_FIJI
            if left_out := ["{}_rois.zip"] * is_too_large:
                log.warning("%r is too large for Fiji's ROIs: use QuPath", image.path)
            for each in (each for each in missing if each not in left_out):
                with _draft(self._folder / each.format(name)) as draft:
                    _WRITERS[each](draft, found)
            with _draft(self._state / f"{key}.objects") as draft, open(draft, "w") as out:
                out.writelines(f"{json.dumps(row)}\n" for row in tables.object_rows(name, found))
            row = {"image": name, "file": image.path, "overlay": _OVERLAY.format(name)}
            self._keep(key, record | {"row": row | tables.image_row(found), "left_out": left_out})

    def add_failure(self, image: ImageFile, error: str) -> None:
        name = posixpath.relpath(image.stem, self._root)
        self._failed.append({"image": name, "file": image.path, "error": error})

    @property
    def rows(self) -> dict[str, tables.Row]:
        """Of the images that are done, in the order of their names."""
        done = ((key, each["row"]) for key, each in self._records.items() if "row" in each)
        return dict(sorted(done, key=lambda pair: pair[1]["image"]))

    def _objects(self) -> Iterator[tables.Row]:
        for key in self.rows:
            with open(self._state / f"{key}.objects") as lines:
                yield from map(json.loads, lines)

    def _write_summaries(self) -> None:
        by_file = {row["file"]: row for row in self.rows.values()}
        by_file |= {row["file"]: row | by_file.get(row["file"], {}) for row in self._failed}
        rows = list(by_file.values())
        means = (f"mean_{i}" for i in range(max((r.get("channels", 0) for r in rows), default=0)))
        columns, class_names = [*tables.OBJECT_COLUMNS, *means], self._job.model.class_names
        writers: list[Callable[[Path], None]] = [
            lambda file: tables.write_table(file, columns, self._objects()),
            lambda file: tables.write_table(file, tables.IMAGE_COLUMNS, rows),
            lambda file: page.write_page(file, rows, class_names),
        ]
        for name, write in zip(_SUMMARIES, writers, strict=True):
            with _draft(self._folder / name) as draft:
                write(draft)
                (self._state / _digest_of(draft)).touch()
