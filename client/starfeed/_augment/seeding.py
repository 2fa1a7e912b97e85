"""Seeds all that an augmenter may sample from, so that its numbers depend on the sample alone.

Left to themselves, generators repeat their numbers in each copy of a process, on ranks that were
seeded alike, and after a resume.
"""

import hashlib
import os
import pickle
import random
import struct
import sys
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starfeed._augment.apply import Augmenter
from starfeed._augment.generators import Generators, find_generators, global_generators

# Each of these has a fixed place among a sample's seeds. The augmenter's own generators follow.
_LIBRARIES = ("random", "numpy.random", "torch", "cv2")

# Streams may share generators, so one call at a time has them.
_lock = threading.RLock()
_this_thread = threading.local()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def is_within_augmenter() -> bool:
    return getattr(_this_thread, "has_lock", False)


def _get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _state_bytes(generator: Any) -> bytes:
    state = _get_state(generator)
    return bytes(state.numpy()) if hasattr(state, "numpy") else pickle.dumps(state)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        try:
            generator.seed(divmod(seed, 1 << 32))
        except TypeError:  # That works only for the Mersenne Twister.
            bits = getattr(np.random, _get_state(generator)["bit_generator"])(seed)
            generator.set_state(_get_state(np.random.RandomState(bits)))
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)


class Seeded:
    """Calls an augmenter with its generators seeded, and then puts their states back."""

    def __init__(self, augmenter: Augmenter, seed: int, has_own_process: bool = False) -> None:
        """Beside the trainer, it leaves alone the global generators that only the trainer uses."""
        self._augmenter, self._seed, self._has_own_process = augmenter, seed, has_own_process
        self._found: Generators | None = None

    def __call__(self, sample: int, x: NDArray[Any], y: NDArray[Any]) -> Any:
        with _lock:
            was_within, _this_thread.has_lock = is_within_augmenter(), True
            try:
                if self._found is None:
                    return self._first_call(sample, x, y)
                modules = _LIBRARIES if self._has_own_process else self._found.modules
                saved = self._seed_all(sample, self._found.held, modules)
                try:
                    return self._augmenter(x, y)
                finally:
                    self._restore(saved)
            finally:
                _this_thread.has_lock = was_within

    def _first_call(self, sample: int, x: NDArray[Any], y: NDArray[Any]) -> Any:
        """The loop waits for this one, so any global generator that moves is the augmenter's."""
        held, shared = find_generators(self._augmenter).held, global_generators()
        imported = sys.modules.keys() & _LIBRARIES
        saved = self._seed_all(sample, held, _LIBRARIES)
        try:
            seeded = {name: _state_bytes(each) for name, each in shared.items()}
            result = self._augmenter(x.copy(), y.copy())
            moved = {name for name, each in shared.items() if _state_bytes(each) != seeded[name]}
        finally:
            self._restore(saved)
        self._found = found = find_generators(self._augmenter)
        found.modules.update(moved)
        # A generator that the call has made or imported was not seeded, so the call is repeated.
        made = set(map(id, found.held)) - set(map(id, held))
        if made or imported != sys.modules.keys() & _LIBRARIES:
            return self(sample, x, y)
        return result

    def _seed_all(
        self, sample: int, held: list[Any], modules: Iterable[str]
    ) -> list[tuple[Any, Any]]:
        """Gives each a seed of its own, and returns them with the states that they had."""
        count, hashed = (
            len(_LIBRARIES) + len(held),
            hashlib.shake_128(b"%d %d" % (self._seed, sample)),
        )
        seeds = struct.unpack(f"<{count}Q", hashed.digest(8 * count))
        if set_seed := getattr(sys.modules.get("cv2"), "setRNGSeed", None):  # One for each thread.
            set_seed(seeds[_LIBRARIES.index("cv2")] >> 33)
        shared = global_generators()
        chosen = [(shared[name], seeds[_LIBRARIES.index(name)]) for name in shared.keys() & modules]
        chosen += zip(held, seeds[len(_LIBRARIES) :], strict=True)
        saved = [] if self._has_own_process else [(each, _get_state(each)) for each, _ in chosen]
        for generator, seed in chosen:
            _seed(generator, seed)
        return saved

    @staticmethod
    def _restore(saved: list[tuple[Any, Any]]) -> None:
        for generator, state in saved:
            _set_state(generator, state)
