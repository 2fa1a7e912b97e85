"""The steps of a training, on one device or on several, with a checkpoint."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import distributed
from tqdm.auto import tqdm

import starfeed.torch
from starfeed._api.feed import Feed
from starfeed._base.errors import ConfigError, DataError
from starfeed._base.files import replace_files
from starfeed._inference.outputs import DECODERS, GRID, RAYS
from starfeed._training.losses import loss_of
from starfeed._training.network import Network
from starfeed._training.optimizer import Optimizer

_WARM_UP_STEPS = 50
_SHARE_OF_DECAY = 0.7
_LONGEST_GRADIENT = 2.0
_STEPS_PER_REPORT = 10
_CHECKPOINT_SECONDS = 10


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    checkpoint: Path
    identity: str
    """Of all that decides the result. Only a checkpoint with the same one is resumed."""

    def rate_at(self, number: int) -> float:
        left = (self.steps + 1 - number) / self.steps
        return self.rate * min(number / _WARM_UP_STEPS, 1, left / _SHARE_OF_DECAY)


def target_keys(dimensions: int) -> dict[str, Any]:
    """What the network's heads need of a recipe."""
    keys = {"targets": list(DECODERS), "grid": [GRID] * dimensions, "n_rays": RAYS[dimensions]}
    keys |= {"dtype": "float32", "layers": [], "views": None}
    return keys | ({"shape_completion": False} if dimensions == 2 else {"anisotropy": [1, 1, 1]})


def rank_and_world_size() -> tuple[int, int]:
    is_joined = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if is_joined else (0, 1)


def identity_of(checkpoint: Path) -> str | None:
    if not checkpoint.exists():
        return None
    try:
        with safetensors.safe_open(checkpoint, "pt") as file:
            return str(file.metadata()["identity"])
    except (OSError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ConfigError(f"{checkpoint} is damaged ({error}): remove it.") from None


def _fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 doubles the speed where the hardware has it, and is far slower elsewhere."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        can_tell = device.type == "cpu" and hasattr(torch.cpu, "get_capabilities")
        has_it = can_tell and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_it else torch.float32


def _average_gradients(network: Network, world_size: int) -> None:
    gradients = [each.grad for each in network.parameters()]
    flat = torch.cat([each.flatten() for each in gradients]) / world_size
    distributed.all_reduce(flat)
    for each, part in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
        each.copy_(part.view(each.shape))


def _restore(state: Mapping[str, torch.Tensor], schedule: Schedule) -> None:
    """The other ranks may not see the first one's disk."""
    rank, world_size = rank_and_world_size()
    if rank == 0 and identity_of(schedule.checkpoint) == schedule.identity:
        for name, values in safetensors.torch.load_file(schedule.checkpoint).items():
            state[name].copy_(values)
    for values in state.values() if world_size > 1 else ():
        distributed.broadcast(whole := values.contiguous(), 0)
        values.copy_(whole)


def _save(state: Mapping[str, torch.Tensor], schedule: Schedule) -> None:
    tensors = {name: values.contiguous().cpu() for name, values in state.items()}
    content = safetensors.torch.save(tensors, {"identity": schedule.identity})
    replace_files({schedule.checkpoint: content})


def fit(
    network: Network,
    feed: Feed,
    recipe: Mapping[str, Any],
    schedule: Schedule,
    device: torch.device,
    class_weights: Sequence[float] = (),
) -> None:
    rank, world_size = rank_and_world_size()
    dtype, weights = _fast_dtype(device), torch.tensor(class_weights, device=device)
    optimizer = Optimizer(network.to(device), dtype)
    progress = torch.zeros(2, dtype=torch.int64, device=device)  # Steps, and batches of all ranks.
    state = network.state_dict() | optimizer.state | {"progress": progress}
    _restore(state, schedule)
    done, start = progress.tolist()
    if done == schedule.steps:
        return
    # On the CPU, the batches' own memory has the order that the network wants.
    place = (
        {"device": device, "memory_format": network.memory_format} if device.type != "cpu" else {}
    )
    batches = starfeed.torch.Dataset(feed, schedule.steps - done, start=start, **place, **recipe)
    saved, total = time.monotonic(), 0.0
    with tqdm(
        desc="Training", total=schedule.steps, initial=done, disable=rank > 0, mininterval=1
    ) as bar:
        for number, batch in enumerate(batches, done + 1):
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                output = network(batch["image"])
            (loss := loss_of(output, batch, weights)).backward()
            if world_size > 1:
                _average_gradients(network, world_size)
            torch.nn.utils.clip_grad_norm_(network.parameters(), _LONGEST_GRADIENT)
            optimizer.step(number, schedule.rate_at(number))
            progress[0], progress[1], total = (
                number,
                progress[1] + world_size,
                total + loss.detach(),
            )
            bar.update()
            if number % _STEPS_PER_REPORT and number < schedule.steps:
                continue
            if not math.isfinite(total):
                raise DataError("the loss is not finite: look at the data with `starfeed check`.")
            bar.set_postfix(
                loss=total.item() / ((number - 1) % _STEPS_PER_REPORT + 1), refresh=False
            )
            is_due = time.monotonic() - saved > _CHECKPOINT_SECONDS or number == schedule.steps
            if is_due and rank == 0:
                _save(state, schedule)
                saved = time.monotonic()
            total = 0.0
