"""The C++ client, as its example uses it from the installed package."""

import itertools
import json
import os
import shlex
import shutil
import struct
import subprocess

import numpy as np
import psutil
import pytest
import tifffile

import starfeed
from starfeed._process.local_daemon import find_binary
from starfeed.v1 import starfeed_pb2 as pb
from support.data import ROOT, batch_bytes, blobs, write_pairs
from support.fleets import TOKEN, Authority
from support.gpus import uuid
from support.manual import block, code_blocks
from support.processes import PATIENCE, running, serving
from support.users import needs_root, other_users_server
from support.wire import scripted_daemon

BUILD = ROOT / "build/client"
PREFIX = BUILD / "installed"


def run_cmake(script):
    settings = {
        "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "CXXFLAGS": "-D_GLIBCXX_ASSERTIONS",
    }
    environment = os.environ | settings
    del environment["XDG_CACHE_HOME"]  # The tests' own is empty, so ccache would never hit.
    subprocess.check_call(["bash", "-ec", script], cwd=ROOT, env=environment)


def build_program(source, folder):
    source, quoted = shlex.quote(str(source)), shlex.quote(str(folder))
    run_cmake(f"cmake -S {source} -B {quoted}\ncmake --build {quoted}")
    return folder / "read_batches"


@pytest.fixture(scope="module")
def example():
    shutil.rmtree(PREFIX, ignore_errors=True)
    commands = block("docs/cpp.md", "cmake --install").replace("build/cpp", "build/client/library")
    run_cmake(commands.replace("~/.local", shlex.quote(str(PREFIX))))
    return build_program(ROOT / "client/cpp/example", BUILD / "example")


@pytest.fixture
def read(example, tmp_path):
    """read(address, **settings) runs the example; the result has the arrays' bytes as `saved`."""

    def run(address, **settings):
        settings |= {"address": address, "output": tmp_path / "saved"}
        command = [example, *(f"{key}={value}" for key, value in settings.items())]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        result.saved = settings["output"].read_bytes()
        return result

    return run


def same_as_python(read, feed, transport, recipe, keep=0, **options):
    """Returns Python's batches, and how each of the example's came."""
    options = {"count": 12, "with_labels": 1} | options
    result = read(
        feed.address, transport=transport, recipe=json.dumps(recipe), keep=keep, **options
    )
    assert (result.returncode, result.stderr) == (0, "")
    batches = list(feed.stream(**options | {"with_labels": bool(options["with_labels"])}, **recipe))
    lines = [line.split() for line in result.stdout.splitlines()]
    assert [(int(index), sources) for index, _, *sources in lines] == [
        (batch.index, [",".join(map(str, (s.name, *s.origin))) for s in batch.sources])
        for batch in batches
    ]
    expected = b"".join(
        array for batch in batches for _, array in sorted(batch_bytes(batch)[2].items())
    )
    assert np.array_equal(np.frombuffer(result.saved, "u1"), np.frombuffer(expected, "u1"))
    transports = [line[1] for line in lines]
    assert keep or set(transports) == {transport}
    return batches, transports


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("patch", "completion"),
    [([30, 42], False), ([30, 42], True), ([10, 22, 26], False)],
    ids=["2d", "completion", "3d"],
)
def test_targets_and_classes(read, start, tmp_path, transport, patch, completion, dtype):
    masks = [blobs([n + 6 for n in patch], seed, ignored=True) for seed in range(3)]
    data = write_pairs(tmp_path, masks, photometric="minisblack")
    data |= {"axes": "ZYX"[-len(patch) :], "classes": tmp_path / "classes"}
    data["classes"].mkdir()
    for i, mask in enumerate(masks):
        classes = np.where(mask > 0, mask % 4, 0)
        tifffile.imwrite(data["classes"] / f"{i}.tif", classes, photometric="minisblack")
    feed = start(data, patch, n_classes=3, n_rays=9, grid=[2] * len(patch))
    recipe = {"dtype": dtype, "shape_completion": completion, "completion_crop": 2}
    batches, _ = same_as_python(read, feed, transport, recipe)
    codes = {
        tuple(pixel) for batch in batches for pixel in batch.prob_class.reshape(-1, 4).tolist()
    }
    assert codes >= {(1, 0, 0, 0), (0, 0, 1, 0), (-1, -1, -1, -1), (0, -1, -1, -1)}
    assert min(batch.prob.min() for batch in batches) == -1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_other_targets(read, feed, transport, dtype):
    recipe = {"targets": ["cellpose", "hover", "unet"], "n_classes": 1, "dtype": dtype}
    batches, _ = same_as_python(read, feed, transport, recipe)
    assert len(batches[0].arrays) == 8


@pytest.mark.parametrize(("step", "older"), [(-1, "daemon"), (1, "client")])
def test_a_daemon_of_another_protocol(read, step, older):
    with scripted_daemon([], version="7.1", protocol=pb.PROTOCOL_CURRENT + step) as address:
        error = read(address).stderr
        with pytest.raises(starfeed.ConfigError, match=f"upgrade the {older}") as in_python:
            starfeed.connect(address)
    assert error.startswith(f"config: {str(in_python.value).removesuffix('.')}")


def test_the_manuals_program(example, feed, tmp_path):
    (code,) = code_blocks("docs/cpp.md", "cpp")
    (tmp_path / "read_batches.cc").write_text(code.replace("127.0.0.1:50051", feed.address))
    shutil.copy(ROOT / "client/cpp/example/CMakeLists.txt", tmp_path)
    lines = subprocess.check_output([build_program(tmp_path, tmp_path / "build")], text=True)
    index, samples, first_value = lines.splitlines()[-1].split()
    assert (index, samples) == ("99", "8")
    expected = feed.batch(99, batch_size=8).image.flat[0]
    assert float(first_value) == pytest.approx(expected, rel=1e-5)


def test_a_target_that_it_does_not_know(read, config, transport, with_example_target):
    with starfeed.local(config) as feed:
        batches, _ = same_as_python(read, feed, transport, {"targets": ["stardist", "inside"]})
    assert batches[0].inside.any()


def test_long_rays_in_batches_of_several_chunks(read, start, tmp_path):
    feed = start(write_pairs(tmp_path, [np.pad(np.ones((400, 400), "u1"), 1)]), [400, 400])
    batches, _ = same_as_python(read, feed, "grpc", {"n_rays": 4, "batch_size": 1}, count=2)
    assert batches[0].dist.max() > 256


def test_start_and_ranks(read, feed, transport):
    options = {"start": 5, "rank": 1, "world_size": 3, "with_labels": 0}
    batches, _ = same_as_python(read, feed, transport, {}, **options)
    assert [batch.index for batch in batches] == list(range(6, 42, 3))


def test_validation_ends_in_a_short_batch(read, feed, transport):
    recipe = {"validation_patches": 7, "batch_size": 3}
    batches, _ = same_as_python(read, feed, transport, recipe, split="validation")
    assert [len(batch.image) for batch in batches] == [3, 3, 1]
    same_as_python(read, feed, transport, recipe, split="validation", rank=1, world_size=2)
    beyond = read(feed.address, recipe=json.dumps(recipe), split="validation", start=3)
    assert (beyond.returncode, beyond.stdout) == (0, "")


def test_slots_come_back_when_dropped_and_not_before(read, feed):
    same_as_python(read, feed, "shm", {}, count=200)
    _, transports = same_as_python(read, feed, "shm", {}, count=200, keep=80)
    assert "shm" in transports[transports.index("grpc") :]


def test_a_bad_recipe_gives_the_daemons_message(read, feed):
    with pytest.raises(starfeed.ConfigError, match="n_rays") as refusal:
        feed.stream(n_ray=8)
    result = read(feed.address, recipe='{"n_ray": 8}')
    assert (result.returncode, result.stderr) == (1, f"config: {refusal.value}\n")


def test_a_bad_rank(read, feed):
    assert read(feed.address, world_size=0).stderr.startswith("config: rank is 0 but world_size")


def test_no_daemon(read, tmp_path):
    error = read(f"unix:{tmp_path}/none", timeout_ms=100).stderr
    assert error.startswith(f"unavailable: the daemon at unix:{tmp_path}/none did not answer")


@pytest.mark.parametrize("change", [[], ["seed=1"]])
def test_it_goes_on_with_a_daemon_that_comes_back_the_same(
    example, serve, feed, tmp_path, transport, change
):
    first = serve()
    os.mkfifo(pipe := tmp_path / "pipe")  # It holds the example up.
    settings = [f"address={first.address}", f"transport={transport}", f"output={pipe}"]
    with running([example, *settings, "count=40", "rank=1", "world_size=3"]) as reader:
        with open(pipe, "rb") as output:
            saved = output.read(100_000)
            first.kill()
            first.wait()
            serve(*change, listen=first.address)
            saved += output.read()
        _, error = reader.communicate(timeout=PATIENCE)
    batches = feed.stream(count=40, rank=1, world_size=3)
    expected = b"".join(a for batch in batches for _, a in sorted(batch_bytes(batch)[2].items()))
    assert expected.startswith(saved)
    assert (len(saved) < len(expected)) == bool(change)
    assert error.startswith("data: the daemon has come back with other") if change else not error


@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_a_daemon_that_is_lost(example, config, fate):
    with serving(config) as daemon:
        settings = [f"address={daemon.address}", f"count={10**9}", "timeout_ms=2000"]
        with running([example, *settings]) as reader:
            assert reader.stdout.readline().startswith("0 shm")
            getattr(psutil.Process(daemon.pid), fate)()
            _, error = reader.communicate(timeout=PATIENCE)
    assert error.startswith(f"unavailable: the daemon at {daemon.address} did not answer")


def test_a_token_and_mutual_tls(example, serve, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    daemon = serve(f"tls={json.dumps(authority.identity('127.0.0.1'))}")
    files = [f"{key}={path}" for key, path in authority.identity("trainer").items()]
    command = [example, f"address={daemon.address}", "count=1", *files]
    assert subprocess.check_output(command, text=True).startswith("0 shm")
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN[::-1])
    assert "the token is wrong" in subprocess.run(command, text=True, capture_output=True).stderr


def test_a_token_alone_brings_tls(read, serve, tmp_path, monkeypatch):
    without_token = serve().address
    monkeypatch.setenv("STARFEED_TLS_DIR", str(tmp_path / "tls"))
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    address, clear = serve().address, serve("insecure=true").address
    for result in (read(address), read(without_token), read(clear, insecure=1)):
        assert (result.returncode, result.stderr) == (0, "")
    assert "connect as insecure" in read(clear).stderr
    with monkeypatch.context() as patch:
        patch.setenv("STARFEED_TLS_DIR", str(tmp_path / "other"))
        serve()
        assert "is not trusted" in read(address).stderr
    monkeypatch.delenv("STARFEED_TOKEN")
    assert "needs a token" in read(address).stderr


@needs_root
@pytest.mark.parametrize("uses_tls", [False, True])
def test_another_users_server_gets_no_call(read, serve, monkeypatch, uses_tls):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    serve()  # So that the client has a certificate to try.
    with other_users_server(uses_tls=uses_tls) as server:
        assert "belongs to another user" in read(server.address).stderr
        assert server.calls() == []


def script(
    shape=(1, 1, 2, 1),
    span=(1, 1),
    step=1,
    code=0,
    run=2,
    tail=b"",
    claim=0,
    index=0,
    last_bytes=4,
    **opened,
):
    """The answers for a batch of two pixels and one ray, with any part changed."""

    def array(name, shape, offset, dtype="float32", channels=1, **encoding):
        encoding["channels"] = channels
        return pb.Array(name=name, dtype=dtype, shape=shape, offset=offset, encoding=encoding)

    distances = {"codes": 4, "table": struct.pack("<2f", 0, 9), "table_channels": 1}
    classes = {"codes": 5, "table": struct.pack("<4f", 0, 0, 0, 1), "table_channels": 2}
    arrays = [
        array("image", shape, 0, values=1),
        array("prob", [1, 1, 2, 1], 512, spans=2, values=3),
        array("dist_and_mask", [1, 1, 2, 2], 576, channels=2, spans=2, values=3, **distances),
        array("prob_class", [1, 1, 2, 2], 640, channels=2, lengths=6, **classes),
        array("labels", [1, 1, 2], 704, "int64", values=7, lengths=8),
    ]
    body = (
        struct.pack("<2f 2I f4x B7x 2i 2I q I4x", 3, 4, *span, 0.5, step, code, 1, 1, 1, 7, run)
        + tail
    )
    sample = pb.Packed.Sample(section_bytes=[8, 8, 4, 1, 8, 8, 8, last_bytes])
    return [
        pb.StreamResponse(opened=dict(arrays=arrays, prefetch=1, **opened)),
        pb.StreamResponse(packed={"index": index, "samples": [sample], "bytes": len(body) + claim}),
        pb.StreamResponse(chunk=body),
    ]


# The arrays by their names.
SCRIPTED_BATCH = struct.pack("<4f 2f 2q 2f 4f", 0, 0, 9, 0.5, 3, 4, 7, 7, 0, 0.5, 0, 0, 0, 1)


def test_a_loading_daemon_is_waited_for_until_the_timeout(read):
    with scripted_daemon(script(), ["STATE_LOADING"] * 3) as address:
        assert read(address, count=1).saved == SCRIPTED_BATCH
    with scripted_daemon(script(), itertools.repeat("STATE_LOADING")) as address:
        assert "is still loading (busy)" in read(address, timeout_ms=2000).stderr
    with scripted_daemon(script(), ["STATE_LOADING", "STATE_FAILED"]) as address:
        assert read(address).stderr == "device: busy\n"


def test_slots_that_are_out_of_reach(read, tmp_path):
    offer = {"socket": b"\0" + bytes(tmp_path)[-100:], "slots": 1, "slot_bytes": 768}
    with scripted_daemon(script(shared_memory=offer)) as address:
        assert read(address, count=1).saved == SCRIPTED_BATCH
        assert read(address, transport="shm").stderr.startswith("config: no shared memory")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": [1, 2**32, 2**32, 1]}, "an array of an impossible size"),
        ({"shape": [2, 1, 2, 1]}, "arrays that disagree"),
        ({"shape": [1, 1, 99, 1]}, "a section of the wrong size"),
        ({"last_bytes": 12}, "a batch that is too short"),
        ({"tail": bytes(8)}, "a batch that is too long"),
        ({"claim": -1}, "chunks that do not add up"),
        ({"index": 1}, "a batch out of turn"),
        ({"span": (2**32 - 1, 1)}, "a span outside its array"),
        ({"step": 2}, "a code that its table lacks"),
        ({"code": 2}, "a code that its table lacks"),
        ({"run": 3}, "runs that do not fill their array"),
        ({"run": 1}, "runs that do not fill their array"),
        ({"shared_memory": {"slot_bytes": 8}}, "an array that does not fit its slot"),
        ({"shared_memory": {"slot_bytes": 768, "socket": bytes(109)}}, "a bad socket name"),
    ],
)
def test_what_is_received_is_checked(read, change, words):
    with scripted_daemon(script(**change)) as address:
        assert read(address, count=1).stderr.startswith(f"protocol: the daemon sent {words}:")


@pytest.mark.parametrize("has_program", [True, False])
def test_it_says_which_gpu_it_trains_on(read, host, config, monkeypatch, has_program):
    host()
    with serving(config, "data_gen_device=opencl:1") as daemon:
        monkeypatch.setenv("STARFEED_BINARY", find_binary() if has_program else "/nowhere")
        for visible, ids, is_refused in [
            ("0,1", "auto", False),
            ("1,0", "auto", True),
            ("1", "", False),
            ("1", "2", False),
            ("0", f"0,{uuid(1)}", True),
        ]:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
            result = read(daemon.address, count=1, training_devices=ids)
            assert result.returncode == is_refused, result.stderr
            assert result.stderr.startswith("device: this client trains on the GPU") == is_refused
        if has_program:
            assert "training_devices lists 7" in read(daemon.address, training_devices=7).stderr
