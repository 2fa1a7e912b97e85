"""An augmenter runs ahead of the loop, on a thread or in worker processes."""

import concurrent.futures
import gc
import multiprocessing
import os
import sys
import threading
import traceback
import types

import numpy as np
import psutil
import pytest

import starfeed
from support.data import batch_bytes
from support.processes import PATIENCE, client, eventually, has_ended, output_of, running, status_of


class Counting:
    def __init__(self):
        self.patches, self.threads = [], set()

    def __call__(self, x, y):
        self.patches.append(x.copy())
        self.threads.add(threading.get_ident())
        return x, y


def test_a_thread_calls_it_in_order_from_the_first_next_on_and_not_far_ahead(feed):
    counting = Counting()
    with feed.stream(count=9, augmenter=counting) as stream:
        assert counting.patches == []
        batches = [next(stream)]
        eventually(lambda: len(counting.patches) == 6)
        assert stream.state()["index"] == 1
        batches += stream
    np.testing.assert_array_equal(
        counting.patches, np.concatenate([b.image for b in batches])[..., 0]
    )
    assert len(counting.threads - {threading.get_ident()}) == len(counting.threads) == 1


def test_one_batch_calls_it_in_the_caller(feed):
    feed.batch(0, augmenter=(counting := Counting()))
    assert counting.threads == {threading.get_ident()}


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_comes_at_its_batch_with_its_traceback(feed, workers):
    bad = feed.batch(2).image[1, ..., 0]

    def picky_augmenter(x, y):
        return (x, y) if not np.array_equal(x, bad) else {}["mine"]

    with feed.stream(augmenter=picky_augmenter, workers=workers) as stream:
        assert [next(stream).index for _ in range(2)] == [0, 1]
        for _ in range(2):
            with pytest.raises(KeyError, match="mine") as raised:
                next(stream)
            assert "in picky_augmenter" in "".join(traceback.format_exception(raised.value))
        assert stream.state()["index"] == 2


class TwoArguments(Exception):
    def __init__(self, what, why):
        super().__init__(f"{what}: {why}")
        self.why = why


class OwnWording(Exception):
    def __init__(self, why):
        super().__init__(f"bad patch: {why}")


class HoldsLock(Exception):
    def __init__(self, why):
        super().__init__(why)
        self.lock = threading.Lock()


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: TwoArguments("patch", "dark"), TwoArguments, "^patch: dark$"),
        (lambda: OwnWording("dark"), OwnWording, "^bad patch: dark$"),
        (lambda: HoldsLock("dark"), HoldsLock, "^dark$"),
        (lambda: ValueError("dark", threading.Lock()), starfeed.Error, "raised ValueError: .'dark"),
        (lambda: concurrent.futures.BrokenExecutor("own"), RuntimeError, "^own$"),
    ],
)
def test_no_error_of_a_worker_passes_for_its_death(feed, make, kind, message):
    def raising_augmenter(x, y):
        raise make()

    with feed.stream(augmenter=raising_augmenter, workers=2) as stream:
        with pytest.raises(kind, match=message) as raised:
            next(stream)
        assert "in raising_augmenter" in "".join(traceback.format_exception(raised.value))
        assert kind is not TwoArguments or raised.value.why == "dark"


@pytest.mark.parametrize("workers", [1, 2])
def test_pixels_that_are_not_finite_never_reach_the_loop(feed, workers):
    bad = feed.batch(1)
    patch = bad.image[1, ..., 0]

    def augmenter(x, y):
        x[3, 4] = np.nan if np.array_equal(x, patch) else 0
        return x, y

    with feed.stream(augmenter=augmenter, workers=workers) as stream:
        assert next(stream).index == 0
        for _ in range(2):
            with pytest.raises(starfeed.DataError, match=f"NaN or .* of {bad.sources[1].name}"):
                next(stream)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e39, 1j, None])
def test_values_that_a_network_cannot_take(feed, dtype, value):
    with pytest.raises(starfeed.DataError, match=r"NaN or infinite|return real numbers"):
        feed.batch(0, dtype=dtype, augmenter=lambda x, y: (np.where(y > 0, value, x.tolist()), y))


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_unsigned_labels_keep_what_is_ignored(start, tmp_path, dtype):
    mask = np.arange(-1, 63).reshape(8, 8)
    feed = start(starfeed.write_dataset(tmp_path / "a", [mask], [mask]), [8, 8])
    batch = feed.batch(0, with_labels=True, augmenter=lambda x, y: (x, y.astype(dtype)))
    assert batch_bytes(batch) == batch_bytes(feed.batch(0, with_labels=True))
    assert batch.labels.min() == -1
    mask[7, 7] = 255
    feed = start(starfeed.write_dataset(tmp_path / "b", [mask], [mask]), [8, 8])
    with pytest.raises(starfeed.DataError, match="return int32 labels"):
        feed.batch(0, augmenter=lambda x, y: (x, y.astype("u1")))


@pytest.mark.parametrize("highest", [9, 2**31 - 1, 2**40])
def test_an_augmenter_gets_int32_labels_where_they_fit(start, tmp_path, transport, highest):
    mask, seen = np.arange(64).reshape(8, 8) % 3 // 2 * highest, set()
    data = starfeed.write_dataset(tmp_path / "a", [mask % 7], [mask])
    feed = start(data | {"mask_kind": "labels"}, [8, 8])
    options = {"with_labels": True, "transport": transport}
    batch = feed.batch(0, augmenter=lambda x, y: seen.add(y.dtype.name) or (x, y), **options)
    assert seen == {"int32" if highest < 2**31 else "int64"}
    assert batch_bytes(batch) == batch_bytes(feed.batch(0, **options))


RANK = """
import multiprocessing, sys, numpy as np, starfeed

class Flip:
    def __call__(self, x, y):
        return flipped(x), flipped(y)

def flipped(array):
    return array[::-1]

def rank(config):
    global stream  # It is still open when the rank ends.
    feed = starfeed.local(config)
    stream = feed.stream(augmenter=Flip(), workers=2)
    print(np.array_equal(next(stream).image, feed.batch(0).image[:, ::-1]), flush=True)

if __name__ == "__main__":
    child = multiprocessing.get_context(sys.argv[2]).Process(target=rank, args=sys.argv[1:2])
    child.start()
    child.join()
    sys.exit(child.exitcode)
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_rank_of_multiprocessing_has_workers_and_ends(config, tmp_path, method):
    (script := tmp_path / "train.py").write_text(RANK)
    command = [sys.executable, script, config, method]
    with running(command, start_new_session=True) as process:
        output, log = process.communicate(timeout=PATIENCE)
    assert (process.returncode, output) == (0, "True\n"), log
    assert "Traceback" not in log


def test_an_augmenter_that_workers_cannot_import(feed, monkeypatch):
    monkeypatch.setitem(sys.modules, "nowhere", module := types.ModuleType("nowhere"))
    exec("def augmenter(x, y): return x, y", vars(module))
    with pytest.raises(starfeed.ConfigError, match=r"cannot load the augmenter .*'nowhere'"):
        next(feed.stream(augmenter=module.augmenter, workers=2))


def test_a_worker_that_dies_is_an_error_and_is_replaced(feed, tmp_path):
    (fuse := tmp_path / "fuse").touch()

    def augmenter(x, y):
        if fuse.exists():
            psutil.Process().kill()
        return x, y

    with feed.stream(count=4, augmenter=augmenter, workers=2) as stream:
        with pytest.raises(starfeed.Error, match="a worker of the augmenter has died"):
            next(stream)
        fuse.unlink()
        assert list(map(batch_bytes, stream)) == list(map(batch_bytes, feed.stream(count=4)))


def test_what_workers_refuse(feed):
    lock = threading.Lock()
    with pytest.raises(starfeed.ConfigError, match="cannot be sent to workers"):
        feed.stream(augmenter=lambda x, y: lock and (x, y), workers=2)
    with pytest.raises(starfeed.ConfigError, match="workers, unless"):
        feed.stream(augmenter=lambda x, y: (x, y), workers="many")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stream_that_is_dropped_leaves_nothing(serve, workers):
    def augmenter(x, y):
        return x * 0 + os.getpid(), y

    with starfeed.connect(serve().address) as feed:
        pid = int(next(feed.stream(augmenter=augmenter, workers=workers)).image.max())
        gc.collect()
        eventually(lambda: status_of(feed.address)["streams"] == [])
        assert (pid == os.getpid()) == (workers == 1)
        eventually(lambda: workers == 1 or has_ended(pid))


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_skips_and_repeats_nothing(config, workers):
    script = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def augmenter(x, y):
            time.sleep(0.02)
            return x, y
        feed = starfeed.local(sys.argv[1])
        stream = feed.stream(count=12, augmenter=augmenter, workers=int(sys.argv[2]))
        indices = [next(stream).index]
        interrupt = getattr(os, "killpg", lambda _, number: signal.raise_signal(number))
        threading.Timer(0.05, interrupt, (0, signal.SIGINT)).start()
        try:
            indices.extend(batch.index for batch in stream)
            time.sleep(10)
        except KeyboardInterrupt:
            print(indices + [batch.index for batch in stream])
    """
    assert output_of(script, config, workers) == f"{list(range(12))}\n"


def test_workers_end_with_a_trainer_that_is_killed(config):
    script = """
        stream = starfeed.local(sys.argv[1]).stream(augmenter=lambda x, y: (x, y), workers=2)
        print(next(stream).index)
        time.sleep(600)
    """
    with client(script, config) as trainer:
        assert trainer.stdout.readline() == "0\n"
        children = psutil.Process(trainer.pid).children(recursive=True)
        trainer.kill()
        trainer.wait(PATIENCE)
    assert len(children) >= 3
    eventually(lambda: all(has_ended(child.pid) for child in children))
