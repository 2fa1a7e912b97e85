"""Lists the other projects' code that a wheel holds, and copies their licences into it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# Compiled into Starfeed's own files, so no library in the wheel shows them.
CONDA_HEADERS = ("cereal", "clhpp", "cli11", "imath", "nlohmann_json", "opencl-headers", "utfcpp")
DEBIAN_PACKAGES = {
    "libopencv-core-dev": "Apache-2.0 AND BSD-3-Clause",
    "libopencv-imgproc-dev": "Apache-2.0 AND BSD-3-Clause",
    "librandom123-dev": "BSD-3-Clause",
}
# Where the conda package's own notice only refers to a text that it lacks.
MORE_TEXTS = {
    "pugixml": "include/pugixml.hpp",
    "utfcpp": "include/utf8.h",
    "libjpeg-turbo": "share/doc/libjpeg-turbo/README.ijg",
}
COMMON = Path("/usr/share/common-licenses")
INTRODUCTION = """\
This wheel holds the following work of other projects. Each has its licence in the folder of its
name. The sources are those of conda-forge's and Debian's packages of these names and versions.
The libraries are separate files in lib/starfeed, which you may replace.

This software is based in part on the work of the Independent JPEG Group.
"""


class Component(NamedTuple):
    name: str
    version: str
    licence: str
    texts: list[Path]
    files: list[str]


def is_copyleft(licence: str) -> bool:
    """Whether it would bind Starfeed, as neither the LGPL nor GCC's runtime licence does."""
    gpl = r"\bA?GPL(?!\S* WITH GCC-exception)"
    return all(re.search(gpl, choice) for choice in licence.split(" OR "))


def conda_components(libraries: Path, prefix: Path) -> list[Component]:
    # Auditwheel has added a hash to the name of each file that it copied.
    unclaimed = {
        (prefix / "lib" / re.sub(r"-[0-9a-f]{8}(?=\.)", "", file.name, count=1)).resolve(): file
        for file in libraries.iterdir()
        if "starfeed" not in file.name
    }
    components = []
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        paths = [prefix / name for name in package["files"]]
        files = sorted(unclaimed.pop(path).name for path in paths if path in unclaimed)
        if not files and package["name"] not in CONDA_HEADERS:
            continue
        notices = Path(package["extracted_package_dir"], "info/licenses")
        texts = [path for path in notices.rglob("*") if path.is_file()]
        texts += [path for path in paths if path.is_relative_to(prefix / "share/licenses")]
        if more := MORE_TEXTS.get(package["name"]):
            texts.append(prefix / more)
        if "GCC-exception" in package["license"]:
            texts.append(COMMON / "GPL-3")
        version = f"{package['version']} {package['build']} (conda-forge)"
        components.append(Component(package["name"], version, package["license"], texts, files))
    if unclaimed:
        sys.exit(f"No package owns {', '.join(map(str, unclaimed))}, so the licence is unknown.")
    return components


def debian_component(name: str, licence: str) -> Component:
    version = subprocess.check_output(["dpkg-query", "-W", "-f=${Version}", name], text=True)
    texts = [Path("/usr/share/doc", name, "copyright")]
    if "Apache-2.0" in licence:
        texts.append(COMMON / "Apache-2.0")
    return Component(name, f"{version} (Debian)", licence, texts, [])


def write_licences(libraries: Path, prefix: Path, out: Path) -> None:
    components = conda_components(libraries, prefix)
    components += [debian_component(*entry) for entry in DEBIAN_PACKAGES.items()]
    entries = [INTRODUCTION]
    for name, version, licence, texts, files in components:
        if is_copyleft(licence):
            sys.exit(f"{name} is under {licence}: keep it out of the wheel.")
        if not texts:
            sys.exit(f"The licence of {name} was not found: remove {prefix.parent}, and retry.")
        (out / name).mkdir(parents=True)
        for text in texts:
            shutil.copyfile(text, out / name / text.name)
        lines = [f"{name} {version}", f"Licence: {licence}", *(files or ["Compiled in"])]
        entries.append("\n  ".join(lines) + "\n")
    (out / "README.txt").write_text("\n".join(entries))
