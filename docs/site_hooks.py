"""Makes MkDocs's site whole: it gets the README, the changelog and the files that pages link to."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
PAGES_AT_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"\]\((?!http|#)([^)#]+)")


def place_in_site(file: Path) -> str:
    name = file.resolve().relative_to(ROOT).as_posix()
    if name.startswith("docs/"):
        return name.removeprefix("docs/")
    # A browser shows text, and would download the others.
    ending = "" if file.suffix == ".ipynb" else ".txt"
    return PAGES_AT_ROOT.get(name) or f"source/{name.lstrip('.')}{ending}"


def on_files(files: Any, config: Any) -> Any:
    def add(file: Path, content: str) -> None:
        if known := files.get_file_from_path(place_in_site(file)):
            files.remove(known)
        files.append(File.generated(config, place_in_site(file), content=content))

    for page in [*ROOT.glob("docs/*.md"), *(ROOT / name for name in PAGES_AT_ROOT)]:
        text = page.read_text()
        for link in set(LINK.findall(text)):
            if (place := place_in_site(page.parent / link)).startswith("source/"):
                add(page.parent / link, (page.parent / link).read_text())
            text = re.sub(rf"\]\({re.escape(link)}(?=[)#])", f"]({place}", text)
        add(page, text)
    return files
