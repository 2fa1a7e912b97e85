"""The command line. A benchmark lists its options, and all have those of `parse`."""

import argparse
from pathlib import Path
from typing import Any

Option = tuple[str, dict[str, Any]]

DEVICE: Option = "--device", {"default": "opencl", "help": "as data_gen_device (default opencl)"}


def number(flag: str, default: float, meaning: str, least: float = 1) -> Option:
    """It has the type of its default."""

    def value(text: str) -> float:
        if not (parsed := type(default)(text)) >= least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, but is {text}")
        return parsed

    return flag, {"type": value, "default": default, "help": f"{meaning} (default {default})"}


def seconds(default: float) -> Option:
    return number("--seconds", float(default), "of each measurement", least=0.001)


def rounds(default: int, meaning: str = "in which the ways take turns") -> Option:
    return number("--rounds", default, meaning)


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).resolve()


def data(meaning: str = "has images/ and masks/, itself or in train/", nargs: str = "+") -> Option:
    return "data", {"type": folder, "nargs": nargs, "metavar": "DIR", "help": meaning}


def only(what: str = "workload") -> Option:
    keys = {"action": "append", "metavar": what.upper()}
    return "--only", keys | {"help": f"just this {what}; it may be given several times"}


def _checkout(text: str) -> Path:
    if not (folder(text) / "build/bin/starfeed").exists():
        raise argparse.ArgumentTypeError(f"{text} has no build/bin/starfeed: ./run build there")
    return folder(text)


def parse(name: str, text: str | None, options: list[Option], words: list[str]) -> Any:
    parser = argparse.ArgumentParser(
        f"./run bench {name}", description=text, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.set_defaults(only=None)
    add = parser.add_argument
    for flag, keys in options:
        add(flag, **keys)
    add("--beside", type=_checkout, metavar="CHECKOUT", help="measure its daemon and client too")
    add("--scratch", type=folder, metavar="DIR", help="for generated files, in place of /tmp")
    add("--out", type=Path, default=f"bench-{name}.jsonl", help="gets each result (%(default)s)")
    return parser.parse_args(words)
