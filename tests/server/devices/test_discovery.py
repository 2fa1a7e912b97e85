"""Discovery and refusal, by the real code on pretended hosts."""

import re
import shutil
import signal

import pytest

import starfeed
from starfeed._process.local_daemon import find_binary
from support.gpus import amd, build_folder, nvidia, uuid
from support.processes import running, serving, starfeed_command, status_of


def gpus():
    return [device for device in starfeed.devices() if device.type == "gpu"]


def visible_indices():
    return [gpu.index for gpu in sorted((g for g in gpus() if g.visible), key=lambda g: g.ordinal)]


def refusal(config, spec="opencl"):
    result = starfeed_command("serve", config, "--set", f"data_gen_device={spec}")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"data_gen_device is {spec}, but" in result.stderr
    assert "or set data_gen_device: cpu" in result.stderr
    return result.stderr


@pytest.mark.parametrize("obeys_cuda", [False, True])
@pytest.mark.parametrize("libraries", [("nvidia-ml", "cuda"), ("nvidia-ml",)])
def test_cuda_visible_devices(host, monkeypatch, libraries, obeys_cuda):
    pretended = [nvidia(0), nvidia(1, mig="MIG-5555"), nvidia(2)]
    host(pretended, [{"obeys_cuda": obeys_cuda}], libraries)
    assert visible_indices() == [0, 1, 2]
    for variable, expected in {
        "": [],
        "-1": [],
        "junk,1": [],
        "2,0": [2, 0],
        "1,5,0": [1],
        f"{uuid(2)},GPU-00a": [2, 0],
        "MIG-5555": [1],
    }.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
        assert visible_indices() == expected, variable
        assert [gpu.uuid for gpu in gpus()] == [uuid(0), uuid(1), uuid(2)]
        assert [gpu.index for gpu in gpus() if gpu.training] == expected[:1]


def test_cuda_may_count_in_another_order_than_nvml(host, monkeypatch):
    host(cuda_order=[2, 0, 1])
    assert [gpu.index for gpu in gpus() if gpu.training] == [2]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
    assert visible_indices() == [0, 1]


def test_nvidia_smi_stands_in_for_nvml(host, monkeypatch):
    folder = host(libraries=(), platforms=[{"gpus": [1]}]).folder
    (folder / "nvidia-smi").write_text(f"""#!/bin/sh
        if [ "$1" = -L ]; then
          echo "GPU 0: Pretend, 0 (UUID: {uuid(0)})"
          echo "  MIG 1g.5gb      Device  0: (UUID: MIG-77)"
          echo "GPU 1: Pretend 1 (UUID: {uuid(1)})"
        else
          echo "{uuid(0)}, 00000000:3A:00.0, 40960, Pretend, 0"
          echo "{uuid(1)}, 00000000:6A:00.0, [N/A], Pretend 1"
        fi""")
    assert [(g.name, g.memory_bytes >> 30, g.pci, g.opencl_platform) for g in gpus()] == [
        ("Pretend, 0", 40, "0000:3a:00.0", None),
        ("Pretend 1", 16, "0000:6a:00.0", "NVIDIA CUDA"),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-77")
    assert visible_indices() == [0]


@pytest.mark.parametrize("obeys_cuda", [False, True])
@pytest.mark.parametrize("libraries", [("cuda",), ()])
def test_without_nvml(host, monkeypatch, libraries, obeys_cuda):
    host(platforms=[{"obeys_cuda": obeys_cuda}], libraries=libraries)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    roles = {gpu.uuid: gpu.obstacle for gpu in gpus() if gpu.visible}
    assert roles == {uuid(2): "reserved for training", uuid(1): None}


def test_one_gpu_on_two_platforms_counts_once_and_runs_on_its_vendors(host, config):
    generic = {"name": "rusticl", "extensions": "cl_khr_pci_bus_info", "gpus": [0, 1]}
    pretended = host([nvidia(0), nvidia(1)], [generic, {}, {"name": "Old", "broken": True}])
    assert [gpu.opencl_platform for gpu in gpus()] == ["NVIDIA CUDA"] * 2
    assert "note: Old: clGetDeviceIDs failed" in starfeed_command("devices").stdout
    with starfeed.local(config, data_gen_device="opencl"):
        assert pretended.contexts() == [f"{uuid(1)} NVIDIA CUDA"]


def test_gpus_that_differ_only_in_their_pci_domain(host):
    cloud = [nvidia(i, domain=i + 1, bus=0) for i in range(2)]
    host(cloud, [{"extensions": "cl_nv_device_attribute_query"}])
    assert [(gpu.pci, bool(gpu.opencl_platform)) for gpu in gpus()] == [
        ("0001:00:00.0", True),
        ("0002:00:00.0", True),
    ]


def test_amd_gpus_go_by_pci_address(host, monkeypatch):
    extensions = "cl_khr_device_uuid cl_amd_device_attribute_query"
    host([amd(0), amd(2)], [{"name": "AMD", "extensions": extensions, "gpus": [1, 0]}], ())
    assert [gpu.id for gpu in gpus()] == ["0000:3a:00.0", "0000:9a:00.0"]
    assert visible_indices() == [1, 0]  # HIP counts in its own order.
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert visible_indices() == [0]


def test_amd_gpus_at_one_address_in_different_domains_stay_apart(host):
    cloud = [amd(0) | {"domain": i} for i in range(3)]
    host(cloud, [{"extensions": "cl_amd_device_attribute_query", "gpus": [0, 1, 2]}], ())
    assert [gpu.obstacle for gpu in gpus()] == ["reserved for training", None, None]


def test_a_signal_ends_a_slow_discovery(host, config):
    (host(libraries=()).folder / "nvidia-smi").write_text("#!/bin/sh\necho asked >&2\nread line\n")
    with running([find_binary(), "serve", config, "--set=data_gen_device=opencl"]) as daemon:
        assert "looking for devices" in daemon.stderr.readline()
        assert daemon.stderr.readline() == "asked\n"
        daemon.terminate()
        assert daemon.wait(30) == -signal.SIGTERM


def test_the_table(host, monkeypatch):
    host()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    lines = starfeed_command("devices").stdout.splitlines()
    rows = [re.split(" {2,}", line) for line in lines]
    assert re.fullmatch(r"CPU \(\w+, \d+ threads?\)", rows[1][1])
    assert rows[4][:4] == ["opencl:2", "Pretend 2", "17.2 GB", "NVIDIA CUDA"]
    assert [row[4:6] for row in rows[2:]] == [
        ["no", "hidden by CUDA_VISIBLE_DEVICES"],
        ["cuda:1", "free"],
        ["cuda:0", "reserved for training"],
    ]


@pytest.mark.parametrize("spec", ["opencl:1", f"opencl:{uuid(1)}", "opencl:0000:6A:00.0"])
def test_each_way_to_name_a_gpu_reaches_it(host, config, spec):
    pretended = host()
    with starfeed.local(config, data_gen_device=spec) as feed:
        assert feed.device.startswith(f"opencl:1 (Pretend 1, {uuid(1)}) makes the batches")
    assert pretended.contexts() == [f"{uuid(1)} NVIDIA CUDA"]


def test_cpu_loads_no_driver_and_says_so(host, config):
    host()
    with serving(config) as daemon, starfeed.connect(daemon.address) as feed:
        feed.batch(0, augment=["elastic", "blur", "psf", "contrast", "low_resolution"])
        with open(f"/proc/{daemon.pid}/maps") as maps:
            assert not re.search("opencl|pocl|nvidia|cuda|fake_drivers", maps.read(), re.I)
        line = status_of(daemon.address)["device"]
        assert re.match(r"cpu \(.*\) makes the batches; the training device is chosen else", line)
        assert line in daemon.stderr.readline()


def test_use_gpu_is_explained(config, feed):
    with pytest.raises(starfeed.ConfigError, match="only moves the data generator"):
        starfeed.local(config, use_gpu=True)
    with pytest.raises(starfeed.ConfigError, match="only moves the data generator"):
        feed.stream(use_gpu=True)


def test_without_a_loader_cpu_works_and_opencl_is_refused(host, config):
    (host().folder / "libOpenCL.so.1").touch()
    assert "there is no OpenCL loader" in refusal(config)
    with starfeed.local(config) as feed:
        assert feed.batch(0).index == 0


def test_without_the_module(config, tmp_path):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(build_folder() / "bin/starfeed", tmp_path / "bin")
    with running([program, "devices", "--require", "opencl:cpu"]) as process:
        assert "libstarfeed_opencl.so) is missing" in process.stderr.read()
        assert process.wait() == 2


def test_without_a_platform(host, config):
    host(platforms=[])
    message = refusal(config)
    for part in (
        "no OpenCL platform",
        "Pretend 1 (without an OpenCL driver)",
        "nvidia.icd",
        "WSL2",
    ):
        assert part in message


def test_without_a_matching_device(host, config):
    host()
    assert "[2] Pretend 2 (free)" in refusal(config, "opencl:GPU-ffff")
    assert "OpenCL has no CPU device" in refusal(config, "opencl:cpu")


def test_with_only_the_training_gpu_no_context_is_made(host, config):
    pretended = host([nvidia(0)])
    assert "share_training_device: true" in refusal(config)
    with pytest.raises(starfeed.DeviceError, match=r"Pretend 0 \(reserved for training\)"):
        starfeed.local(config, data_gen_device="opencl")
    assert starfeed_command("devices", "--require", "opencl").returncode == 2
    assert pretended.contexts() == []


def test_plain_opencl_never_picks_a_cpu_device(config, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    assert "(not a GPU)" in refusal(config)


def test_a_gpu_in_exclusive_mode(host, config):
    host([nvidia(0), nvidia(1, exclusive=True)])
    with pytest.raises(starfeed.DeviceError, match=r"Pretend 1 cannot be used.*exclusive mode"):
        starfeed.local(config, data_gen_device="opencl")
