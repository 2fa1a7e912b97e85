"""The trainer's side: conflicts, pinning, and what real frameworks say."""

import json
import subprocess
import sys
import textwrap

import pytest

import starfeed
from starfeed.v1 import starfeed_pb2 as pb
from support.data import ROOT, blobs, write_pairs
from support.gpus import amd, nvidia, uuid
from support.processes import serving
from support.wire import exchange

FRAMEWORKS = [
    "tensorflow",
    pytest.param("torch", marks=pytest.mark.slow),
    pytest.param("jax", marks=pytest.mark.slow),
]


def output_of(script, *arguments):
    """Pinning is for a whole process, so these tests run in one of their own."""
    program = "import os, sys, starfeed\n" + textwrap.dedent(script)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_a_client_that_trains_on_the_daemons_gpu_is_refused_alone(host, config, monkeypatch):
    host()
    with serving(config, "data_gen_device=opencl:1") as daemon:
        stream = starfeed.connect(daemon.address).stream()
        for ids in ([1], [0, uuid(1)], "6a:00.0"):
            with pytest.raises(starfeed.DeviceError, match=f"trains on the GPU.*{uuid(1)}"):
                starfeed.connect(daemon.address, training_devices=ids)

        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
        with pytest.raises(starfeed.DeviceError, match="trains on the GPU"):
            starfeed.connect(daemon.address)
        for ids in ([], [2]):
            assert starfeed.connect(daemon.address, training_devices=ids).batch(0).index == 0
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr("starfeed._devices.training_devices.boot_id", lambda: "another host")
            assert starfeed.connect(daemon.address).batch(0).index == 0
        assert [next(stream).index for _ in range(20)] == list(range(20))


def test_a_client_without_the_program_still_says_where_it_trains(host, config, monkeypatch):
    host()

    def missing():
        raise starfeed.Unavailable

    monkeypatch.setattr("starfeed._devices.inventory.find_binary", missing)
    with serving(config, "data_gen_device=opencl:1") as daemon:
        assert starfeed.connect(daemon.address).batch(0).index == 0
        with pytest.raises(starfeed.DeviceError, match="trains on the GPU"):
            starfeed.connect(daemon.address, training_devices=uuid(1))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
        with pytest.raises(starfeed.DeviceError, match="trains on the GPU"):
            starfeed.connect(daemon.address)


def test_a_pin_keeps_its_order_and_is_what_auto_means(host, config):
    pretended = host()
    script = """
        starfeed.pin_training_device([2, 0])
        print(os.environ["CUDA_VISIBLE_DEVICES"])
        starfeed.local(sys.argv[1], data_gen_device="opencl", training_devices="auto")
    """
    assert output_of(script, config) == [f"{uuid(2)},{uuid(0)}"]
    assert pretended.contexts() == [f"{uuid(1)} NVIDIA CUDA"]


def test_sharing_admits_that_client(host, config):
    host([nvidia(0)])
    with serving(config, "data_gen_device=opencl", "share_training_device=true") as daemon:
        assert starfeed.connect(daemon.address).batch(0).index == 0


def test_the_daemon_itself_refuses_the_stream(host, config):
    host()
    with serving(config, "data_gen_device=opencl:1") as daemon:
        request = pb.StreamRequest(open=pb.Open(training_devices=[uuid(1)]))
        (answer,) = exchange(daemon.address, request)
    assert answer.failure.kind == pb.Failure.KIND_DEVICE


def test_the_recipe_for_a_second_gpu(host, tmp_path):
    pretended = host([nvidia(0), nvidia(1)])
    write_pairs(tmp_path / "train", [blobs((300, 200), seed) for seed in range(2)])
    (tmp_path / "c.yaml").write_text((ROOT / "config/second_gpu.yaml").read_text())
    with starfeed.local(tmp_path / "c.yaml") as feed:
        assert feed.batch(0).dist.max() > 1
    assert pretended.contexts() == [f"{uuid(1)} NVIDIA CUDA"]


@pytest.mark.parametrize("obeys_cuda", [False, True])
def test_after_pinning_local_reaches_another_gpu_of_the_allocation(
    host, config, monkeypatch, obeys_cuda
):
    pretended = host([nvidia(i) for i in range(4)], [{"obeys_cuda": obeys_cuda}])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    script = """
        import subprocess
        starfeed.pin_training_device([2])
        print(os.environ["CUDA_VISIBLE_DEVICES"], os.environ["TF_FORCE_GPU_ALLOW_GROWTH"])
        print([d.index for d in starfeed.devices() if d.training])
        use = "import starfeed, sys; starfeed.local(sys.argv[1], data_gen_device='opencl').batch(0)"
        exec(use)
        subprocess.check_call([sys.executable, "-c", use, sys.argv[1]])
        for wrong in (3, 9):
            try:
                starfeed.pin_training_device(wrong)
            except starfeed.DeviceError as error:
                print(error)
    """
    variables, training, hidden, unknown = output_of(script, config)
    assert (variables, training) == (f"{uuid(2)} true", "[2]")
    assert pretended.contexts() == [f"{uuid(1)} NVIDIA CUDA"] * 2
    assert "may be another job's" in hidden
    assert "lists 9, which is not one GPU" in unknown


def test_a_new_allocation_replaces_a_parents_pin(host):
    host()
    script = """
        starfeed.pin_training_device(0)
        os.environ["CUDA_VISIBLE_DEVICES"] = "2"
        print([d.index for d in starfeed.devices() if d.type == "gpu" and d.visible])
    """
    assert output_of(script) == ["[2]"]


def test_pinning_onto_a_running_daemons_gpu_is_noticed(host, config):
    host()
    script = """
        feed = starfeed.local(sys.argv[1], data_gen_device="opencl")
        starfeed.pin_training_device(2)
        try:
            feed.stream()
        except starfeed.DeviceError as error:
            print(error)
    """
    assert "trains on the GPU" in output_of(script, config)[0]


def test_pinning_keeps_to_a_mig_slice(host, monkeypatch):
    host([nvidia(0), nvidia(1, mig="MIG-5555")])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-5555")
    script = "starfeed.pin_training_device(1); print(os.environ['CUDA_VISIBLE_DEVICES'])"
    assert output_of(script) == ["MIG-5555"]


def test_pinning_an_amd_gpu(host):
    host([amd(0), amd(1)], [{"extensions": "cl_amd_device_attribute_query", "gpus": [0, 1]}], ())
    script = "starfeed.pin_training_device('6a:00.0'); print(os.environ['HIP_VISIBLE_DEVICES'])"
    assert output_of(script) == ["1"]


def test_pinning_after_cuda_has_started_is_too_late_unless_nothing_changes(host):
    host()
    script = """
        import ctypes
        cuda = ctypes.CDLL("libcuda.so.1")
        starfeed.pin_training_device(1)
        cuda.cuInit(0)
        starfeed.pin_training_device(1)
        try:
            starfeed.pin_training_device(2)
        except starfeed.DeviceError as error:
            print(error)
    """
    assert "too late to pin: CUDA has already" in output_of(script)[0]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_that_cannot_use_the_machines_gpu(host, framework):
    host(libraries=("nvidia-ml",))
    script = """
        import dataclasses, importlib, json, warnings
        importlib.import_module(sys.argv[1])
        starfeed.pin_training_device(1)
        with warnings.catch_warnings(record=True) as caught:
            report = starfeed.check_training_device()
        assert report.problem in [str(warning.message) for warning in caught]
        print(json.dumps(dataclasses.asdict(report)))
        print(report)
        try:
            starfeed.pin_training_device(2)
        except starfeed.DeviceError as error:
            print(error)
    """
    report, text, *too_late = output_of(script, framework)
    report = json.loads(report)
    assert (report["framework"], report["gpus"]) == (framework, [])
    assert f"a GPU (Pretend 0), but {framework} will train on the CPU" in text
    assert ("no GPU support" in text) != report["built_for_gpu"]
    # Without a driver PyTorch starts nothing, so it can still be pinned.
    assert ["too late" in line for line in too_late] == ([] if framework == "torch" else [True])


def test_no_warning_on_a_machine_without_a_gpu(host):
    host([], [], ())
    script = """
        report = starfeed.check_training_device("keras")
        print(report.framework, report.problem, report.gpus)
    """
    assert output_of(script) == ["tensorflow None []"]


def test_an_unknown_framework():
    with pytest.raises(starfeed.ConfigError, match="must be tensorflow, torch, jax or keras"):
        starfeed.check_training_device("caffe")
