"""Finds the random generators that an augmenter can reach, by its objects and its code."""

import collections
import dis
import functools
import gc
import logging
import random
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

# PyTorch's functions and methods do not refer to its generator, so only their names tell.
_TORCH_FUNCTION = re.compile(r"rand\w*|normal|bernoulli|binomial|multinomial|poisson")
_TORCH_METHODS = {"uniform_", "normal_", "random_", "bernoulli_", "exponential_", "multinomial"}
# An augmenter that is a method of a model leads to all of its framework, which takes long to read.
_MAX_LIBRARY_FUNCTIONS = 1000


class Generators(NamedTuple):
    held: list[Any]
    """In an order that is the same for every copy of the augmenter."""
    modules: set[str]
    """The keys of `global_generators` that it refers to."""


def global_generators() -> dict[str, Any]:
    """By the name of their module. PyTorch's is that of the CPU."""
    found = {"random": vars(random)["_inst"], "numpy.random": vars(np.random.mtrand)["_rand"]}
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        found["torch"] = generator
    return found


def _is_module(value: Any) -> bool:
    return issubclass(type(value), types.ModuleType)  # isinstance would run a proxy's code.


def _is_basic(module: object) -> bool:
    """These hold no generator of the user's, and their caches refer to most of the program."""
    name = str(module)
    is_torch = name == "torch" or name.startswith("torch._")
    return is_torch or name.partition(".")[0] in sys.stdlib_module_names


def _is_of_library(code: types.CodeType) -> bool:
    return "-packages" in code.co_filename  # site-packages or dist-packages


def _with_inner_code(code: types.CodeType) -> list[types.CodeType]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [code, *(deeper for each in inner for deeper in _with_inner_code(each))]


@functools.lru_cache(maxsize=1 << 14)  # Each epoch's stream asks again, and dis is slow.
def _references(code: types.CodeType) -> tuple[list[list[str]], list[str]]:
    """Each global that it names, with the attributes that follow, and the modules it imports."""
    paths: list[list[str]] = []
    imports, is_in_path = [], False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            paths.append([step.argval])
            is_in_path = True
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_in_path:
            paths[-1].append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            is_in_path = False
        if step.opname == "IMPORT_NAME":
            imports.append(step.argval)
    return paths, imports


def _named_by(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """Of `np.random.rand`, that is the function and not the modules."""
    paths, imports = _references(code)
    for first, *attributes in paths:
        value = namespace.get(first)
        for name in attributes:
            value = vars(value).get(name) if _is_module(value) else value
        yield value
    # Within a function, a library imports what it merely supports, as SciPy does PyTorch.
    if not _is_of_library(code):
        yield from map(sys.modules.get, imports)


def _used_by(function: types.FunctionType) -> list[Any]:
    reached = gc.get_referents(*function.__closure__ or ())
    codes = _with_inner_code(function.__code__)
    names = [name for code in codes for name in code.co_names]
    reached += [each for code in codes for each in _named_by(code, function.__globals__)]
    # Of a module in a variable, only what the function names: some module reaches everything.
    modules = set()
    for each in reached:  # It grows.
        if _is_module(each) and each not in modules:
            modules.add(each)
            reached.extend(map(vars(each).get, names))
    if _TORCH_METHODS.intersection(names):
        reached.append(global_generators().get("torch"))
    return reached


def _held_by(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind is types.FunctionType:
        yield from (value.__defaults__, value.__kwdefaults__, vars(value))
        yield from gc.get_referents(*value.__closure__ or ())
    elif kind is types.BuiltinFunctionType and value.__module__ == "torch":
        if _TORCH_FUNCTION.fullmatch(value.__name__):
            yield global_generators().get("torch")
    elif issubclass(kind, type):
        if not _is_basic(vars(value).get("__module__", "builtins")):
            yield from (*vars(value).values(), *value.__bases__)
    elif kind is dict and (value is sys.modules or "__spec__" in value):
        return  # A compiled function refers to its module's whole dict.
    elif not issubclass(kind, types.ModuleType | types.FrameType | logging.Logger):
        yield from gc.get_referents(value)


def find_generators(augmenter: Any) -> Generators:
    shared = global_generators()
    names = {id(generator): name for name, generator in shared.items()}
    names |= {id(module): module.__name__ for module in (random, np.random)}  # As in rng=np.random.
    kinds = (np.random.BitGenerator, *map(type, shared.values()))
    found, waiting, seen = Generators([], set()), [augmenter], {}
    functions: collections.deque[types.FunctionType] = collections.deque()
    library_functions = 0
    while waiting or functions:
        if not waiting:  # Code is read last, and the nearest first.
            function = functions.popleft()
            is_of_library = _is_of_library(function.__code__)
            library_functions += is_of_library
            if not is_of_library or library_functions <= _MAX_LIBRARY_FUNCTIONS:
                waiting = _used_by(function)
            continue
        value = waiting.pop()
        kind = type(value)
        if id(value) in seen or issubclass(kind, random.SystemRandom):  # That has no state.
            continue
        seen[id(value)] = value  # Kept, so that no id is used again.
        if id(value) in names:
            found.modules.add(names[id(value)])
        elif issubclass(kind, kinds):
            found.held.append(value)
        elif issubclass(kind, np.random.Generator):
            waiting.append(value.bit_generator)
        else:
            waiting.extend(_held_by(value))
            if kind is types.FunctionType and not _is_basic(value.__globals__.get("__name__")):
                functions.append(value)
    return found
