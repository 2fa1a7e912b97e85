"""What pinning changed. It is kept in the environment, so that spawned workers know it too."""

import json
import os
from typing import Any

_RECORD = "STARFEED_PINNED"
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def _current(environment: Any) -> dict[str, str | None]:
    return {name: environment.get(name) for name in _VARIABLES}


def _record() -> dict[str, Any] | None:
    record: dict[str, Any] | None = json.loads(os.environ.get(_RECORD) or "null")
    # If a scheduler has set the variables since, its allocation is the one that counts.
    return record if record and record["after"] == _current(os.environ) else None


def pinned_ids() -> list[str] | None:
    return record["ids"] if (record := _record()) else None


def allocated_environment() -> dict[str, str]:
    """The environment as it was before pinning, in which all of this job's GPUs are visible."""
    record = _record()
    environment = {**os.environ, **(record["before"] if record else {}), _RECORD: None}
    return {name: value for name, value in environment.items() if value is not None}


def record_pin(ids: list[str], variables: dict[str, str]) -> None:
    allocated = allocated_environment()
    for name in _VARIABLES:
        if (value := variables.get(name, allocated.get(name))) is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    record = {"ids": ids, "before": _current(allocated), "after": _current(os.environ)}
    os.environ[_RECORD] = json.dumps(record)
