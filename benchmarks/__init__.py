"""The measurements behind docs/performance.md. `./run bench NAME` runs suite/NAME.py."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Some benchmarks train the examples' networks, which import each other by their bare names.
sys.path.append(str(ROOT / "examples"))
