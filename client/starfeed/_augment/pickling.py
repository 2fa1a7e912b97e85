"""Carries an augmenter to a worker process, and its errors back."""

import contextlib
import io
import pickle
import re
import sys
import traceback
from typing import Any, NamedTuple

from starfeed._augment.apply import Augmenter
from starfeed._augment.generators import global_generators
from starfeed._base.errors import ConfigError, Error

_ADDRESS = re.compile(r" at 0x\w+")


def _global_generator(module: str) -> Any:
    __import__(module)
    return global_generators()[module]


def dump_augmenter(augmenter: Augmenter) -> bytes:
    import cloudpickle

    modules = {id(generator): name for name, generator in global_generators().items()}

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if id(value) in modules:  # A copy would be seeded as another generator.
                return _global_generator, (modules[id(value)],)
            return super().reducer_override(value)

    # The script has this name in a process that multiprocessing has spawned, such as a rank.
    # Workers cannot import it, but cloudpickle knows that only of "__main__".
    if getattr(script := sys.modules.get("__mp_main__"), "__name__", None) == "__mp_main__":
        cloudpickle.register_pickle_by_value(script)
    try:
        Pickler(file := io.BytesIO()).dump(augmenter)
    except Exception as error:
        raise ConfigError(
            f"the augmenter cannot be sent to workers ({error}): have it use no open file, "
            "lock, feed or model, or leave out workers."
        ) from error
    return file.getvalue()


def load_augmenter(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise ConfigError(
            f"a worker cannot load the augmenter ({error}): define it in your script or in a "
            "module on sys.path, or leave out workers."
        ) from error


class WorkerTraceback(Exception):
    """Shows where an error arose, as its cause."""


def _without_init(kind: type[BaseException], args: Any, attributes: Any) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


class _ErrorParts(NamedTuple):
    """Pickle would call the class with the error's `args`, which not every `__init__` takes."""

    error: BaseException
    attributes: dict[str, Any]

    def __reduce__(self) -> Any:
        return _without_init, (type(self.error), self.error.args, self.attributes)


class Failure:
    """An error as plain data. If the pool itself could not unpickle one, it would break."""

    def __init__(self, error: BaseException) -> None:
        import cloudpickle

        self._name, self._message = type(error).__name__, str(error)
        self._traceback = "".join(traceback.format_exception(error))
        self._pickles = []
        for form in (error, _ErrorParts(error, vars(error)), _ErrorParts(error, {})):
            with contextlib.suppress(Exception):
                self._pickles.append(cloudpickle.dumps(form))

    def as_error(self) -> BaseException:
        """Of the original's class, if a copy of it has the same message but for addresses."""
        error: BaseException = Error(f"the augmenter raised {self._name}: {self._message}")
        for pickled in self._pickles:
            with contextlib.suppress(Exception):
                copy = pickle.loads(pickled)
                if _ADDRESS.sub("", str(copy)) == _ADDRESS.sub("", self._message):
                    error = copy
                    break
        error.__cause__ = WorkerTraceback(f"\n{self._traceback}")
        return error
