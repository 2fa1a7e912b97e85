"""Finds the client's compiled parts."""

import ctypes
import sys
from pathlib import Path

from starfeed._process.local_daemon import find_binary


def load_library(name: str) -> ctypes.CDLL:
    """Raises Unavailable or OSError where it is not installed."""
    if sys.platform == "win32":
        return ctypes.CDLL(str(Path(__file__).with_name(f"starfeed_{name}.dll")))
    prefix = Path(find_binary()).resolve().parent.parent
    return ctypes.CDLL(str(prefix / f"lib/starfeed/libstarfeed_{name}.so"))
