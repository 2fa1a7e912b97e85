"""Which of a config's sources each image is from. A source is known by its `images`."""

import fnmatch
import glob
import itertools
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from starfeed._api.feed import Setup
from starfeed._runs.seen import FilesByName


def _source_of(file: str, patterns: Sequence[str]) -> str:
    """The longest folder or glob that leads to it. Only a glob escapes with backslashes."""

    def leads_to_file(pattern: str) -> bool:
        return all(
            part == wanted
            or fnmatch.fnmatchcase(part, re.sub(r"\\(.)", lambda c: glob.escape(c[1]), wanted))
            for part, wanted in zip(path.parts, PurePosixPath(pattern).parts, strict=False)
        )

    path = PurePosixPath(file)
    return max(filter(leads_to_file, patterns), key=len, default=str(path.parent))


def datasets_of(frames: Sequence[tuple[str, int]], setup: Setup, split: str) -> list[str]:
    """`frames` has the name and the frame of each of the split's images, in their order."""
    if not (setup.config and setup.files):
        return ["unknown"] * len(frames)
    data, files = setup.config["data"], setup.files[split]
    if isinstance(listed := data.get(split), dict) and "images" in listed:
        data = listed
    if not data.get("sources"):
        return [data.get("manifest") or data["images"]] * len(frames)
    patterns, named = [source["images"] for source in data["sources"]], FilesByName(files)
    sources = {file: _source_of(file, patterns) for file in files}
    # Sources may share names, but the images come file by file. A frame in several parts can hide
    # where the next file begins, and then a shared name gets all of its sources.
    begins = (a[0] != b[0] or a[1] >= b[1] for a, b in itertools.pairwise(frames))
    numbers = list(itertools.accumulate(begins, initial=0))
    if numbers[-1] + 1 == len(files):
        return [sources[files[number]] for number in numbers]
    return [" or ".join(sorted({sources[f] for f in named.of(name)})) for name, _ in frames]
