"""Writes the config's JSON Schema, and the tables of keys in configuration.md, from the daemon."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from starfeed._process.local_daemon import find_binary

ROOT = Path(__file__).resolve().parents[1]
SCHEMA = ROOT / "config/starfeed.schema.json"
PAGE = ROOT / "docs/configuration.md"
# These have a table of their own, and no row.
SECTIONS = ("data", "limits")
# Their own rows say what they hold, which is mostly keys of `data` again.
REPEATS = ("validation", "test", "sources", "pixel_size")

# Where another key moves the limit, the schema has only the widest one.
USUAL_RANGES = {("recipe", "n_rays"): "3 to 4096"}

Shape = dict[str, Any]


def alternatives(shape: Shape) -> list[Shape]:
    return list(shape.get("anyOf", [shape]))


def written(value: Any) -> str:
    return value if isinstance(value, str) else re.sub(r"\.0\b", "", json.dumps(value))


def range_of(shape: Shape) -> str:
    for form in alternatives(shape):
        limits = form.get("items", form)
        if "maximum" in limits:
            ends = (limits["minimum"], limits["maximum"])
            return " to ".join(str(end) if isinstance(end, int) else f"{end:g}" for end in ends)
    return ""


def rows(keys: Shape, prefix: str = "") -> Iterator[str]:
    for key, shape in keys.items():
        default = f"`{written(shape['default'])}`" if "default" in shape else ""
        limits = USUAL_RANGES.get((shape.get("$comment", ""), key)) or range_of(shape)
        yield f"| `{prefix}{key}` | {default} | {limits} | {shape['description']} |"
        for form in alternatives(shape) if key not in REPEATS else ():
            yield from rows(form.get("properties", {}), f"{prefix}{key}.")


def page_for(schema: Shape) -> str:
    keys = schema["properties"]
    recipe = {key: shape for key, shape in keys.items() if shape.get("$comment") == "recipe"}
    daemon = {key: shape for key, shape in keys.items() if key not in (*recipe, *SECTIONS)}
    tables = {"daemon": rows(daemon), "recipe": rows(recipe)}
    tables |= {name: rows(keys[name]["properties"]) for name in SECTIONS}

    def table(match: re.Match[str]) -> str:
        head = [match[1], "| Key | Default | Range | Meaning |", "|---|---|---|---|"]
        return re.sub(" +", " ", "\n".join([*head, *tables[match[2]]])) + "\n"

    return re.sub(r"(<!-- generated: (\w+) -->)\n(?:\|.*\n)*", table, PAGE.read_text())


def generate() -> dict[Path, str]:
    text = subprocess.check_output([find_binary(), "schema"], text=True)
    return {SCHEMA: text, PAGE: page_for(json.loads(text))}


if __name__ == "__main__":
    for file, contents in generate().items():
        file.write_text(contents)
