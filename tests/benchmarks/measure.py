"""Starfeed's side: what a Python loop sees, and what the daemon takes."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import psutil

import starfeed
from benchmarks.baseline import make_augmenter

WARM_UP_BATCHES = 24
BYTES_IN_FLIGHT = 128 << 20


def floor_rate(patch_bytes, cores, seconds):
    """Patches a second if all cores only filled their arrays, in memory as cold as a stream's."""

    def fill(memory):
        memory.fill(1)
        patches, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            ctypes.memset(memory[patches % len(memory)].ctypes.data, 0, patch_bytes)
            patches += 1
        return patches / elapsed

    with ThreadPoolExecutor(cores) as threads:
        shape = (1 + BYTES_IN_FLIGHT // cores // patch_bytes, patch_bytes)
        return sum(threads.map(fill, [np.empty(shape, np.uint8) for _ in range(cores)]))


def paused_cpu_share(config, seconds):
    """Of one core, for the daemon and the client, with a stream open that nobody reads."""
    with starfeed.local(config, log_level="warning") as feed, feed.stream() as stream:

        def used():
            return np.array([sum(psutil.Process(feed.pid).cpu_times()[:2]), time.process_time()])

        next(stream)
        time.sleep(1)
        before = used()
        time.sleep(seconds)
        return (used() - before) / seconds


def ways_in(run, workload):
    """Each gives a rate, from the seconds to take."""
    ways = {
        "shm": lambda seconds: run.rate("shm", seconds),
        "grpc": lambda seconds: run.rate("grpc", seconds),
    }
    if workload.warps:
        return ways
    augmenter = make_augmenter(workload)
    return ways | {
        "the augmenter": lambda seconds: run.rate("shm", seconds, augment=[], augmenter=augmenter),
        "an idle augmenter": lambda seconds: run.rate(
            "shm", seconds, augment=[], augmenter=lambda x, y: (x, y)
        ),
    }


class Run:
    """One daemon. Every measurement goes on to new indices, so no batch is made twice."""

    def __init__(self, config, simd=None):
        started = time.perf_counter()
        with mock.patch.dict(os.environ, {"STARFEED_SIMD": simd} if simd else {}):
            self._feed = starfeed.local(config, log_level="warning", listen="127.0.0.1:0")
        with self._feed.stream() as stream:
            batch = next(stream)
            self.first_batch_seconds = time.perf_counter() - started
        self.patch_bytes = sum(getattr(batch, name)[0].nbytes for name in stream.shapes)
        self._daemon = psutil.Process(self._feed.pid)
        self._next_index = 1000
        self.peak_bytes = 0

    def _stream(self, transport, **recipe):
        self._next_index += 10**9
        return self._feed.stream(self._next_index, transport=transport, **recipe)

    def _resident_bytes(self):
        """Shared memory included."""
        resident = self._daemon.memory_info().rss
        self.peak_bytes = max(self.peak_bytes, resident)
        return resident

    def rate(self, transport, seconds, after_a_write=False, **recipe):
        with self._stream(transport, **recipe) as stream:
            if after_a_write:
                next(stream).dist_and_mask.flat[0] = 1
            for _ in zip(range(WARM_UP_BATCHES), stream, strict=False):
                pass
            patches, started = 0, time.perf_counter()
            for batch in stream:
                patches += len(batch.dist_and_mask)
                if (elapsed := time.perf_counter() - started) > seconds:
                    break
            self._resident_bytes()
            return patches / elapsed

    def memory_over(self, batches):
        """The daemon's and the client's resident bytes after each tenth of the batches."""
        samples = []
        with self._stream("shm") as stream:
            for count, _ in zip(range(1, batches + 1), stream, strict=False):
                if count % max(batches // 10, 1) == 0:
                    samples.append((self._resident_bytes(), psutil.Process().memory_info().rss))
        return samples

    def close(self):
        self._feed.close()
