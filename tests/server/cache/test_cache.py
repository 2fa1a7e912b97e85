"""Data beyond memory_limit gives the same batches from the cache, whatever befalls that."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import tifffile

import starfeed
from starfeed._process.local_daemon import find_binary
from support.data import RAW, batch_bytes, blobs, write_pairs
from support.fleets import scrape
from support.processes import eventually, free_address, running, starfeed_command

SMALL = {"memory_limit": "1MiB"}


@pytest.fixture
def config(tmp_path):
    data = write_pairs(tmp_path, [blobs((40, 100, 120), seed, ignored=True) for seed in range(2)])
    data["mask_kind"] = "labels"  # Some tests tile a mask.
    keys = {"data": data, "patch_size": [8, 24, 24], "n_rays": 8, "cache_dir": "cache"}
    (tmp_path / "c.yaml").write_text(json.dumps(keys, default=str))
    return tmp_path / "c.yaml"


def entries(config):
    return sorted((config.parent / "cache/data").iterdir())


def batches(config, **keys):
    with starfeed.local(config, **keys) as feed:
        return [batch_bytes(batch) for batch in feed.stream(count=10, with_labels=True)]


@pytest.mark.parametrize("device", ["cpu", "opencl:cpu"])
@pytest.mark.parametrize(
    ("shape", "patch"), [((3, 500, 300), [64, 40]), ((2, 9, 90, 300), [12, 20, 16])]
)
def test_the_batches_are_identical(start, tmp_path, device, shape, patch):
    masks = [
        np.stack([blobs(shape[1:], seed, ignored=True) for seed in range(shape[0])]),
        np.zeros(shape, "u1"),
    ]
    masks[1][..., -1, 150] = 1
    images = np.random.default_rng(0).random((2, *shape, 2), "f4")
    data = write_pairs(tmp_path, masks, images, photometric="minisblack")
    data |= {"classes": data["masks"].with_name("classes"), "validation": 0.5}
    write_pairs(tmp_path / "other", [np.abs(mask) % 3 for mask in masks])["masks"].rename(
        data["classes"]
    )
    keys = {"data_gen_device": device, "cache_dir": tmp_path / "cache", "n_rays": 8, "n_classes": 2}
    feeds = [start(data, patch, **keys), start(data, patch, **keys, **SMALL)]
    assert len(list((tmp_path / "cache/data").iterdir())) == 2
    warps = [
        "flip_rot90",
        "rotate",
        {"scale": {"factor": [0.3, 2]}},
        "translate",
        "elastic",
        "noise",
    ]
    recipes = [
        {},
        {"split": "validation"},
        {"augment": warps},
        {"augment": warps, "border": "ignore"},
    ]
    if len(patch) == 2:
        recipes.append({"augment": warps, "shape_completion": True, "completion_crop": 4})
    for recipe in recipes:
        streams = [feed.stream(count=8, with_labels=True, **recipe) for feed in feeds]
        assert streams[0].fingerprint == streams[1].fingerprint
        for expected, got in zip(*streams, strict=True):
            assert batch_bytes(got) == batch_bytes(expected)


def test_it_is_reused_until_the_files_or_options_change(config):
    def inodes(**keys):
        assert batches(config, **SMALL, **keys) == batches(config, **keys)
        return {(file.name, file.stat().st_mtime_ns) for file in entries(config)}

    image = config.parent / "images/0.tif"
    before = image.read_bytes(), image.stat()
    first = inodes()
    assert inodes(seed=4, patch_size=[4, 4, 4]) == first
    assert image.read_bytes() == before[0]
    tifffile.imwrite(image, tifffile.imread(image)[::-1])
    os.utime(image, ns=(before[1].st_atime_ns, before[1].st_mtime_ns))
    second = inodes()
    assert (len(second), len(second & first)) == (2, 1)
    assert len(inodes(data={"fill_holes": False})) == 4


def scramble(file):
    with open(file, "r+b") as entry:
        for at in range(0, file.stat().st_size * 9 // 10, 20_000):
            entry.seek(at)
            entry.write(b"damage")


@pytest.mark.parametrize("damage", [scramble, lambda file: os.truncate(file, 5000), os.unlink])
def test_damage_is_repaired_at_the_start_and_in_mid_run(config, damage):
    expected = batches(config, **SMALL)
    damage(entries(config)[0])
    assert batches(config, **SMALL) == expected
    with starfeed.local(config, **SMALL) as feed:
        damage(entries(config)[1])
        assert [batch_bytes(b) for b in feed.stream(count=10, with_labels=True)] == expected
        for file in entries(config):
            damage(file)
        (config.parent / "masks/0.tif").touch()
        with pytest.raises(starfeed.DataError, match=r"0\.tif or its mask changed while"):
            feed.batch(0)


def test_daemons_may_convert_at_once(config):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: batches(config, **SMALL), range(4)))
    assert results == [batches(config)] * 4
    assert [file.suffix for file in entries(config)] == [".chunks"] * 2


def test_a_kill_during_conversion_leaves_nothing_partial(config):
    write_pairs(config.parent, [np.tile(blobs((40, 100, 120), 0), (4, 4, 4)).astype("u1")])
    with running(
        [find_binary(), "check", config, "--set=memory_limit=1MiB", "--set=threads=1"]
    ) as first:
        eventually(lambda: list(config.parent.glob("cache/data/" + "?" * 32 + ".draft")))
        first.kill()
    assert batches(config, **SMALL) == batches(config)
    assert [file.suffix for file in entries(config)] == [".chunks"] * 2


def check(config, *before, **options):
    command = [*before, find_binary(), "check", config, "--set=memory_limit=1MiB"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_a_folder_that_cannot_be_written(config):
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    (config.parent / "cache").mkdir(0o555)
    result = check(config, *as_user)
    assert result.returncode == 2
    assert "cannot be written (Permission denied): set cache_dir" in result.stdout

    (config.parent / "cache").chmod(0o755)
    assert check(config).returncode == 0
    (config.parent / "cache/data").chmod(0o555)
    assert check(config, *as_user).returncode == 0  # A warm cache needs no writing.


def test_a_limit_on_file_size(config):
    result = check(
        config, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
    )
    assert "cannot be written (File too large)" in result.stdout
    assert entries(config) == []


@pytest.mark.parametrize("size", ["300k", "2500k", "3300k"])
def test_a_full_disk(config, size):
    (config.parent / "cache").mkdir()
    script = f'mount -t tmpfs -o size={size} none "$0" || exit 77; "$@"; ls "$0/data"'
    result = check(
        config, "unshare", "--map-root-user", "--mount", "sh", "-c", script, config.parent / "cache"
    )
    if result.returncode == 77 or result.stderr.startswith("unshare:"):
        pytest.skip("a small file system cannot be mounted here")
    assert "make room (see `starfeed cache`)" in result.stdout
    assert ".draft" not in result.stdout


def test_the_cache_command_shows_and_clears_only_its_own(config):
    batches(config, **SMALL)
    (mine := config.parent / "cache/data/notes.chunks").write_text("mine")
    report = json.loads(starfeed_command("cache", config, "--json").stdout)
    assert [entry["source"][-12:] for entry in report["entries"]] == [
        "images/0.tif",
        "images/1.tif",
    ]
    assert report["bytes"] == sum(file.stat().st_size for file in entries(config)) - 4
    assert "images/1.tif" in starfeed_command("cache", config).stdout
    assert "in 2 files" in starfeed_command("cache", config, "--clear").stdout
    assert entries(config) == [mine]


@pytest.mark.parametrize("how", ["--clear", "rm -r"])
def test_clearing_the_cache_during_a_conversion_ends_nothing(config, how):
    write_pairs(config.parent, [np.tile(blobs((40, 100, 120), 0), (3, 3, 3)).astype("u1")])
    expected = batches(config)[:1]
    with starfeed.local(config, **SMALL) as feed, ThreadPoolExecutor(1) as pool:
        shutil.rmtree(config.parent / "cache")
        taking = pool.submit(lambda: [batch_bytes(feed.batch(0, with_labels=True))])
        is_converting = False
        while not is_converting:
            assert not taking.done()
            os.kill(feed.pid, signal.SIGSTOP)
            drafts = config.parent.glob("cache/data/" + "?" * 32 + ".draft")
            if is_converting := "in progress" in starfeed_command("cache", config).stdout:
                if how == "--clear":
                    assert "is in use" in starfeed_command("cache", config, how).stderr
                    assert list(drafts)
                else:
                    shutil.rmtree(config.parent / "cache")
            os.kill(feed.pid, signal.SIGCONT)
            time.sleep(0.005)
        assert taking.result() == expected


def refusal_and_remedy(start, data, patch, **keys):
    with pytest.raises(starfeed.Error, match="memory_limit") as refusal:
        start(data, patch, memory_limit="64MiB", **keys)
    limit = re.search(r"to (\d+MiB)", str(refusal.value))[1]
    return str(refusal.value), lambda: start(data, patch, memory_limit=limit, **keys)


def test_the_records_of_frames_count(start, tmp_path):
    frames = np.tile(np.eye(4, dtype="u1"), (30_000, 1, 1))
    data = starfeed.write_dataset(tmp_path / "many", [frames], [frames], axes="TYX")
    message, follow = refusal_and_remedy(start, data, [4, 4])
    assert "images/000000.npy has 30000 frames" in message
    assert follow().batch(0).prob.max() == 1

    with h5py.File(tmp_path / "claims.h5", "w") as file:
        for name in ("raw", "label"):
            file.create_dataset(name, (10**7, 8, 8), "u1", chunks=(1, 8, 8))
    data = {"images": f"{tmp_path}/claims.h5:/raw", "masks": f"{tmp_path}/claims.h5:/label"}
    with pytest.raises(starfeed.DataError, match="has 10000000 frames"):
        start(data, [8, 8])


@pytest.mark.parametrize(("files", "kind"), [(1, "labels"), (1, "pieces"), (5, "labels")])
def test_the_records_of_objects_count(start, tmp_path, files, kind):
    mask = 1 + np.arange(500_000 // files, dtype="u4").reshape(-1, 500)
    mask = mask if kind == "labels" else (mask % 7 + 1).astype("u1")
    data = starfeed.write_dataset(tmp_path, [mask] * files, [mask] * files) | {"mask_kind": kind}
    message, follow = refusal_and_remedy(start, data, [4, 4], cache_dir=tmp_path / "cache")
    assert re.search(r"masks/00000\d\.npy has \d+ objects", message)
    assert follow().batch(0).prob.max() == 1


def test_a_mask_of_very_many_runs_goes_through_the_cache(start, tmp_path):
    mask = np.random.default_rng(0).integers(0, 4, (1200, 1200), "u1")
    data = starfeed.write_dataset(tmp_path / "d", [mask], [mask]) | {"mask_kind": "labels"}
    feeds = [start(data, [8, 8], memory_limit=m, cache_dir=tmp_path / m) for m in ("64MiB", "1GiB")]
    assert [(tmp_path / m).exists() for m in ("64MiB", "1GiB")] == [True, False]
    assert batch_bytes(feeds[0].batch(0)) == batch_bytes(feeds[1].batch(0))


def test_excerpts_count(start, tmp_path):
    mask = np.zeros((300, 300, 300), "u1")
    data = starfeed.write_dataset(tmp_path / "d", [mask.astype("u2")], [mask])
    keys = {"cache_dir": tmp_path / "cache", "n_rays": 4, "batch_size": 1}
    shrink = [{"scale": {"factor": [0.1, 1], "axes": "ZYX", "p": 0.5}}]
    message, follow = refusal_and_remedy(start, data, [48, 48, 48], augment=shrink, **keys)
    assert "a patch reads 81.0 MB of 000000.npy from the cache" in message
    assert len(list(follow().stream(count=8))) == 8


def test_threads_that_share_one_large_file_load_the_same(start, tmp_path):
    mask = np.tile(blobs((20, 64, 64), 0, ignored=True), (4, 8, 8))
    data = write_pairs(tmp_path, [mask]) | RAW
    for keys in ({"threads": 4}, {"threads": 4, "memory_limit": "128MiB"}):
        (image,), (served,) = start(data, [8, 8, 8], **keys).images("train")
        np.testing.assert_array_equal(served, mask.clip(-1))
        np.testing.assert_array_equal(image, tifffile.imread(data["images"] / "0.tif"))


def in_memory(config, **keys):
    with starfeed.local(config, **keys, metrics=(address := free_address())):
        return scrape(f"http://{address}/metrics")["data_bytes:cache"] == 0


def test_a_hosts_trainers_share_one_copy(config):
    expected = batches(config)
    with ThreadPoolExecutor(3) as ranks:
        assert (
            list(ranks.map(lambda _: batches(config, share_data=True), range(3))) == [expected] * 3
        )
    assert len(entries(config)) == 2
    assert not in_memory(config, share_data=True)


def test_large_data_is_shared_where_a_launcher_starts_several_trainers(config, monkeypatch):
    np.save(config.with_name("large.npy"), np.zeros((66, 1024, 1024), "f4"))
    np.save(config.with_name("mask.npy"), np.ones((66, 1024, 1024), "u1"))
    large = {"images": config.with_name("large.npy"), "masks": config.with_name("mask.npy")}
    large |= RAW
    assert in_memory(config, data=large)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert in_memory(config)
    assert not in_memory(config, data=large)
    assert in_memory(config, data=large, share_data=False)
    assert in_memory(config, data=large, cache_dir="/dev/null/cache")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_no_pixel_goes_into_another_users_draft(start, tmp_path):
    data = write_pairs(tmp_path, [blobs((50, 50), 0)])
    keys = {"share_data": True, "cache_dir": tmp_path / "cache"}
    expected = batch_bytes(start(data, [8, 8], **keys).batch(0))
    (entry,) = (tmp_path / "cache/data").iterdir()
    entry.unlink()
    with entry.with_suffix(".draft").open("w+b") as planted:
        os.chown(planted.name, 65534, 65534)
        assert batch_bytes(start(data, [8, 8], **keys).batch(0)) == expected
        assert planted.read() == b""
