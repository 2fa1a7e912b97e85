"""A batch as PyTorch tensors, channels first. Importing this imports PyTorch."""

import contextlib
import ctypes
import functools
import math
import sys
from typing import Any

import numpy as np
import torch

from starfeed._api.adapters import dataset_numbers, split_distances
from starfeed._api.batch import Batch
from starfeed._base.errors import ConfigError
from starfeed._deliver.expansion import Operations, find_rows, make_rows, parts_of
from starfeed._wire.buffer_pool import BufferPool
from starfeed._wire.packed import PackedArray


def _channels_first(tensor: Any) -> Any:
    """A view. With movedim, one channel would get strides that cuDNN takes for channels-last."""
    return tensor.squeeze(-1).unsqueeze(1) if tensor.shape[-1] == 1 else tensor.movedim(-1, 1)


def views_of(batch: Batch) -> dict[str, Any]:
    # Of one storage, or a DataLoader's worker would send it twice.
    tensors = split_distances({name: torch.from_numpy(a) for name, a in batch.arrays.items()})
    first = {k: _channels_first(t) if t.ndim == batch.image.ndim else t for k, t in tensors.items()}
    return {"index": batch.index, **first, "dataset": torch.from_numpy(dataset_numbers(batch))}


def checked_device(device: Any) -> Any:
    """Without starting CUDA, which would break a later fork."""
    try:
        device = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ConfigError(f'device is {device!r}: use "cuda", "cuda:1" or "cpu".') from error
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ConfigError(f'device is "{device}", but PyTorch sees {count} GPUs: use another.')
    return device


def is_channels_last(memory_format: Any) -> bool:
    if memory_format not in (torch.contiguous_format, torch.channels_last, torch.channels_last_3d):
        raise ConfigError(
            f"memory_format is {memory_format!r}: use torch.contiguous_format, "
            "torch.channels_last or torch.channels_last_3d."
        )
    return bool(memory_format != torch.contiguous_format)


@functools.cache
def _delivery_stream(device: Any) -> Any:
    """One for good, because PyTorch uses a freed block again only on the stream that it was of."""
    return torch.cuda.Stream(device)


@functools.cache
def _cuda_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _spare_graph_capture() -> None:
    """Or an allocation on this thread would break a CUDA graph that the trainer is capturing."""
    relaxed = ctypes.c_int(2)
    if torch.version.cuda:  # And not ROCm.
        _cuda_driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(relaxed))


class ToDevice:
    """Made on the trainer's thread, whose current GPU "cuda" means."""

    def __init__(self, device: Any, channels_last: bool) -> None:
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        self._device, self._channels_last = device, channels_last
        self._stream = _delivery_stream(device) if device.type == "cuda" else None
        self._buffers = BufferPool()
        self._tables: dict[str, Any] = {}
        self._ops = Operations(
            arange=lambda count: torch.arange(count, device=device),
            as_index=torch.Tensor.long,
            search_right=lambda starts, pixels: torch.searchsorted(starts, pixels, right=True),
            take=torch.Tensor.__getitem__,
            concatenate=torch.cat,
            where=torch.where,
            zeros_like=torch.zeros_like,
        )

    def _upload(self, array: Any) -> Any:
        tensor = torch.from_numpy(array)
        if self._stream is None:
            return tensor.to(self._device)
        # PyTorch uses that memory again only once the copy is done.
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        np.copyto(pinned.numpy(), array)  # On this thread. PyTorch would copy on all cores.
        return pinned.to(self._device, non_blocking=True)

    def _empty(self, shape: tuple[int, ...], like: Any) -> Any:
        if self._device.type != "cpu":
            return like.new_empty(shape)
        # A fresh one costs page faults, and freeing it would take the trainer's time.
        memory = self._buffers.take(math.prod(shape) * like.element_size())
        return torch.from_numpy(memory).view(like.dtype).view(shape)

    def _arranged(self, tensor: Any, has_channels: bool) -> Any:
        if has_channels and not self._channels_last:
            tensor = _channels_first(tensor)
        if not tensor.is_contiguous():
            tensor = self._empty(tuple(tensor.shape), tensor).copy_(tensor)
        return tensor.movedim(-1, 1) if has_channels and self._channels_last else tensor

    def _gathered(self, rows: Any, index: Any, shape: tuple[int, ...]) -> Any:
        """Writes each value once, straight to its place. `shape` is without the channels."""
        channels = rows.shape[1]
        if self._channels_last or channels == 1:
            out = self._empty((len(index), channels), rows)
            return self._arranged(
                torch.index_select(rows, 0, index, out=out).view(*shape, -1), True
            )
        index = index.view(shape[0], 1, -1).expand(-1, channels, -1)
        columns = rows.t().contiguous().expand(shape[0], -1, -1)
        out = torch.gather(columns, 2, index, out=self._empty(tuple(index.shape), rows))
        return out.view(shape[0], channels, *shape[1:])

    def _expanded(self, name: str, array: PackedArray, dimensions: int) -> dict[str, Any]:
        if name not in self._tables:
            self._tables[name] = self._upload(np.array(array.layout.table).ravel())
        segments, codes, values = map(self._upload, parts_of(array))
        index = find_rows(self._ops, segments, array.samples * array.layout.pixels)
        rows = make_rows(self._ops, array.layout, self._tables[name], codes, values)
        if len(array.shape) < dimensions:
            return {name: rows[:, 0].index_select(0, index).view(array.shape)}
        parts = split_distances({name: rows})
        return {k: self._gathered(part, index, array.shape[:-1]) for k, part in parts.items()}

    def __call__(self, batch: Batch) -> tuple[dict[str, Any], Any]:
        """For any one thread. Gives the tensors, and the event after which they are whole."""
        tensors: dict[str, Any] = {"index": batch.index}
        if self._stream:
            torch.cuda.set_device(self._device)  # Or this thread would use the first GPU too.
            _spare_graph_capture()
        with torch.cuda.stream(self._stream) if self._stream else contextlib.nullcontext():
            for name, array in batch.arrays.items():
                if isinstance(array, PackedArray):
                    tensors |= self._expanded(name, array, batch.image.ndim)
                    continue
                for key, part in split_distances({name: self._upload(array)}).items():
                    tensors[key] = self._arranged(part, part.ndim == batch.image.ndim)
            tensors["dataset"] = self._upload(dataset_numbers(batch))
            return tensors, self._stream.record_event() if self._stream else None


def finish(tensors: dict[str, Any], event: Any) -> dict[str, Any]:
    """For the trainer's thread, which does not wait: its CUDA stream does."""
    if event is not None:
        current = torch.cuda.current_stream(tensors["image"].device)
        current.wait_event(event)
        for tensor in filter(torch.is_tensor, tensors.values()):
            tensor.record_stream(current)  # Or its memory could be used again too soon.
    return tensors
