"""An augmenter runs ahead of the loop, on a thread or in worker processes."""

import gc
import os
import random
import threading
import traceback

import numpy as np
import psutil
import pytest

import starfeed
from support.data import batch_bytes
from support.processes import PATIENCE, client, eventually, has_ended, output_of, status_of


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


def test_workers_seed_every_generator_for_each_sample(feed, tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text(
        "import numpy as np\nrng = np.random.default_rng()\ndef draw(): return rng.random()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import own_module

    new, old, plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    held = {"deep": [np.random.default_rng(0)]}

    def augmenter(x, y):
        draws = [np.random.rand, random.random, new.random, old.rand, plain.random]
        x[0, :7] = [draw() for draw in (*draws, held["deep"][0].random, own_module.draw)]
        return x[::-1], y[::-1]

    def batches(**options):
        return list(feed.stream(augmenter=augmenter, with_labels=True, **{"count": 6} | options))

    two = batches(workers=2)
    assert list(map(batch_bytes, batches(workers=3))) == list(map(batch_bytes, two))
    assert batch_bytes(batches(workers="auto", start=4, count=1)[0]) == batch_bytes(two[4])
    drawn = np.array([batch.image[:, -1, :7] for batch in two + batches(workers=2, seed=1)])
    assert len(np.unique(drawn)) == drawn.size
    flipped = feed.batch(5, with_labels=True, augmenter=lambda x, y: (x[::-1], y[::-1]))
    np.testing.assert_array_equal(two[5].dist_and_mask, flipped.dist_and_mask)
    np.testing.assert_array_equal(two[5].labels, flipped.labels)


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
