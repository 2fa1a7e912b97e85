"""Runs one command of the starfeed program, which on Windows is in WSL."""

import os
import subprocess
import sys

from starfeed._base.errors import DataError
from starfeed._process.local_daemon import find_binary
from starfeed._process.wsl import wsl_program


def program() -> tuple[list[str], dict[str, str]]:
    """Its command and its environment."""
    command, variables = wsl_program({}) if sys.platform == "win32" else ([find_binary()], {})
    return command, os.environ | variables


def output_of(*arguments: str) -> bytes:
    """Its log goes to stderr, and its error becomes a DataError."""
    command, environment = program()
    result = subprocess.run(
        [*command, *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    lines = result.stderr.decode(errors="replace").splitlines(keepends=True)
    end = next((i for i, line in enumerate(lines) if line.startswith("error: ")), len(lines))
    sys.stderr.write("".join(lines[:end]))
    if result.returncode != 0:
        ending = f"`starfeed {arguments[0]}` ended with the status {result.returncode}."
        raise DataError("".join(lines[end:]).removeprefix("error: ").strip() or ending)
    return result.stdout
