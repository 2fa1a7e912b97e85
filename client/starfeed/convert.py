"""Saves ND2, CZI and LIF files, and the masks in Cellpose's _seg.npy, as TIFF.

Axes and pixel sizes are kept. A file with several scenes or positions gives one for each.
After an interruption, the same command writes the files that are missing.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from starfeed._base.errors import Error
from starfeed._base.files import draft_of
from starfeed._data.series import Series, Unreadable
from starfeed._data.vendor_files import read_series

__all__: list[str] = []


def _save(series: Series, file: Path) -> None:
    import tifffile

    metadata: dict[str, object] = {"axes": series.axes}
    metadata |= {f"PhysicalSize{axis}": size for axis, size in series.pixel_size.items() if size}
    with draft_of(file) as draft:
        tifffile.imwrite(
            draft,
            series.values,
            ome=True,
            photometric="rgb" if series.axes.endswith("S") else "minisblack",
            compression="zlib",
            bigtiff=series.values.nbytes > 1 << 31,
            metadata=metadata,
        )


def _holds(file: Path, series: Series) -> bool:
    """It reads a plane at a time, as the series may fill the memory."""
    import tifffile

    stack = series.values.shape[: -3 if series.axes.endswith("S") else -2]
    try:
        with tifffile.TiffFile(file) as tiff:
            return all(
                np.array_equal(page.asarray(), series.values[place], equal_nan=True)
                for page, place in zip(tiff.pages, np.ndindex(stack), strict=True)
            )
    except Exception:  # It is damaged, or has another number of planes.
        return False


def _convert(source: Path, folder: Path) -> Iterator[str]:
    """Yields what went wrong, and goes on with the next series."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for series in read_series(source):
            file = folder / f"{series.name}.ome.tif"
            if isinstance(series, Unreadable):
                yield (
                    f"{source} cannot be converted to {file.name} ({series.reason}): export that "
                    "series as OME-TIFF from the microscope's program."
                )
            elif not file.exists():
                _save(series, file)
                about = filter(None, [series.axes, str(series.values.shape), series.note])
                print(f"wrote {str(file)!r}: {', '.join(about)}")
            elif _holds(file, series):
                print(f"kept {str(file)!r}, which has the same pixels")
            else:
                yield (
                    f"{file} exists, with other pixels than {source} has: remove it, or name "
                    "another folder after -o."
                )
    except Error as error:
        yield str(error)
    except ImportError as error:
        yield f'{source} needs the package {error.name}: pip install "starfeed[convert]".'
    except Exception as error:  # Each library has its own.
        yield f"{source} cannot be converted ({error}): check the file, and the folder after -o."


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python -m starfeed.convert", description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="files or folders")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()
    status = 0
    for source in arguments.sources:
        files = sorted(source.glob("[!.]*")) if source.is_dir() else []
        known = [f for f in files if f.name.lower().endswith((".nd2", ".czi", ".lif", "_seg.npy"))]
        for file in known or [source]:
            for problem in _convert(file, arguments.output):
                print(f"error: {repr(problem)[1:-1]}", file=sys.stderr)
                status = 2
    return status


if __name__ == "__main__":
    sys.exit(_main())
