"""A stream's `state()` and `stats()`."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import starfeed
from support.data import batch_bytes


def test_resuming_under_any_world_size_skips_and_repeats_nothing(feed, caplog):
    random = np.random.default_rng(0)
    state, seen = feed.stream(start=np.int64(5)).state(), []
    for world_size, steps in random.integers(1, 5, (8, 2)):
        ranks = [
            feed.stream(resume=state, rank=r, world_size=world_size) for r in range(world_size)
        ]
        seen += [next(stream).index for _ in range(steps) for stream in ranks]
        (state,) = {json.dumps(stream.state()) for stream in ranks}
    assert seen == list(range(5, 5 + len(seen)))
    assert batch_bytes(next(feed.stream(resume=state))) == batch_bytes(feed.batch(seen[-1] + 1))
    assert len(state) < 200
    assert not caplog.records


def test_a_changed_recipe_is_reported_and_repeats_no_sample(feed, caplog):
    assert next(feed.stream(resume=feed.stream(start=7).state(), batch_size=4)).index == 4
    assert "the fingerprint has changed" in caplog.text


def test_a_version_1_checkpoint(feed):
    saved = '{"version": 1, "split": "train", "index": 12, "batch_size": 2, "fingerprint": "00"}'
    assert next(feed.stream(resume=saved)).index == 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {"version": 2}, "upgrade Starfeed"),
        (lambda state: state | {"index": -1}, "resume's index must be"),
        (lambda state: state | {"split": "validation"}, "pass split='validation'"),
        (lambda state: {"index": 3}, "must be a dict from stream.state"),
        (lambda state: "{", "must be a dict from stream.state"),
        (lambda state: 3, "must be a dict from stream.state"),
    ],
)
def test_bad_checkpoints(feed, change, message):
    with pytest.raises(starfeed.ConfigError, match=message):
        feed.stream(resume=change(feed.stream().state()))


def test_start_and_resume_exclude_each_other(feed):
    with pytest.raises(starfeed.ConfigError, match="keep one of them"):
        feed.stream(3, resume=feed.stream().state())


def test_stats_tell_waiting_from_working(feed, monkeypatch):
    clock = iter([10, 11, 14, 15, 20, 22])
    monkeypatch.setattr(
        "starfeed._api.stream.time", SimpleNamespace(perf_counter=lambda: next(clock))
    )
    stream = feed.stream()
    assert stream.stats().wait_share == stream.stats().patches_per_second == 0
    next(stream), next(stream)
    assert str(stream.stats(reset=True)) == "0.8 patches/s, waiting for data 40.0% of the time"
    next(stream)
    assert stream.stats() == starfeed.Stats(batches=1, patches=2, seconds=2, wait_seconds=2)


@pytest.mark.parametrize("taken", range(4))
def test_a_checkpoint_shortens_only_its_own_validation_pass(feed, taken):
    options = {"split": "validation", "batch_size": 1}
    first = feed.stream(**options)
    for _ in range(taken):
        next(first)
    resumed = feed.stream(resume=first.state(), **options)
    passes = [[batch.index for batch in resumed] for _ in range(3)]
    assert passes == [[0, 1, 2][taken:], [0, 1, 2], [0, 1, 2]]
    assert len(resumed) == 3
