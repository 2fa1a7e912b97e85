"""`starfeed.torch`, under real workers and real DDP."""

import copy
import itertools
import json
import os
import random
import threading
from unittest import mock

import numpy as np
import psutil
import pytest

import starfeed
from support.processes import PATIENCE, client, eventually

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]


def loader_of(dataset, workers, method="fork", **options):
    from torch.utils.data import DataLoader

    options |= {"multiprocessing_context": method, "timeout": PATIENCE} if workers else {}
    return DataLoader(dataset, batch_size=None, num_workers=workers, **options)


def indices(batches):
    return [batch["index"] for batch in batches]


def flipped(x, y):
    return x[::-1], y[::-1]


RNG = np.random.default_rng()


def sampling(x, y):
    import torch

    x[0, :4] = RNG.random(), np.random.rand(), random.random(), torch.rand(()).item()
    return x, y


@pytest.mark.parametrize(("method", "persistent"), [("fork", 0), ("fork", 1), ("spawn", 0)])
def test_a_loaders_workers_change_no_random_number_and_repeat_none(feed, method, persistent):
    def numbers(workers):
        dataset = starfeed.torch.Dataset(feed, 4, augmenter=sampling)
        loader = loader_of(dataset, workers, method, persistent_workers=workers and persistent)
        return np.array([batch["image"][:, 0, 0, :4] for _ in range(2) for batch in loader])

    alone = numbers(0)
    assert len(np.unique(alone)) == alone.size == 64
    np.testing.assert_array_equal(numbers(2), alone)


def test_the_trainer_keeps_its_random_numbers(feed):
    import torch

    generator = torch.Generator()

    def augmenter(x, y):
        return x * 0 + torch.rand((), generator=generator).item() + torch.rand(()).item(), y

    before = torch.get_rng_state(), generator.get_state()
    images = [[b.image for b in feed.stream(0, 3, augmenter=augmenter, workers=n)] for n in (1, 2)]
    np.testing.assert_array_equal(*images)
    assert len(np.unique(images)) == 6
    assert all(map(torch.equal, before, (torch.get_rng_state(), generator.get_state())))


@pytest.mark.parametrize(
    ("workers", "method", "persistent"),
    [
        (0, None, False),
        (3, "fork", False),
        (2, "fork", True),
        (2, "spawn", False),
        (2, "spawn", True),
    ],
)
def test_epochs_follow_each_other_channels_first(feed, workers, method, persistent):
    options = {"with_labels": True, "n_classes": 1, "augmenter": flipped}
    dataset = starfeed.torch.Dataset(feed, 5, start=3, **options)
    loader = loader_of(dataset, workers, method, persistent_workers=persistent)
    batches = [*loader, *loader]
    assert (len(loader), dataset.state_dict()["index"]) == (5, 13)
    for batch, expected in zip(batches, feed.stream(3, 10, **options), strict=True):
        assert batch.pop("index") == expected.index
        np.testing.assert_array_equal(batch.pop("labels"), expected.labels)
        assert batch.pop("dataset").tolist() == [each.dataset_number for each in expected.sources]
        assert len(batch) == 5
        for name, tensor in batch.items():
            np.testing.assert_array_equal(tensor, np.moveaxis(getattr(expected, name), -1, 1))
    dataset.load_state_dict(dataset.state_dict() | {"index": 100})
    assert indices(loader) == list(range(100, 105))
    assert indices(loader_of(dataset, 1)) == list(range(105, 110))


def test_validation_is_whole_in_every_pass_and_on_every_rank(feed):
    dataset = starfeed.torch.Dataset(feed, split="validation", rank=1, world_size=2)
    assert [indices(loader_of(dataset, workers)) for workers in (3, 0, 0)] == [[0, 1]] * 3


@pytest.mark.parametrize("workers", [0, 2])
def test_resuming_within_an_epoch_under_another_world_size(feed, workers):
    dataset = starfeed.torch.Dataset(feed, 20, rank=1, world_size=2)
    running_pass = iter(loader_of(dataset, workers))
    batches = [next(running_pass) for _ in range(3)]
    assert indices(batches) == [1, 3, 5]
    state = json.loads(json.dumps(dataset.state_dict(batches[-1])))
    if workers:
        with pytest.raises(starfeed.ConfigError, match=r"state_dict\(batch\)"):
            dataset.state_dict()
    else:
        assert dataset.state_dict() == state
    resumed = starfeed.torch.Dataset(feed, 20)
    resumed.load_state_dict(state)
    loader = loader_of(resumed, workers)
    assert (indices(loader), indices(loader)) == (list(range(6, 23)), list(range(23, 43)))


@pytest.mark.parametrize("within_epoch", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_torchdatas_loader_resumes(feed, workers, within_epoch):
    from torchdata.stateful_dataloader import StatefulDataLoader

    first, second = (
        StatefulDataLoader(starfeed.torch.Dataset(feed, 7), batch_size=None, num_workers=workers)
        for _ in range(2)
    )
    seen = indices(first)
    if within_epoch:
        running_pass = iter(first)
        seen += indices(next(running_pass) for _ in range(3))
    second.load_state_dict(first.state_dict())
    assert seen + indices(second) + indices(second) == list(range(21))


def test_a_workers_own_state_needs_the_same_world_size(feed):
    dataset = starfeed.torch.Dataset(feed, 7)
    with pytest.raises(starfeed.ConfigError, match="same world size"):
        dataset.load_state_dict(dataset.state_dict() | {"worker_taken": 2, "world_size": 2})


def test_a_deep_copy_goes_on_by_itself(feed):
    dataset = starfeed.torch.Dataset(feed, 2)
    loader = loader_of(copy.deepcopy(dataset), 1)
    assert [indices(each) for each in (loader, loader, dataset)] == [[0, 1], [2, 3], [0, 1]]


@pytest.mark.parametrize("device", [None, "cpu"])
def test_the_epochs_of_a_stream_go_on_where_the_last_stopped(feed, device):
    dataset = starfeed.torch.Dataset(feed.stream(2, rank=1, world_size=2), 3, device=device)
    first = next(iter(dataset))
    np.testing.assert_array_equal(first["dist"], np.moveaxis(feed.batch(3).dist, -1, 1))
    assert (len(dataset), indices(loader_of(dataset, 0))) == (3, [5, 7, 9])
    state = json.loads(json.dumps(dataset.state_dict()))
    assert indices(dataset) == [11, 13, 15]
    with pytest.raises(starfeed.ConfigError, match="open it with resume=state"):
        dataset.load_state_dict(state)
    for source in (feed.stream(resume=state), feed):
        (resumed := starfeed.torch.Dataset(source, 2)).load_state_dict(state)
        assert indices(resumed) == [10, 11]

    counted = starfeed.torch.Dataset(feed.stream(count=2), device=device)
    assert indices(counted) == [0, 1]
    with pytest.raises(starfeed.ConfigError, match="the stream has ended"):
        indices(counted)
    validation = starfeed.torch.Dataset(feed.stream(split="validation"), device=device)
    next(iter(validation))
    assert [indices(validation) for _ in range(2)] == [[0, 1]] * 2


def test_what_a_stream_cannot_do_is_refused(feed):
    for method in ("fork", "spawn"):
        with pytest.raises(starfeed.ConfigError, match="give the Dataset the feed"):
            indices(loader_of(starfeed.torch.Dataset(feed.stream(), 2), 1, method))
    for wrong in ({"start": 4}, {"rank": 0}, {"seed": 1}):
        with pytest.raises(starfeed.ConfigError, match=f"{min(wrong)} cannot change an open"):
            starfeed.torch.Dataset(feed.stream(), 2, **wrong)
    with pytest.raises(starfeed.ConfigError, match="pass steps_per_epoch"):
        starfeed.torch.Dataset(feed.stream())
    with pytest.raises(starfeed.ConfigError, match=r"expected a Feed .* got a list"):
        starfeed.torch.Dataset([], 2)


def run_rank(rank, dataset, folder, workers):
    import torch

    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/meeting", rank=rank, world_size=2
    )
    loader = loader_of(dataset, workers)
    (folder / f"{rank}.json").write_text(json.dumps(indices(loader) + indices(loader)))
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(("method", "workers"), [("fork", 0), ("fork", 1), ("spawn", 1)])
def test_ranks_that_are_started_after_the_data_set(feed, tmp_path, monkeypatch, method, workers):
    import torch.multiprocessing

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dataset = starfeed.torch.Dataset(feed, 2)
    dataset.load_state_dict(dataset.state_dict() | {"index": 10})
    torch.multiprocessing.start_processes(
        run_rank, (dataset, tmp_path, workers), 2, start_method=method
    )
    seen = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert seen == [[10, 12, 14, 16], [11, 13, 15, 17]]


DDP = """
    import json, torch
    rank, method = int(sys.argv[3]), sys.argv[4]
    feed = starfeed.connect(sys.argv[1])
    dataset = starfeed.torch.Dataset(feed, 5)
    torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(1, 12, 2, stride=2))
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context=method
    )
    seen = []
    for epoch in range(2):
        for batch in loader:
            (model(batch["image"]) - batch["dist"]).abs().mean().backward()
            seen.append(batch["index"])
    print(json.dumps([seen, dataset.state_dict()["index"], model.module.weight.grad.sum().item()]))
    torch.distributed.destroy_process_group()
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_two_ranks_share_out_the_batches(feed, tmp_path, monkeypatch, method):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    common = DDP, feed.address, f"file://{tmp_path}/meeting"
    with client(*common, 0, method) as first, client(*common, 1, method) as second:
        outputs = [rank.communicate(timeout=2 * PATIENCE) for rank in (first, second)]
    assert all(output for output, _ in outputs), outputs
    zero, one = (json.loads(output) for output, _ in outputs)
    assert (zero[0], one[0]) == (list(range(0, 20, 2)), list(range(1, 20, 2)))
    assert zero[1:] == one[1:] == [20, zero[2]]


class Marker:
    """Writes its number and its process into the image."""

    number = 1

    def __call__(self, x, y):
        x[0, :2] = self.number, os.getpid()
        return x, y


@pytest.mark.parametrize("device", [None, "cpu"])
def test_an_augmenters_workers_stay_until_it_changes(feed, device):
    marker = Marker()
    marker.number = 2
    dataset = starfeed.torch.Dataset(feed, 5, augmenter=marker, workers=2, device=device)
    epochs = [list(dataset), list(itertools.islice(dataset, 2)), list(dataset)]
    assert list(map(indices, epochs)) == [[0, 1, 2, 3, 4], [5, 6], [10, 11, 12, 13, 14]]
    for batch in epochs[-1]:
        np.testing.assert_array_equal(batch["prob"][:, 0], feed.batch(batch["index"]).prob[..., 0])
    workers = {int(b["image"][i, 0, 0, 1]) for epoch in epochs for b in epoch for i in (0, 1)}
    assert len(workers) <= 2
    assert indices(copy.deepcopy(dataset))[0] == 15

    marker.number = 3
    assert {int(batch["image"][0, 0, 0, 0]) for batch in dataset} == {3}
    eventually(lambda: not any(map(psutil.pid_exists, workers)))


def test_kept_workers_end_with_the_feed(config):
    with starfeed.local(config) as feed:
        dataset = starfeed.torch.Dataset(feed, 2, augmenter=Marker(), workers=2)
        workers = {int(batch["image"][0, 0, 0, 1]) for batch in dataset}
    eventually(lambda: not any(map(psutil.pid_exists, workers)))
    with pytest.raises(starfeed.Unavailable, match="closed"):
        list(dataset)


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "split": "validation"}])
def test_an_augmenter_that_no_worker_gets_is_not_pickled(feed, options):
    lock = threading.Lock()
    dataset = starfeed.torch.Dataset(feed, 2, augmenter=lambda x, y: lock and (x, y), **options)
    assert indices(dataset) == [0, 1]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_one_channel_is_not_taken_for_channels_last(feed, monkeypatch, device, packed):
    import torch

    monkeypatch.setattr("starfeed._deliver.expansion.is_worth_packing", lambda _: packed)
    batch = next(iter(starfeed.torch.Dataset(feed, 1, device=device)))
    for name in ("image", "prob", *["dist_mask"] * bool(device)):
        assert batch[name].stride() == torch.empty(batch[name].shape).stride()
        assert torch.nn.Conv2d(1, 2, 1)(batch[name]).is_contiguous()


def test_all_passes_deliver_on_one_stream_from_a_thread_that_spares_graphs(feed, monkeypatch):
    """CUDA is imitated, and the tensors stay on the CPU."""
    import torch

    from starfeed._deliver import to_torch

    modes, cuda, empty = set(), mock.MagicMock(), torch.empty
    driver = mock.Mock()
    driver.cuThreadExchangeStreamCaptureMode = lambda mode: modes.add(
        (threading.current_thread() is threading.main_thread(), mode._obj.value)
    )
    cuda.device_count.return_value = 1
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory, **k: empty(*a, **k))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: tensor)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None)
    monkeypatch.setattr("starfeed._deliver.expansion.is_worth_packing", lambda _: False)
    monkeypatch.setattr(to_torch, "_cuda_driver", lambda: driver)
    dataset = starfeed.torch.Dataset(feed, 2, device="cuda:0")
    try:
        batches = [batch for _ in range(3) for batch in dataset]
    finally:
        to_torch._delivery_stream.cache_clear()
    assert cuda.Stream.call_count == 1
    assert modes == {(False, 2)}
    np.testing.assert_array_equal(batches[5]["dist"].movedim(1, -1), feed.batch(5).dist)
