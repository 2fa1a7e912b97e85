"""One stream from many daemons: who joins, who gets work, and who is refused."""

import json
import os
import pickle
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import starfeed
from support.data import batch_bytes
from support.fleets import TOKEN, Reader
from support.processes import eventually, free_address, output_of, starfeed_command, status_of


def addresses(*daemons):
    return [daemon.address for daemon in daemons]


def test_a_fleet_gives_one_daemons_bytes(serve, feed, transport):
    listed = addresses(serve(), serve(), serve())
    options = {"start": 3, "rank": 1, "world_size": 2, "with_labels": True}
    with starfeed.connect(listed) as fleet:
        assert fleet.addresses == listed
        reader = Reader(fleet.stream(transport=transport, **options), feed, **options)
        reader.until_served_by(*listed)
        assert reader.stream.transport == transport
        assert reader.stream.fingerprint == feed.stream().fingerprint
        validation = fleet.stream(split="validation")
        for _ in range(2):
            expected = map(batch_bytes, feed.stream(split="validation"))
            assert list(map(batch_bytes, validation)) == list(expected)
        for labels in (np.eye(8, dtype=int), np.ones((8, 8), int)) * 3:
            np.testing.assert_array_equal(fleet.targets(labels).dist, feed.targets(labels).dist)
        with pickle.loads(pickle.dumps(fleet.connector()))() as again:
            assert again.addresses == listed
        with starfeed.connect(fleet.address) as again:
            assert again.addresses == listed


def test_a_forked_child_reaches_a_fleet_through_one_helper(serve):
    script = """
        import psutil
        connect = (feed := starfeed.connect(sys.argv[1:])).connector()
        if os.fork() == 0:
            stream = connect().stream(count=50)
            print(sum(1 for _ in stream), len(stream.daemons), len(psutil.Process().children()))
            os._exit(0)
        os.wait()
    """
    assert output_of(script, *addresses(serve(), serve())) == "50 2 1\n"


def test_two_addresses_of_one_daemon_are_one_member(serve):
    address = serve().address
    with starfeed.connect([address, address.replace("127.0.0.1", "localhost")]) as fleet:
        assert fleet.addresses == [address]
        with fleet.stream():
            assert len(status_of(address)["streams"]) == 1


def test_the_order_is_kept_in_bounded_memory(serve):
    listed = addresses(serve(), serve())
    with starfeed.connect(listed) as fleet, fleet.stream(prefetch=5) as stream:

        def made():
            return sum(status_of(address)["batches_served"] for address in listed)

        eventually(lambda: made() == 5)
        time.sleep(0.3)
        assert (made(), next(stream).index) == (5, 0)


def test_a_slower_daemon_gets_fewer_batches(serve, feed):
    fast, slow = serve(), serve()
    done = threading.Event()

    def stutter():
        while not done.wait(0.001):
            slow.send_signal(signal.SIGSTOP)
            time.sleep(0.15)
            slow.send_signal(signal.SIGCONT)

    with starfeed.connect(addresses(fast, slow)) as fleet:
        reader = Reader(fleet.stream(), feed)
        (thread := threading.Thread(target=stutter)).start()
        try:
            reader.take(600)
        finally:
            done.set()
            thread.join()
    assert reader.stream.daemons[fast.address] > 3 * reader.stream.daemons.get(slow.address, 0)


@pytest.mark.parametrize("name", ["list.txt", "folder/"])
def test_announced_daemons_come_and_go(serve, feed, tmp_path, name):
    flags = [f"--announce={tmp_path}/{name}"]
    first = serve(flags=flags)
    with starfeed.connect(f"file:{tmp_path}/{name}") as fleet:
        reader = Reader(fleet.stream(), feed)
        second = serve(flags=flags)
        reader.until_served_by(second.address)
        first.terminate()
        reader.until(lambda: first.poll() == 0)
        assert [d["address"] for d in status_of(fleet.address)["daemons"]] == [second.address]
        reader.until(lambda: fleet.addresses == [second.address])


def test_a_list_as_people_write_it(serve, tmp_path, caplog):
    first, second = addresses(serve(), serve())
    path, absent = tmp_path / "our nodes, all.txt", free_address()
    path.write_text(f"# Nodes\r\n\r\n {first} # fast\r\n{second}\r\n{absent}", "utf-8-sig")
    with starfeed.connect(f"file:{path}") as fleet:
        assert fleet.addresses == [first, second]
        assert f"no answer yet from '{absent}'" in caplog.text
        assert status_of(f"file:{path}")["serving"] == 2
        path.write_text(f"{second}\nnode7\n")
        eventually(lambda: "keeping the daemons that are known" in caplog.text)
        with pytest.raises(starfeed.ConfigError, match=r"all\.txt:2 is not HOST:PORT"):
            starfeed.connect(f"file:{path}")
        assert "all.txt:2 is not HOST:PORT" in starfeed_command("status", f"file:{path}").stderr
        path.write_text(second)
        eventually(lambda: fleet.addresses == [second])


def test_an_empty_list_is_waited_for(serve, tmp_path):
    with pytest.raises(starfeed.Unavailable, match="no address is listed"):
        starfeed.connect(f"file:{tmp_path}/none", timeout=0.2)
    threading.Timer(0.3, (tmp_path / "late").write_text, [serve().address]).start()
    with starfeed.connect(f"file:{tmp_path}/late") as fleet:
        assert fleet.batch(0).index == 0


@pytest.mark.parametrize(
    ("setting", "error", "words"),
    [
        ("data.validation=0.5", starfeed.DataError, "5 training images, not 7"),
        ("data.normalize={pmin: 2}", starfeed.DataError, r"normalize\.pmin is 2\.0, not 1\.0"),
        ("data.split_seed=3", starfeed.DataError, "other data"),
        ("seed=1", starfeed.ConfigError, r"another recipe .*\(seed is 1, not 0\)"),
        (
            "augment=[flip_rot90, {intensity: {scale: 1}}, noise]",
            starfeed.ConfigError,
            r"augment\[1\]\.intensity\.scale is 1\.0, not \[0\.6, 2\.0\]",
        ),
    ],
)
def test_a_daemon_that_differs_is_refused(serve, setting, error, words):
    listed = addresses(serve(), serve(setting))
    with pytest.raises(error, match=words) as refusal, starfeed.connect(listed) as fleet:
        fleet.stream()
    assert all(address in str(refusal.value) for address in listed)


def test_a_stream_that_overrides_the_difference_uses_both(serve, feed):
    listed = addresses(serve(), serve("seed=1"))
    with starfeed.connect(listed) as fleet:
        Reader(fleet.stream(seed=5), feed, seed=5).until_served_by(*listed)


def test_a_copy_of_the_data_elsewhere_is_the_same(serve, config, feed, tmp_path):
    copy = shutil.copytree(config.parent, tmp_path / "copy")
    listed = addresses(serve(), serve(f"data.images={copy}/images", f"data.masks={copy}/masks"))
    with starfeed.connect(listed) as fleet:
        Reader(fleet.stream(), feed).until_served_by(*listed)


@pytest.mark.parametrize("setting", ["data.validation=0.5", "seed=1", "limits.n_rays=12"])
def test_a_latecomer_that_does_not_fit_never_ends_the_training(
    serve, feed, tmp_path, caplog, setting
):
    flags = [f"--announce={tmp_path}"]
    good = serve(flags=flags)
    with starfeed.connect(f"file:{tmp_path}") as fleet:
        reader = Reader(fleet.stream(n_rays=16), feed, n_rays=16)
        bad = serve(setting, flags=flags)
        reader.until(lambda: "leaving out a daemon" in caplog.text)
        Reader(fleet.stream(n_rays=16), feed, n_rays=16).take(20)
        assert list(reader.stream.daemons) == [good.address]
    assert caplog.text.count("leaving out") == 1
    assert bad.address in caplog.text


@pytest.mark.parametrize("setting", ["data.validation=0.5", "seed=1"])
def test_a_misfit_never_takes_over(serve, feed, tmp_path, setting):
    flags = [f"--announce={tmp_path}"]
    good = serve(flags=flags)
    with starfeed.connect(f"file:{tmp_path}") as fleet:
        reader = Reader(fleet.stream(), feed)
        serve(setting, flags=flags)
        reader.until(lambda: len(fleet._pool.healths) == 2)
        good.terminate()
        eventually(lambda: len(fleet._pool.healths) == 1)
        threading.Timer(1, serve, kwargs={"flags": flags}).start()
        with ThreadPoolExecutor() as threads:
            later = [
                threads.submit(make)
                for make in (fleet.stream, lambda: fleet.connector()().stream())
            ]
            reader.take(50)
        for stream in later:
            Reader(stream.result(), feed).take(50)


def test_strays_in_a_folder_and_a_list_that_vanishes(serve, feed, tmp_path, caplog):
    flags = [f"--announce={tmp_path}/list/"]
    good = serve(flags=flags)
    serve(flags=flags, env=os.environ | {"STARFEED_TOKEN": TOKEN})
    (tmp_path / "list/old").mkdir()
    (tmp_path / "list/notes.txt").write_text("to do")
    with starfeed.connect(f"file:{tmp_path}/list") as fleet:
        assert status_of(fleet.address)["serving"] == 1
        assert all(words in caplog.text for words in ("notes.txt", "needs a token"))
        shutil.rmtree(tmp_path / "list")
        eventually(lambda: len(fleet._pool.healths) == 1)
        assert fleet.addresses == [good.address]
        Reader(fleet.stream(), feed).take(5)


def test_back_ends_may_be_mixed_with_one_warning(serve, feed, caplog):
    listed = addresses(serve(), serve("data_gen_device=opencl:cpu", "augment=[]"))
    with starfeed.connect(listed) as fleet:
        for _ in range(2):
            stream = fleet.stream(count=30, augment=[])
            for batch, expected in zip(stream, feed.stream(count=30, augment=[]), strict=True):
                np.testing.assert_allclose(batch.dist_and_mask, expected.dist_and_mask, atol=1e-4)
    assert caplog.text.count("different back ends") == 1


def test_the_status_of_a_fleet(serve):
    listed = [*addresses(serve(), serve("data.fill_holes=false")), free_address()]
    with starfeed.connect(listed[0]) as one:
        one.batch(0)
    report = json.loads(starfeed_command("status", *listed, "--json").stdout)
    assert [daemon["state"] for daemon in report["daemons"]] == [*["serving"] * 2, "unreachable"]
    assert [daemon.get("batches_served") for daemon in report["daemons"]] == [1, 0, None]
    result = starfeed_command("status", *listed)
    assert (result.returncode, "2 of 3 serving" in result.stdout) == (0, True)
    assert starfeed_command("status", *listed, "--check").returncode == 1
    assert starfeed_command("status", *listed[:2], "--check").returncode == 0
    other = serve("data.normalize=none").address
    assert "their data differs" in starfeed_command("status", listed[0], other).stdout


def test_an_announcement_that_cannot_be_made(config):
    before = config.read_text()
    for path in (config, config / "list"):
        result = starfeed_command("serve", config, "--set=listen=127.0.0.1:0", "--announce", path)
        assert (result.returncode, str(path) in result.stderr) == (2, True)
    assert config.read_text() == before
