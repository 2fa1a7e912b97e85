"""Seeds all that an augmenter may draw from, so that its draws depend on the sample alone."""

import gc
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np


def _names_in(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _reached_from(value: Any) -> Iterator[Any]:
    """Of a module, only what a function names: everything is within reach of some module."""
    if isinstance(value, types.FunctionType):
        yield from (value.__defaults__, value.__kwdefaults__, vars(value))
        names = _names_in(value.__code__)
        named = [*gc.get_referents(*value.__closure__ or ()), *map(value.__globals__.get, names)]
        modules = set()
        for each in named:  # It grows.
            if isinstance(each, types.ModuleType) and each not in modules:
                modules.add(each)
                named.extend(map(vars(each).get, names))
        yield from named
    elif isinstance(value, type):
        yield from (*vars(value).values(), *value.__bases__)
    elif not isinstance(value, types.ModuleType | types.FrameType):
        yield from gc.get_referents(value)


def find_generators(augmenter: Any) -> list[Any]:
    """In an order that is the same in every process that has unpickled the same augmenter."""
    torch = sys.modules.get("torch")
    kinds = (np.random.BitGenerator, np.random.RandomState, random.Random)
    kinds += (torch.Generator,) if torch else ()  # type: ignore[assignment]
    found, waiting, seen = [], [augmenter], {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value  # Kept, so that no id is used again.
        if issubclass(type(value), kinds):
            found.append(value)
        elif type(value) is np.random.Generator:
            waiting.append(value.bit_generator)
        else:
            waiting.extend(_reached_from(value))
    return found


def seed_all(generators: list[Any], seed: int, sample: int) -> None:
    """The libraries' global generators too. No two get the same seed."""
    words = np.random.SeedSequence([seed, sample]).generate_state(2 * len(generators) + 8)
    seeds = iter(words.reshape(-1, 2))

    def number() -> int:
        return int(next(seeds).view(np.uint64)[0])

    random.seed(number())
    np.random.seed(next(seeds))
    torch_seed, opencv_seed = number(), number()
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(torch_seed)
    if cv2 := sys.modules.get("cv2"):
        cv2.setRNGSeed(opencv_seed >> 33)
    for generator in generators:
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)(number()).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(next(seeds))
        elif isinstance(generator, random.Random):
            generator.seed(number())
        else:
            generator.manual_seed(number())
