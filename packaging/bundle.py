"""usage: bundle.py WHEEL CONDA_PREFIX OUT_DIR

Turns a wheel that needs a conda prefix's libraries into a manylinux wheel that holds them."""

import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import auditwheel.main
import auditwheel.wheel_abi
from licences import write_licences

PLATFORM = f"manylinux_2_28_{platform.machine()}"
# Auditwheel expects these of the system, but Rocky's are too old for conda-forge's libraries. They
# keep their names, so that an OpenCL driver shares them instead of loading a second C++ runtime.
COMPILER_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def unpack(wheel: Path, folder: Path) -> Path:
    run(sys.executable, "-m", "wheel", "unpack", wheel, "-d", folder)
    return only(folder, "*")


def pack(tree: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run(sys.executable, "-m", "wheel", "pack", tree, "-d", folder)


def arrange(data: Path, prefix: Path) -> None:
    """Makes data/ a prefix: auditwheel would move a script away from its ../lib/starfeed."""
    (data / "scripts").rename(data / "data/bin")
    private = data / "data/lib/starfeed"
    for name in COMPILER_RUNTIME:
        strip = f"{platform.machine()}-conda-linux-gnu-strip"
        run(strip, "-s", prefix / "lib" / name, "-o", private / name)
    # An RPATH, unlike a RUNPATH, comes before the LD_LIBRARY_PATH that cluster modules set.
    for file in (data / "data/bin/starfeed", *private.iterdir()):
        run(
            "patchelf",
            "--force-rpath",
            "--set-rpath",
            "$ORIGIN/../lib/starfeed" if file.parent.name == "bin" else "$ORIGIN",
            file,
        )


def repair(wheel: Path, library_folder: str, prefix: Path, out: Path) -> None:
    # It would hold the bundled runtime's symbol versions against the system's.
    find = auditwheel.wheel_abi.elf_find_versioned_symbols

    def of_the_system(elf: Any) -> Iterator[tuple[str, str]]:
        return (symbol for symbol in find(elf) if symbol[0] not in COMPILER_RUNTIME)

    auditwheel.wheel_abi.elf_find_versioned_symbols = of_the_system
    sys.argv = [
        *("auditwheel", "repair", str(wheel), f"--plat={PLATFORM}", "--only-plat", "-z0"),
        f"--ldpaths={prefix / 'lib'}",
        f"--lib-sdir={library_folder.removeprefix('starfeed')}",
        f"--wheel-dir={out}",
    ]
    if status := auditwheel.main.main():
        sys.exit(status)


def bundle(wheel: Path, prefix: Path, out: Path, scratch: Path) -> None:
    tree = unpack(wheel, scratch / "built")
    data = only(tree, "*.data")
    arrange(data, prefix)
    pack(tree, scratch / "arranged")

    private = f"{data.name}/data/lib/starfeed"
    repair(only(scratch / "arranged", "*.whl"), private, prefix, scratch / "repaired")

    tree = unpack(only(scratch / "repaired", "*.whl"), scratch / "final")
    write_licences(tree / private, prefix, only(tree, "*.dist-info") / "licenses/bundled")
    pack(tree, out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        wheel, prefix, out = map(Path, sys.argv[1:])
        bundle(wheel, prefix, out, Path(scratch))
