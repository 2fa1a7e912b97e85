"""The OpenCL back end on PoCL. tests/kernels/targets holds it against StarDist too."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import starfeed
from starfeed._process.local_daemon import find_binary
from starfeed.v1 import starfeed_pb2 as pb
from support.data import ROOT, batch_bytes, blobs, write_pairs
from support.gpus import nvidia
from support.manual import step_names
from support.processes import PATIENCE, eventually, serving, starfeed_command, status_of
from support.wire import exchange, health_of

CASES = ROOT / "server/self_test/conformance_cases.cc"
POCL = {"data_gen_device": "opencl:cpu"}


def assert_alike(got, expected):
    assert got.sources == expected.sources
    np.testing.assert_array_equal(got.labels, expected.labels)
    np.testing.assert_array_equal(got.dist, expected.dist)
    np.testing.assert_allclose(got.prob, expected.prob, atol=1e-6, rtol=0)
    np.testing.assert_allclose(got.image, expected.image, atol=1e-5, rtol=0)


def assert_streams_alike(feed, reference, **options):
    streams = [each.stream(with_labels=True, **options) for each in (feed, reference)]
    for got, expected in zip(*streams, strict=True):
        assert_alike(got, expected)


def test_both_back_ends_draw_and_compute_alike_for_concurrent_recipes(config, feed):
    recipes = [{}, {"patch_size": [96, 80]}, {"n_rays": 32, "batch_size": 5}, {"border": "ignore"}]
    with starfeed.local(config, threads=4, **POCL) as opencl, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda r: assert_streams_alike(opencl, feed, count=30, **r), recipes))
        assert_streams_alike(opencl, feed, split="validation")
        assert batch_bytes(opencl.batch(5, transport="grpc")) == batch_bytes(opencl.batch(5))
        assert opencl.stream().fingerprint != feed.stream().fingerprint


@pytest.mark.parametrize("shape", [(300, 280), (30, 70, 60)])
def test_the_back_ends_agree_on_warps_and_steps_for_concurrent_recipes(start, tmp_path, shape):
    data = write_pairs(tmp_path, [blobs(shape, seed) for seed in range(2)])
    patch = [30, 36] if len(shape) == 2 else [12, 18, 18]
    feeds = [start(data, patch, threads=4, n_rays=8, batch_size=3, **keys) for keys in (POCL, {})]
    affine = ["flip_rot90", "rotate", "scale", "shear", "translate"]
    choices = ["blur", "sharpen", "contrast", "low_resolution", "illumination", "cutout", "noise"]
    filters = [{"one_of": choices}] * 3 + [{"defocus": {"radius": [0, 6], "p": 0.5}}]

    def compare(steps):
        streams = [feed.stream(count=15, augment=steps, with_labels=True) for feed in feeds]
        ties = 0
        for got, expected in zip(*streams, strict=True):
            if "elastic" not in steps:
                assert_alike(got, expected)
            np.testing.assert_allclose(got.image, expected.image, atol=1e-4, rtol=0)
            ties += (got.labels != expected.labels).sum()
        assert ties <= 2

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compare, [affine, affine + filters, filters, [*affine, "elastic", *filters]]))


@pytest.mark.parametrize("shape", [(110, 120), (14, 26, 30)])
def test_the_back_ends_agree_on_the_other_targets(start, tmp_path, shape):
    data = write_pairs(tmp_path, [blobs(shape, seed, ignored=True) for seed in range(3)])
    targets = ["stardist", "cellpose", "unet"] + ["hover"] * (len(shape) == 2)
    keys = {"targets": targets, "n_rays": 4, "augment": ["flip", "rotate"], "n_classes": 1}
    feeds = [start(data, [n - 2 for n in shape], **keys, **device) for device in (POCL, {})]
    devices = {each["name"]: each["device"] for each in status_of(feeds[0].address)["targets"]}
    assert all(devices[name].startswith("opencl") for name in targets)
    for got, expected in zip(*(feed.stream(count=3) for feed in feeds), strict=True):
        for name, array in expected.arrays.items():
            tolerance = 1e-6 * (name in ("image", "prob", "dist_and_mask", "hv"))
            np.testing.assert_allclose(got.arrays[name], array, 0, tolerance, err_msg=name)


@pytest.mark.parametrize("shape", [(90, 100), (10, 30, 30)])
def test_large_and_small_objects_have_the_flows_of_the_cpu(start, tmp_path, shape):
    masks = [blobs(shape, seed).astype("u2") for seed in range(2)]
    masks[0][..., 3:, : shape[-1] // 3] = 998
    masks[0][..., :-2, shape[-1] * 2 // 3 :] = 999
    data = write_pairs(tmp_path, masks)
    feeds = [start(data, shape, targets=["cellpose"], batch_size=4, **keys) for keys in (POCL, {})]
    got, expected = (feed.batch(0, with_labels=True) for feed in feeds)
    assert {(each == 999).sum() > 2048 for each in expected.labels} == {False, True}
    np.testing.assert_array_equal(got.flows, expected.flows)


def test_a_filter_too_long_for_clfft_is_refused_and_harms_nothing(config):
    with starfeed.local(config, **POCL) as feed:
        with pytest.raises(starfeed.DeviceError, match="may add up to 4096 pixels"):
            feed.batch(0, patch_size=[2, 4096], augment=["defocus"])
        assert feed.batch(0).dist.max() > 1


@pytest.mark.parametrize("spec", ["cpu", "opencl:cpu"])
def test_require_runs_the_conformance_suite(spec):
    result = starfeed_command("devices", "--require", spec, "--json", timeout=170)  # It compiles.
    assert result.returncode == 0, result.stderr
    names = re.findall(r'^ +\{"(.*)",$', CASES.read_text(), re.MULTILINE)
    assert [each["case"] for each in json.loads(result.stdout)["passed"]] == names != []


def test_every_step_has_a_conformance_case():
    assert not [name for name in step_names() if not re.search(rf"\b{name}\b", CASES.read_text())]


@pytest.mark.timeout(900)  # It simulates clFFT and CLBlast too.
def test_the_kernels_pass_oclgrind(tmp_path):
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    checks = ["--check-api", "--data-races", "--uniform-writes", "--uninitialized"]
    # Oclgrind does not know some instructions that its own optimiser makes.
    checks += ["--build-options", "-cl-opt-disable"]
    command = [find_binary(), "devices", "--require", "opencl:cpu", "--set=device_timeout=170"]
    command.append(f"--set=cache_dir={tmp_path}")
    result = subprocess.run(
        ["oclgrind", *checks, "--log", tmp_path / "log", *command], capture_output=True, text=True
    )
    assert (tmp_path / "log").read_text() == ""
    assert "(Oclgrind Simulator, not a GPU) works" in result.stdout, result.stderr


def test_a_device_that_computes_wrongly_is_refused(config, faults):
    faults.cause("garbled")
    assert starfeed_command("devices", "--require", "opencl:cpu").returncode == 2
    with pytest.raises(starfeed.DeviceError, match="computes other labels than the CPU"):
        starfeed.local(config, **POCL)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("memory", "out of memory"),
        ("lost", "was lost"),
        ("endless", "not answered for 8 s"),
        ("blocked", "not answered for 8 s"),
    ],
)
def test_a_failure_in_mid_run(config, feed, faults, fault, message):
    with serving(config, "data_gen_device=opencl:cpu", "device_timeout=8") as daemon:
        with starfeed.connect(daemon.address, timeout=3) as failing:
            stream = failing.stream(with_labels=True)
            next(stream)
            faults.cause(fault)

            def read_on():
                for batch in stream:
                    assert_alike(batch, feed.batch(batch.index, with_labels=True))

            with pytest.raises(starfeed.DeviceError, match=f"has failed.*{message}"):
                read_on()
            with pytest.raises(starfeed.DeviceError, match="restart the daemon"):
                failing.batch(0)
        assert status_of(daemon.address)["state"] == "failed"
        eventually(lambda: health_of(daemon.address) == "NOT_SERVING")
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 1


@pytest.mark.parametrize(
    ("shape", "patch"), [((1100, 1300), [64, 48]), ((70, 150, 130), [8, 24, 24])]
)
def test_data_larger_than_device_memory(start, tmp_path, faults, shape, patch):
    data = write_pairs(tmp_path, [blobs(shape, seed, ignored=True) for seed in range(2)])
    keys = {"n_rays": 8, "batch_size": 7, "augment": ["flip_rot90"]}
    small = start(data, patch, device_memory="6MiB", **keys, **POCL)
    reference = start(data, patch, **keys)
    assert_streams_alike(small, reference, count=20)
    assert_streams_alike(small, reference, count=5, n_rays=20, patch_size=[4] * len(patch))

    with pytest.raises(starfeed.DeviceError, match=r"device_memory is too small.*at least \d+MiB"):
        small.batch(0, n_rays=2000)
    assert_streams_alike(small, reference, count=2)
    assert 3 << 20 < faults.report().peak_bytes <= 6 << 20


def test_the_steady_state_allocates_nothing_and_moves_little(start, tmp_path, faults):
    data = write_pairs(tmp_path, [blobs((128, 128), seed) for seed in range(3)])
    feed = start(data, [128, 128], batch_size=6, threads=1, augment=["noise"], **POCL)
    list(feed.stream(count=16))
    before = faults.report()
    dense = sum(batch.dist_and_mask.nbytes for batch in feed.stream(start=16, count=8))
    after = faults.report()
    assert after.buffers == before.buffers
    # A round of four batches has every kernel once, one upload and one read. A stream's first reads
    # twice, since nothing tells how long its results are.
    assert (after.launches - before.launches, after.transfers - before.transfers) == (2 * 12, 3 + 2)
    list(feed.stream(start=24, count=16))
    last = faults.report()
    assert last.transfers - after.transfers == 1 + 2 * (last.launches - after.launches) / 12
    assert after.uploaded - before.uploaded < 10 * 4096
    assert after.downloaded - before.downloaded < dense / 5


def test_steps_take_as_many_launches_for_many_patches_as_for_one(start, tmp_path, faults):
    masks = [blobs((40, 40), seed) for seed in range(2)]
    images = np.random.default_rng(0).integers(0, 256, (2, 40, 40, 3), np.uint8)
    data = write_pairs(tmp_path, masks, images) | {"normalize": {"divide_by": 255}}
    steps = ["elastic", "elastic", "stain", "hue_saturation", "contrast"]
    steps.append({"defocus": {"radius": 2, "channels": [1]}})
    opencl, cpu = (start(data, [20, 20], augment=steps, **keys) for keys in (POCL, {}))

    def launches(batch_size):
        before = faults.report().launches
        image = opencl.batch(0, batch_size=batch_size).image
        np.testing.assert_allclose(image, cpu.batch(0, batch_size=batch_size).image, atol=1e-3)
        return faults.report().launches - before

    assert launches(1) == launches(4) == launches(7) - 9  # Four transforms go together.
    before = faults.report().launches
    opencl.batch(0, augment=["stain", "gamma", "hue_saturation", "noise"], targets=[])
    assert faults.report().launches - before == 2  # The window, and all of these steps.


def test_a_batch_does_not_depend_on_those_that_share_its_launch(config):
    steps = ["rotate", {"elastic": {"points": [2, 4], "p": 0.6}}, {"contrast": {"p": 0.5}}]
    with starfeed.local(config, augment=steps, **POCL) as feed:
        alone = [batch_bytes(feed.batch(index, with_labels=True)) for index in range(12)]
        for transport in ("shm", "grpc"):
            merged = feed.stream(count=12, with_labels=True, transport=transport)
            assert list(map(batch_bytes, merged)) == alone
        # The validation split has two batches.
        opening = pb.StreamRequest(open={"split": pb.SPLIT_VALIDATION})
        fetch = pb.StreamRequest(fetch={"items": [{"index": index} for index in (0, 1, 2)]})
        kinds = [each.WhichOneof("kind") for each in exchange(feed.address, opening, fetch)]
        assert kinds == ["opened", "packed", "chunk", "packed", "chunk", "failure"]


def test_the_default_memory_holds_a_patch_of_stardists_default_3d_config(start, tmp_path):
    mask = np.zeros((128, 128, 128), np.uint16)
    mask[60:66, 60:70, 60:70] = 1
    data, keys = write_pairs(tmp_path, [mask]), {"n_rays": 96, "batch_size": 1, "dtype": "float16"}
    feeds = [start(data, mask.shape, **keys, **device) for device in (POCL, {})]
    got, expected = (feed.batch(0).dist[0, 58:68] for feed in feeds)
    np.testing.assert_array_equal(got, expected)
    with pytest.raises(starfeed.DeviceError, match="device_memory is too small"):
        start(data, mask.shape, device_memory="1GiB", **keys, **POCL).batch(0)


def test_the_least_recently_used_data_goes_first(start, tmp_path, faults):
    # Five images' tiles fit. The validation image is used all along, and the others pass through.
    masks = [blobs((16, 16), seed) for seed in range(9)]
    data = write_pairs(tmp_path, masks) | {"validation": 0.1}
    feed = start(data, [16, 16], batch_size=1, device_memory="512KiB", **POCL)
    list(feed.stream(count=16))
    feed.batch(0, split="validation")
    for index in range(8):
        feed.batch(index)
        before = faults.report().uploaded
        feed.batch(0, split="validation")
        assert faults.report().uploaded - before < 4096


def test_compiled_programs_are_cached_and_a_damaged_one_is_replaced(
    config, tmp_path, faults, capfd
):
    def compilations(folder=tmp_path / "cache"):
        with starfeed.local(config, cache_dir=folder, **POCL):
            return faults.report().compilations

    assert [compilations(), compilations()] == [1, 0]
    (file,) = (tmp_path / "cache/opencl").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert [compilations(), compilations()] == [1, 0]
    assert compilations(file / "impossible") == 1
    assert "set cache_dir to a writable folder" in capfd.readouterr().err


def test_bench_times_each_stage_on_each_device(config):
    arguments = ["bench", config, "--device", "opencl:cpu", "--seconds", "0.05"]
    report = json.loads(starfeed_command(*arguments, "--json").stdout)
    cpu, opencl = report["devices"]
    assert (cpu["device"], opencl["is_gpu"]) == ("cpu", False)
    assert all(opencl["seconds_per_patch"].values())
    idle = [stage for stage, seconds in cpu["seconds_per_patch"].items() if seconds == 0]
    assert idle == ["upload", "download"]
    fastest = max(report["devices"], key=lambda device: device["patches_per_second"])
    assert report["verdict"].startswith(f"For this config, {fastest['device']} is faster")
    assert "not a GPU" in starfeed_command(*arguments).stdout


def test_bench_stays_off_the_training_gpu_and_outlasts_a_broken_one(host, config):
    pretended = host([nvidia(0), nvidia(1, exclusive=True), nvidia(2)])
    result = starfeed_command("bench", config, "--seconds", "0.01", "--json")
    measured = [device["device"] for device in json.loads(result.stdout)["devices"]]
    assert measured == ["cpu", "opencl:2"]
    assert result.returncode == 2
    assert "opencl:1 could not be measured" in result.stderr
    assert len(pretended.contexts()) == 2
