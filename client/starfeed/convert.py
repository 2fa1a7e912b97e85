"""Saves ND2, CZI and LIF files, and the masks in Cellpose's _seg.npy, as TIFF.

Axes and pixel sizes are kept. A file with several scenes or positions gives one for each.
"""

import argparse
import sys
from pathlib import Path

from starfeed._base.errors import ConfigError, DataError, Error
from starfeed._base.files import draft_of
from starfeed._data.vendor_files import Series, read_series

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


def _convert(source: Path, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for series in read_series(source):
            file = folder / f"{series.name}.ome.tif"
            if file.exists():
                raise DataError(f"{file} exists: remove it, or name another folder after -o.")
            _save(series, file)
            print(f"wrote {str(file)!r}: {series.axes}, {series.values.shape}")
    except Error:
        raise
    except ImportError as error:
        raise ConfigError(
            f'{source} needs the package {error.name}: pip install "starfeed[convert]".'
        ) from None
    except Exception as error:  # Each library has its own.
        raise DataError(
            f"{source} cannot be converted ({error}): check the file, and the folder after -o."
        ) from None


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
            try:
                _convert(file, arguments.output)
            except Error as error:
                print(f"error: {repr(str(error))[1:-1]}", file=sys.stderr)
                status = 2
    return status


if __name__ == "__main__":
    sys.exit(_main())
