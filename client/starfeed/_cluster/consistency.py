"""Whether two daemons make the same batches, and if not, what differs."""

import json
from typing import Any, NamedTuple

from starfeed._base.errors import ConfigError, DataError, Error
from starfeed.v1 import starfeed_pb2 as pb

_COUNTS = {
    "dimensions": "dimensions",
    "channels": "channels",
    "train_images": "training images",
    "validation_images": "validation images",
    "objects": "objects",
}


class Reference(NamedTuple):
    """The first daemon of a feed. The others must have its data, and agree with its recipe."""

    address: str
    status: pb.GetStatusResponse


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) < 200 else f"{text[:200]}..."


def _differences(given: Any, other: Any, path: str = "") -> list[str]:
    if given == other:
        return []
    if isinstance(given, dict) and isinstance(other, dict) and (not path or given.keys() & other):
        parts = [(given.get(k), other.get(k), f"{path}.{k}".lstrip(".")) for k in given | other]
    elif path == "augment" and len(given) == len(other):
        parts = [(*pair, f"{path}[{i}]") for i, pair in enumerate(zip(given, other, strict=True))]
    else:
        return [f"{path} is {_shown(given)}, not {_shown(other)}"]
    return [text for part in parts for text in _differences(*part)]


def _introduce(address: str, other_address: str, what: str) -> str:
    if address == other_address:
        return f"the daemon at {address} came back with {what}"
    return f"the daemon at {address} has {what} than the one at {other_address}"


def data_error(address: str, given: pb.DataSummary, reference: Reference) -> Error | None:
    other_address, other = reference.address, reference.status.data
    if given.fingerprint == other.fingerprint:
        return None
    found = [
        f"{getattr(given, key)} {noun}, not {getattr(other, key)}"
        for key, noun in _COUNTS.items()
        if getattr(given, key) != getattr(other, key)
    ]
    settings = (json.loads(each.preparation_json) | {"largest_value": 0} for each in (given, other))
    try:
        found += _differences(*settings)
    except json.JSONDecodeError:
        return Error(f"the daemon at {address} cannot be read: match their versions.")
    what = "; ".join(found) or "as many images, but other names, pixels, masks or classes"
    return DataError(
        f"{_introduce(address, other_address, 'other data')} ({what}): give all the same files "
        "and `data` section, or connect anew."
    )


def stream_error(
    address: str, given: pb.Opened, other_address: str, other: pb.Opened
) -> Error | None:
    """For daemons with the same data. Another back end alone is no error."""
    if given.arithmetic_version != other.arithmetic_version:
        return ConfigError(
            f"{_introduce(address, other_address, 'another version')}, which makes other batches: "
            "run one version of Starfeed on all, or connect anew."
        )
    if found := _differences(json.loads(given.recipe_json), json.loads(other.recipe_json)):
        return ConfigError(
            f"{_introduce(address, other_address, 'another recipe')} ({'; '.join(found)}): give "
            "all the same config, or pass those keys to the stream."
        )
    shapes = [[(a.name, a.dtype, list(a.shape)) for a in each.arrays] for each in (given, other)]
    if shapes[0] != shapes[1] or (
        given.backend == other.backend and given.fingerprint != other.fingerprint
    ):
        return DataError(
            f"{_introduce(address, other_address, 'other data')}: give all the same files and "
            "config, or connect anew."
        )
    return None
