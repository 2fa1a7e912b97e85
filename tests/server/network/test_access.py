"""Tokens, TLS, and what other users and hosts may reach."""

import datetime
import json
import os
import shutil
import signal
import socket
import subprocess

import grpc
import pytest

import starfeed
from starfeed._process import wsl
from starfeed._process.local_daemon import find_binary
from starfeed._rpc.certificates import stored_certificate_file
from starfeed.v1 import starfeed_pb2 as pb
from support.fleets import TOKEN, Authority, Reader
from support.network import Network
from support.processes import PATIENCE, eventually, output_of, program, starfeed_command
from support.users import needs_root
from support.wire import channel_to, exchange, health_of


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n", "utf-8-sig")
    return tmp_path / "token"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ours")


def refusal_of(config, *assignments, within=()):
    command = [*within, find_binary(), "serve", config, "--set=listen=127.0.0.1:0"]
    command += [f"--set={text}" for text in assignments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def test_a_token(serve, feed, token_file, monkeypatch):
    daemon = serve(f"token_file={token_file}", flags=["--log-level=debug"])
    with starfeed.connect(daemon.address, token=TOKEN) as own:
        reader = Reader(own.stream(), feed)
        for wrong in (None, TOKEN[:-1], TOKEN + "0", TOKEN.upper()):
            words = "the token is wrong" if wrong else "it needs a token"
            with pytest.raises(starfeed.ConfigError, match=words):
                starfeed.connect(daemon.address, token=wrong, timeout=None)
            reader.take()
        assert TOKEN not in repr(own.connector())
        assert own.connector()().images()[0]
    assert "needs a token" in starfeed_command("status", daemon.address).stderr
    assert starfeed_command("status", daemon.address, "--token-file", token_file).returncode == 0
    assert starfeed.connect(daemon.address, token=token_file).batch(0).index == 0
    for name, value in (("STARFEED_TOKEN", TOKEN), ("STARFEED_TOKEN_FILE", str(token_file))):
        with monkeypatch.context() as patched:
            patched.setenv(name, value)
            assert starfeed.connect(daemon.address).batch(0).index == 0
            assert starfeed_command("status", daemon.address).returncode == 0
    daemon.terminate()
    log = daemon.communicate(timeout=PATIENCE)[1]
    assert "the token is wrong" in log
    assert TOKEN[:12] not in log.lower()


def test_every_call_but_health_needs_the_token(serve):
    address = serve(env=os.environ | {"STARFEED_TOKEN": TOKEN}).address
    assert health_of(address, certificate=stored_certificate_file()) == "SERVING"
    paths = [
        f"/starfeed.v1.Starfeed/{m.name}"
        for m in pb.DESCRIPTOR.services_by_name["Starfeed"].methods
    ]
    paths.append("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
    codes = []
    with channel_to(address, stored_certificate_file()) as channel:
        for path in paths:
            with pytest.raises(grpc.RpcError) as refusal:
                next(channel.stream_stream(path)(iter([b""]), timeout=PATIENCE))
            codes.append(refusal.value.code().name)
    assert codes == [*["UNAUTHENTICATED"] * 3, "UNIMPLEMENTED"]


@pytest.mark.parametrize("text", ["", "short", f"{TOKEN}\n{TOKEN}", f"{TOKEN}é"])
def test_a_bad_token_is_refused_and_not_shown(config, token_file, text):
    token_file.write_text(text)
    message = refusal_of(config, f"token_file={token_file}")
    assert "must hold one token" in message
    assert TOKEN not in message


def test_a_token_does_not_belong_in_the_config(config):
    message = refusal_of(config, f"token={TOKEN}")
    assert "token_file" in message
    assert TOKEN not in message
    with pytest.raises(starfeed.ConfigError, match="without spaces") as refusal:
        starfeed.connect("127.0.0.1:1", token=f"Bearer {TOKEN}")
    assert TOKEN not in str(refusal.value)


def test_tls(serve, feed, authority, tmp_path):
    own = authority.identity("daemon.test") | {"ca": None}
    address = serve(f"tls={json.dumps(own)}").address
    right = {"ca": authority.ca, "server_name": "daemon.test"}
    with starfeed.connect(address, tls=right) as secure:
        reader = Reader(secure.stream(transport="grpc"), feed)
        for tls, words in (
            (None, "uses TLS"),
            (True, "not trusted"),
            ({"ca": authority.ca}, "not trusted .*mismatch"),
            (right | {"ca": Authority(tmp_path / "other").ca}, "not trusted"),
        ):
            with pytest.raises(starfeed.ConfigError, match=words):
                starfeed.connect(address, tls=tls, timeout=None)
            reader.take()
    flags = ["--ca", authority.ca, "--server-name=daemon.test"]
    assert starfeed_command("status", address, *flags).returncode == 0
    with pytest.raises(starfeed.ConfigError, match="does not use TLS"):
        starfeed.connect(serve().address, tls=right, timeout=None)


@pytest.mark.parametrize("kept_in", ["FILE", "DIR"])
def test_tls_trusts_the_systems_authorities(serve, authority, monkeypatch, tmp_path, kept_in):
    address = serve(f"tls={json.dumps(authority.identity('localhost') | {'ca': None})}").address
    place = authority.ca
    if kept_in == "DIR":
        (place := tmp_path / "trusted").mkdir()
        subprocess.run(
            ["openssl", "rehash", os.path.dirname(shutil.copy(authority.ca, place))], check=True
        )
    monkeypatch.setenv(f"SSL_CERT_{kept_in}", str(place))
    assert starfeed_command("status", address, "--server-name=localhost").returncode == 0
    with starfeed.connect(address, tls={"server_name": "localhost"}) as secure:
        assert secure.batch(3).index == 3


def test_a_key_that_no_python_client_could_verify_is_refused(config, tmp_path):
    files = {name: str(tmp_path / name) for name in ("certificate", "key")}
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*request, "-out", files["certificate"], "-keyout", files["key"]], check=True)
    assert "use RSA, P-256 or P-384" in refusal_of(config, f"tls={json.dumps(files)}")


def test_a_private_daemon_ignores_a_files_insecure(config):
    copy = config.with_name("insecure.yaml")
    copy.write_text(config.read_text() + "insecure: true\n")
    script = """
        try:
            starfeed.local(sys.argv[1], metrics="0.0.0.0:0")
        except starfeed.ConfigError as error:
            print(error)
    """
    with Network() as network:
        assert "nothing guards it" in output_of(script, copy, within=network.host().within)


def test_mutual_tls(serve, authority, tmp_path):
    address = serve(f"tls={json.dumps(authority.identity('localhost'))}").address
    address = address.replace("127.0.0.1", "localhost")
    trusting = {"ca": authority.ca}
    past = {"not_after": datetime.datetime(2020, 1, 1)}
    stranger = Authority(tmp_path / "other").identity("trainer")
    for tls in (trusting, stranger | trusting, authority.identity("expired", **past)):
        with pytest.raises(starfeed.ConfigError, match="refuses this client"):
            starfeed.connect(address, tls=tls, timeout=None)
    own = authority.identity("trainer")
    script = """
        import json
        connect = (feed := starfeed.connect(sys.argv[1], tls=json.loads(sys.argv[2]))).connector()
        if os.fork() == 0:
            print(connect().batch(4).index)
            os._exit(0)
        os.wait()
        print(feed.batch(5).index)
    """
    assert output_of(script, address, json.dumps(own)) == "4\n5\n"
    flags = [f"--{key}={path}" for key, path in own.items()]
    assert starfeed_command("status", address, *flags).returncode == 0
    assert starfeed_command("status", address, f"--ca={authority.ca}").returncode == 1


def test_a_certificate_that_is_away_for_a_while(serve, feed, authority):
    daemon = serve(f"tls={json.dumps(authority.identity('127.0.0.1') | {'ca': None})}")
    with starfeed.connect(daemon.address, tls={"ca": authority.ca}) as secure:
        reader = Reader(secure.stream(), feed)
        os.rename(authority.ca, f"{authority.ca}.old")
        daemon.send_signal(signal.SIGSTOP)
        eventually(lambda: not secure.addresses)
        os.rename(f"{authority.ca}.old", authority.ca)
        daemon.send_signal(signal.SIGCONT)
        reader.take(30)


def test_bad_tls_files_are_named(config, authority):
    own, other = authority.identity("a"), authority.identity("b")
    old = authority.identity("old", not_after=datetime.datetime(2020, 1, 1))
    for change, words in (
        ({"key": other["key"]}, "is not the key of"),
        ({"key": own["certificate"]}, "holds no private key"),
        ({"certificate": own["key"]}, "holds no certificate"),
        ({"ca": own["key"]}, "tls.ca: "),
        ({"key": "absent.pem"}, "absent.pem cannot be read"),
    ):
        assert words in refusal_of(config, f"tls={json.dumps(own | change)}")
        with pytest.raises(starfeed.ConfigError, match=r"tls\.\w+.*: "):
            starfeed.connect("127.0.0.1:1", tls=own | change)
    assert "has expired" in refusal_of(config, f"tls={json.dumps(old)}")


def test_listening_beyond_loopback_needs_a_check_of_clients(serve, config, authority, token_file):
    mutual = authority.identity("daemon.test")
    with Network() as network:
        host = network.host()
        for keys in (
            ["listen=0.0.0.0:0"],
            ['listen="[::]:0"'],
            [f"listen={host.ip}:0", f"tls={json.dumps(mutual | {'ca': None})}"],
            ["metrics=0.0.0.0:0"],
        ):
            assert "insecure: true" in refusal_of(config, *keys, within=host.within)
        for keys, warning in (
            (["insecure=true"], "can read the data"),
            (["insecure=true", f"token_file={token_file}"], "unencrypted"),
            ([f"token_file={token_file}"], None),
            ([f"tls={json.dumps(mutual)}"], None),
        ):
            daemon = serve(*keys, listen="0.0.0.0:0", within=host.within)
            daemon.terminate()
            log = daemon.communicate(timeout=PATIENCE)[1]
            assert warning in log if warning else "warning" not in log


def test_no_request_names_a_path(feed):
    for key in ("data", "cache_dir", "token_file", "tls", "limits", "listen", "metrics"):
        with pytest.raises(starfeed.ConfigError, match="not part of the recipe"):
            feed.stream(**{key: {"images": "/etc"}})
    with pytest.raises(starfeed.ConfigError, match=r"data\.psfs"):
        feed.stream(augment=[{"psf": {"names": ["/etc/passwd"]}}])


def test_a_private_daemon_ignores_the_configs_serving_keys(config, token_file, monkeypatch):
    copy = config.with_name("served.yaml")
    copy.write_text(f"{config.read_text()}token_file: absent\nmetrics: 192.0.2.1:1\n")
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    with starfeed.local(copy) as feed:
        assert feed.batch(0).index == 0
    with pytest.raises(starfeed.ConfigError, match="not for a private daemon"):
        starfeed.local(config, token_file=token_file)


def test_a_daemon_in_wsl_serves_only_as_its_client_says(config, tmp_path, monkeypatch):
    (tmp_path / "wsl").write_text('#!/bin/sh\nshift\nexec "$@"\n')
    (tmp_path / "wsl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(wsl, "_look_inside", lambda _: ["/mnt/c/", program()])
    copy = config.with_name("for_wsl.yaml")
    copy.write_text(f"{config.read_text()}token_file: absent\nlisten: unix:absent/socket\n")
    daemon = wsl.WslDaemon(["--set=insecure=false", str(copy)])
    daemon.stop()
    assert daemon.address.startswith("127.0.0.1:")
    assert daemon.certificate
    for key, value in [("listen", "127.0.0.1:0"), ("insecure", "true"), ("token_file", "a")]:
        with pytest.raises(starfeed.ConfigError, match=f"{key} is not for a private daemon in WSL"):
            wsl.WslDaemon([f"--set={key}={value}", str(config)])


@needs_root
@pytest.mark.parametrize("keys", [{}, {"listen": "127.0.0.1:0"}])
def test_a_private_daemon_is_closed_to_other_users(config, keys):
    script = """
        import glob, ssl, encodings.idna
        starfeed.connect(sys.argv[1]).close()  # Loads what the other user may be unable to read.
        os.setuid(65534)
        try:
            starfeed.connect(sys.argv[1], timeout=1)
        except starfeed.Error as error:
            print(error)
        print([f for f in glob.glob(f"/proc/{sys.argv[2]}/*/*-*") if os.access(f, os.R_OK)])
    """
    with starfeed.local(config, **keys) as feed, feed.stream():
        message, files = output_of(script, feed.address, feed.pid).splitlines()
        assert starfeed.connect(feed.address).batch(0).index == 0
    assert ("belongs to another user" if keys else "Permission denied") in message
    assert files == "[]"


def test_slots_need_their_streams_ticket(feed):
    (answer,) = exchange(feed.address, pb.StreamRequest(open=pb.Open(shared_memory=True)))
    with feed.stream(), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
        stranger.bind("")
        stranger.settimeout(0.3)
        for ticket in (b"", b"0" * 32):
            stranger.sendto(ticket, answer.opened.shared_memory.socket)
        with pytest.raises(TimeoutError):
            stranger.recv(1)
