"""A token brings TLS with it, by a certificate that the daemon makes."""

import contextlib
import os
import socket
import stat
import threading

import pytest

import starfeed
from starfeed._process.local_daemon import LocalDaemon
from starfeed._rpc.endpoint import split_address
from support.data import ROOT
from support.fleets import TOKEN, Authority, Reader
from support.manual import code_blocks
from support.network import Network
from support.processes import output_of, program, running, starfeed_command


@pytest.fixture(autouse=True)
def tls_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    monkeypatch.setenv("STARFEED_TLS_DIR", str(tmp_path / "tls"))
    return tmp_path / "tls"


def with_folder(folder):
    return os.environ | {"STARFEED_TLS_DIR": str(folder)}


@contextlib.contextmanager
def recording_relay(address):
    """Yields another address for the daemon, and the bytes that have passed either way."""
    seen = bytearray()

    def copy(source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                seen.extend(data)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while near := server.accept()[0]:
                far = socket.create_connection(split_address(address))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}", seen
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("insecure", [False, True])
def test_only_insecure_shows_the_token_and_the_images(serve, insecure):
    daemon = serve(f"insecure={insecure}".lower())
    with (
        recording_relay(daemon.address) as (address, seen),
        starfeed.connect(address, insecure=insecure) as feed,
    ):
        pixels = feed.batch(0, transport="grpc").image.tobytes()[:64]
    assert (TOKEN.encode() in seen, pixels in seen) == (insecure, insecure)


def test_a_client_with_a_token_never_falls_back_to_clear_text(serve):
    with recording_relay(serve("insecure=true").address) as (address, seen):
        with pytest.raises(starfeed.ConfigError, match="connect as insecure"):
            starfeed.connect(address, timeout=None)
        assert "connect as insecure" in starfeed_command("status", address).stderr
    assert TOKEN.encode() not in seen
    with pytest.raises(starfeed.ConfigError, match="connect without insecure"):
        starfeed.connect(serve().address, insecure=True, timeout=None)
    with pytest.raises(starfeed.ConfigError, match="only one of"):
        starfeed.connect(address, insecure=True, tls=True)


def test_a_token_in_the_environment_does_not_hinder_a_daemon_without_one(serve, config, capfd):
    without = {name: text for name, text in os.environ.items() if name != "STARFEED_TOKEN"}
    with starfeed.local(config, log_level="error") as private:
        for address in (private.address, serve(env=without).address):
            with starfeed.connect(address) as feed:
                assert feed.batch(1).index == 1
            assert starfeed_command("status", address).returncode == 0
            serve()  # The next client has a certificate.
    assert capfd.readouterr().err == ""


def test_the_manuals_fleet_on_hosts_that_share_only_the_list(config, tmp_path, monkeypatch):
    monkeypatch.delenv("STARFEED_TLS_DIR")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", os.path.dirname(program()), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    shell, python = (
        code_blocks("docs/scaling.md", kind)[0].replace("/shared", str(tmp_path))
        for kind in ("sh", "python")
    )
    _, serve, status = shell.splitlines()
    script = f"""
        from support.fleets import Reader
        from support.processes import eventually
        exec({python!r})
        eventually(lambda: len(feed.addresses) == 2)
        Reader(feed.stream(), starfeed.local(sys.argv[1])).until_served_by(*feed.addresses)
        os.system({status!r})
        try:
            starfeed.connect(feed.addresses[0])
        except starfeed.ConfigError as error:
            print(error)
    """
    with Network() as network:
        *nodes, trainer = (network.host() for _ in range(3))
        (tmp_path / "hosts").write_text("".join(f"{h.ip} node{h.pid}\n" for h in nodes))
        trainer.resolve(tmp_path / "hosts")
        for node in nodes:
            node.run(f"hostname node{node.pid}")
            command = [*node.within, "env", "-C", config.parent, "sh", "-c", f"exec {serve}"]
            home = os.environ | {"HOME": str(tmp_path / node.ip)}
            daemon = network.enter_context(running(command, env=home))
            assert daemon.stdout.readline().startswith("listening on "), daemon.stderr.read()
            assert (tmp_path / node.ip / ".config/starfeed/key.pem").exists()
        home = os.environ | {"HOME": str(tmp_path / "trainer")}
        output = output_of(script, config, within=trainer.within, env=home)
    assert "2 of 2 serving" in output
    assert f"copy it from the daemon's host to {tmp_path}/trainer/.config/starfeed/" in output


def test_a_far_daemon_in_clear_text_needs_insecure(serve):
    script = """
        for insecure in (False, True):
            try:
                print(starfeed.connect(sys.argv[1], insecure=insecure).batch(4).index)
            except starfeed.ConfigError as error:
                print(error)
    """
    with Network() as network:
        far, near = network.host(), network.host()
        daemon = serve("insecure=true", listen=f"{far.ip}:0", within=far.within)
        refusal, index = output_of(script, daemon.address, within=near.within).splitlines()
    assert ("pass insecure=True" in refusal, index) == (True, "4")


def test_a_daemon_with_another_certificate_is_trusted_once_that_is_copied(
    serve, tls_folder, tmp_path
):
    own, other = serve().address, serve(env=with_folder(tmp_path / "other")).address
    with pytest.raises(starfeed.ConfigError, match="not trusted"):
        starfeed.connect(other, timeout=None)
    assert "certificate.pem" in starfeed_command("status", other).stderr
    with open(tls_folder / "certificate.pem", "a") as trusted:
        trusted.write((tmp_path / "other/certificate.pem").read_text())
    later = serve().address
    assert len(starfeed.connect([own, other, later]).addresses) == 3
    assert starfeed_command("status", own, other, later, "--check").returncode == 0


def test_daemons_that_start_together_share_one_private_key(config, tls_folder):
    command = [program(), "serve", config, "--set=listen=127.0.0.1:0", "--set=threads=1"]
    with contextlib.ExitStack() as started:
        daemons = [started.enter_context(running(command, umask=0)) for _ in range(6)]
        addresses = [daemon.stdout.readline().split()[-1] for daemon in daemons]
        assert starfeed_command("status", *addresses, "--check").returncode == 0
    files = [tls_folder, *tls_folder.iterdir()]
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in files}
    assert modes == {"tls": 0o755, "key.pem": 0o600, "certificate.pem": 0o644}


def test_a_stream_follows_a_daemon_that_comes_back_with_a_new_certificate(serve, feed, tmp_path):
    # Its folder cannot be made, so each start has a certificate that is only announced.
    options = {"flags": [f"--announce={tmp_path}/list"], "env": with_folder("/dev/null/tls")}
    first = serve(**options)
    with starfeed.connect(f"file:{tmp_path}/list") as own:
        reader = Reader(own.stream(), feed)
        reader.take(3)
        first.kill()
        assert "only clients that read the announcement" in first.communicate()[1]
        second = serve(listen=first.address, **options)
        reader.take(40)
    second.terminate()
    second.wait()
    assert list(tmp_path.glob(".*.pem")) == []


def test_a_folder_that_cannot_be_used_is_named(config, tls_folder, tmp_path):
    def refusal(folder):
        result = starfeed_command(
            "serve", config, "--set=listen=127.0.0.1:0", env=with_folder(folder)
        )
        assert result.returncode == 2
        return result.stderr

    assert "set STARFEED_TLS_DIR" in refusal("/dev/null/tls")
    files = Authority(tmp_path / "issued").identity("other.test")
    tls_folder.mkdir()
    os.link(files["certificate"], tls_folder / "certificate.pem")
    assert "key.pem cannot be read" in refusal(tls_folder)
    os.link(files["key"], tls_folder / "key.pem")
    assert 'not for the name "starfeed"' in refusal(tls_folder)


def test_a_child_daemon_hands_its_certificate_to_its_parent(config, tls_folder, tmp_path):
    """As under Ray and in WSL."""
    daemon = LocalDaemon([str(config), "--set=listen=127.0.0.1:0"])
    try:
        (tmp_path / "ca.pem").write_text(daemon.certificate)
        tls = {"ca": tmp_path / "ca.pem", "server_name": "starfeed"}
        assert starfeed.connect(daemon.address, tls=tls).batch(1).index == 1
    finally:
        daemon.stop()
    assert not tls_folder.exists()


def test_status_of_a_daemon_in_clear_text(serve):
    assert starfeed_command("status", serve("insecure=true").address, "--insecure").returncode == 0
    assert starfeed_command("status", serve().address, "--insecure").returncode == 1
