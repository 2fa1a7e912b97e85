"""Checks of the arguments that the daemon never sees."""

import operator
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

from starfeed._base.errors import ConfigError


def check_int(name: str, value: Any, least: int, most: int = sys.maxsize - 1) -> int:
    if hasattr(value, "__index__") and least <= operator.index(value) <= most:
        return operator.index(value)
    limit = most if most < sys.maxsize - 1 else "2^63 - 2"
    raise ConfigError(f"{name} must be a whole number from {least} to {limit}, but is {value!r}.")


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ConfigError(f"{name} must be {' or '.join(map(repr, choices))}, but is {value!r}.")


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ConfigError(f"{name} is {value!r:.80}: pass one number between 0 and 1.")


def check_threshold(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ConfigError(f"{name} is {value!r:.80}: pass one number from 0 to 1.")


def check_shares(name: str, values: Sequence[float]) -> None:
    if not len(values) or not all(isinstance(v, Real) and 0 < float(v) < 1 for v in values):
        raise ConfigError(f"{name} is {values!r:.80}: pass numbers between 0 and 1.")


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ConfigError(f"timeout must be seconds above 0, or None, but is {timeout!r}.")
