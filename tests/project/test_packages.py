"""What `packaging/build` makes works away from this checkout."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile

import h5py
import numpy as np
import pytest

from support import roots
from support.data import ROOT, blobs, write_pairs
from support.manual import block
from support.nuclei import nuclei
from support.processes import PATIENCE, running, serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

LINUX = "*-py3-none-manylinux_2_28_x86_64.whl"
CLIENT = "*-py3-none-any.whl"
# Prints a digest of some batches for each format and transport.
JOB = """
import hashlib, json, os, sys, starfeed
os.chdir(sys.argv[1])
sources = {
    "tiff": {"images": "images", "masks": "masks"},
    "npy": {"images": "npy/*_img.npy", "masks": "npy/*_masks.npy"},
    "hdf5": {"images": "*.h5:/raw", "masks": "*.h5:/label"},
}
steps = ["flip_rot90", "rotate", "elastic", "blur", "defocus", "intensity", "noise"]
digests = {}
for name, data in sources.items():
    with starfeed.local({"data": data, "patch_size": [32, 48], "augment": steps}) as feed:
        for transport in ("shm", "grpc"):
            digest = hashlib.sha256()
            for batch in feed.stream(count=20, transport=transport):
                assert batch.dist.max() > 1
                for array in (batch.image, batch.prob, batch.dist_and_mask):
                    digest.update(array.tobytes())
            digests[f"{name} {transport}"] = digest.hexdigest()
print(json.dumps(digests))
"""


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def outside(*command, **variables):
    """Runs a command that cannot see the checkout."""
    hidden = ("PYTHONPATH", "STARFEED_BINARY")
    environment = {k: v for k, v in os.environ.items() if k not in hidden} | variables
    return subprocess.check_output(command, cwd="/", env=environment, text=True)


def install(wheel, folder):
    outside(sys.executable, "-m", "venv", folder)
    outside(folder / "bin/pip", "install", "-q", wheel)
    return folder / "bin"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    roots.require("micromamba")
    folder = tmp_path_factory.mktemp("dist")
    subprocess.check_call([ROOT / "packaging/build", folder])
    return folder


@pytest.fixture(scope="module")
def scripts(dist, tmp_path_factory):
    return install(only(dist, LINUX), tmp_path_factory.mktemp("with space"))


@pytest.fixture
def data(tmp_path):
    """The same pairs in three formats."""
    masks = [blobs((70, 90), seed) for seed in range(3)]
    images = [np.random.default_rng(i).integers(0, 4000, (70, 90), np.uint16) for i in range(3)]
    folder = tmp_path / "data"
    write_pairs(folder, masks, images, compression="zlib")
    (folder / "npy").mkdir()
    for i, (image, mask) in enumerate(zip(images, masks, strict=True)):
        np.save(folder / f"npy/{i}_img.npy", image)
        np.save(folder / f"npy/{i}_masks.npy", mask)
        with h5py.File(folder / f"{i}.h5", "w") as store:
            store.create_dataset("raw", data=image, compression="gzip")
            store.create_dataset("label", data=mask, compression="lzf")
    return folder


@pytest.mark.parametrize(
    ("system", "expected"),
    [(roots.debian, "3.11 glibc 2.36"), (roots.oldest, "3.10 glibc 2.28")],
    ids=["debian", "oldest"],
)
def test_the_wheel_makes_the_same_batches_on_a_bare_system(dist, data, tmp_path, system, expected):
    root = roots.cached(system)
    assert not list(root.rglob("libOpenCL*"))

    def inside(*command):
        return roots.run_in(root, tmp_path, *command)

    ask = "import os, sys; print('%d.%d' % sys.version_info[:2], os.confstr('CS_GNU_LIBC_VERSION'))"
    assert inside("python3", "-c", ask).strip() == expected

    # Pip chooses among all the packages.
    shutil.copytree(dist, tmp_path / "wheels")
    download = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:"]
    target = [f"--platform=manylinux_2_{minor}_x86_64" for minor in (17, 28)]
    target += ["--platform=manylinux2014_x86_64", f"--python-version={expected.split()[0]}"]
    outside(*download, *target, "-d", tmp_path / "wheels", only(dist, LINUX))
    inside("python3", "-m", "venv", "/mnt/env")
    inside("/mnt/env/bin/pip", "install", "-q", "--no-index", "-f", "/mnt/wheels", "starfeed")

    digests = json.loads(inside("/mnt/env/bin/python", "-c", JOB, "/mnt/data"))
    assert len(digests) == 6
    assert digests == json.loads(subprocess.check_output([sys.executable, "-c", JOB, data]))
    # The module and its libraries load, and only the driver is missing.
    assert "no OpenCL platform" in inside("/mnt/env/bin/starfeed", "devices")


def test_the_wheel_finds_the_systems_opencl_driver(scripts, config):
    script = """if True:
        import sys, starfeed
        with starfeed.local(sys.argv[1], data_gen_device="opencl:cpu") as feed:
            assert feed.batch(0).dist.max() > 1
            print(open(f"/proc/{feed.pid}/maps").read())
    """
    maps = outside(scripts / "python", "-c", script, config)
    assert "libpocl" in maps
    for library in ("libOpenCL", "libstdc++"):
        (path,) = set(re.findall(rf" (/.*/{re.escape(library)}.*)", maps))
        assert path.startswith(f"{scripts.parent}/lib/starfeed/")


def test_the_wheels_opencl_back_end_conforms(scripts):
    report = outside(scripts / "starfeed", "devices", "--require", "opencl:cpu")
    assert report.endswith(" works.\n")


def test_the_wheel_prefers_its_libraries_to_those_of_cluster_modules(scripts, tmp_path):
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        (tmp_path / name).write_text("This is not the library that it needs.")
    version = outside(scripts / "starfeed", "--version", LD_LIBRARY_PATH=str(tmp_path))
    assert version.startswith("starfeed ")


def test_signals_reach_the_wheels_daemon(scripts, config):
    with running([scripts / "starfeed", "serve", config, "--set=listen=127.0.0.1:0"]) as daemon:
        assert daemon.stdout.readline().startswith("listening on ")
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(PATIENCE) == 0


def test_the_wheel_is_small_and_has_a_licence_for_each_library(dist):
    assert only(dist, LINUX).stat().st_size < 100e6
    with zipfile.ZipFile(only(dist, LINUX)) as wheel:
        (index,) = (name for name in wheel.namelist() if name.endswith("bundled/README.txt"))
        listing = wheel.read(index).decode()
        libraries = re.findall(r"/lib/starfeed/(lib(?!starfeed).+)", "\n".join(wheel.namelist()))
        assert len(libraries) > 20
        assert [name for name in libraries if f"  {name}\n" not in listing] == []
        packages = re.findall(r"^(\S+) .*\n  Licence: ", listing, re.MULTILINE)
        assert {"libgrpc", "libopencv-core-dev", "nlohmann_json"} < set(packages)
        for package in packages:
            folder = index.replace("README.txt", f"{package}/")
            assert any(f.file_size > 200 for f in wheel.filelist if f.filename.startswith(folder))


def test_the_client_only_wheel_connects(dist, config, tmp_path):
    scripts = install(only(dist, CLIENT), tmp_path)
    assert not (scripts / "starfeed").exists()
    script = """if True:
        import sys, starfeed
        with starfeed.connect(sys.argv[1]) as feed:
            print(feed.batch(0, transport="grpc").dist.shape)
    """
    with serving(config) as daemon:
        assert outside(scripts / "python", "-c", script, daemon.address) == "(2, 16, 24, 12)\n"


def test_the_sdist_holds_the_sources_and_no_build(dist):
    # The wheels that the other tests run are built from it.
    with tarfile.open(only(dist, "*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    needed = ["CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", "run"]
    needed += ["client", "cmake", "kernels", "packaging", "proto", "server"]
    assert set(outside("git", "-C", ROOT, "ls-files", *needed).splitlines()) <= names
    assert not {name.split("/")[0] for name in names} & {".git", ".venv", "build", "dist"}


def test_the_wheel_changes_nothing_that_the_frameworks_installed(dist):
    command = [sys.executable, "-m", "pip", "install", "-q", "--dry-run", "--no-index"]
    report = json.loads(outside(*command, "--report=-", f"{only(dist, LINUX)}[keras,torch,jax]"))
    assert [item["metadata"]["name"] for item in report["install"]] == ["starfeed"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_manuals_stardist_model_trains(dist, tmp_path, source):
    """With fewer steps and the small network, as test_manual.py has it learn."""
    wanted = f"git+file://localhost{ROOT}" if source == "git" else only(dist, LINUX).as_uri()
    scripts = install(f"starfeed[stardist] @ {wanted}", tmp_path / "env")
    write_pairs(tmp_path / "my_data", [blobs((70, 90), seed) for seed in range(3)])
    code = block("docs/stardist-model.md", "stardist.train")
    code = code.replace("epochs=10, steps_per_epoch=100", "epochs=1, steps_per_epoch=3")
    code = code.replace("config(feed)", "config(feed, unet_n_depth=1, unet_n_filter_base=4)")
    (tmp_path / "train.py").write_text(code)
    script = f"cd {tmp_path}\n{block('README.md', 'starfeed init')}python train.py"
    assert "F1" in outside("bash", "-ec", script, PATH=f"{scripts}:/usr/bin:/bin")
    assert (tmp_path / "models/nuclei/weights_best.h5").exists()


def test_the_wheel_predicts_without_pytorch_and_says_what_training_needs(scripts, tmp_path):
    images, masks = zip(*nuclei((96, 96), 2), strict=True)
    data = write_pairs(tmp_path / "data", masks, images)
    assert "in 2 images" in outside(scripts / "starfeed", "predict", data["images"], "-o", tmp_path)
    command = [scripts / "starfeed", "train", tmp_path / "data", "-o", tmp_path / "model"]
    assert "starfeed[train]" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_workflows_pass_actionlint():
    if not (program := roots.CACHE / "actionlint/bin/actionlint").exists():
        roots.conda_environment(program.parents[1], "actionlint")
    subprocess.check_call([program, *ROOT.glob(".github/workflows/*.yml")], cwd=ROOT)
