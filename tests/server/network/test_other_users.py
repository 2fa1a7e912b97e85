"""With nothing set, a daemon serves only its user, and a client uses only its user's daemon."""

import os
import socket

import numpy as np
import pytest

import starfeed
from support.fleets import TOKEN, metrics_url, scrape
from support.processes import eventually, output_of, starfeed_command
from support.users import (
    AS_OTHER_USER,
    OTHER_USER,
    needs_root,
    other_users_server,
    other_users_status,
)

pytestmark = needs_root

# With `insecure`, so that it is the daemon that refuses, and not the client.
READ_IMAGES = """
    try:
        print(len(starfeed.connect(sys.argv[1], insecure=True, timeout=1).images()[0]), "images")
    except starfeed.Error as error:
        print(error)
"""


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "'[::1]:0'", "unix:{}/socket"])
def test_a_plain_daemon_serves_only_its_user(serve, tmp_path, listen):
    if "::1" in listen and not socket.has_dualstack_ipv6():
        pytest.skip("this host has no IPv6")
    address = serve(listen=listen.format(tmp_path), umask=0).address
    assert "images" not in output_of(READ_IMAGES, address, within=AS_OTHER_USER)
    refusal = other_users_status(address)
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "belongs to another user" in refusal.stderr
    assert len(starfeed.connect(address).images()[0]) == 3
    assert starfeed_command("status", address, "--check").returncode == 0


def test_a_daemon_of_an_ordinary_user_serves_that_user_and_not_root(serve, tmp_path):
    os.chown(tmp_path, OTHER_USER, OTHER_USER)
    address = serve(f"cache_dir={tmp_path}", within=AS_OTHER_USER).address
    script = "print(starfeed.connect(sys.argv[1]).batch(2).index)"
    assert output_of(script, address, within=AS_OTHER_USER) == "2\n"
    assert other_users_status(address, "--check").returncode == 0
    assert "images" not in output_of(READ_IMAGES, address)


def test_a_token_or_insecure_lets_another_user_in(serve, monkeypatch):
    address = serve("insecure=true").address
    assert output_of(READ_IMAGES, address, within=AS_OTHER_USER) == "3 images\n"
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    address = serve().address
    script = "print(starfeed.connect(sys.argv[1]).batch(2).index)"
    assert output_of(script, address, within=AS_OTHER_USER) == "2\n"
    assert other_users_status(address, "--check").returncode == 0


@pytest.mark.parametrize("variables", [{}, {"STARFEED_TOKEN": TOKEN}], ids=["plain", "token"])
def test_the_metrics_are_closed_to_other_users(serve, variables):
    script = """
        import http.client
        page = http.client.HTTPConnection(sys.argv[1])
        page.request("GET", "/metrics")
        print((answer := page.getresponse()).status, b"starfeed_" in answer.read())
    """
    daemon = serve("metrics=127.0.0.1:0", flags=["--log-format=json"], env=os.environ | variables)
    url = metrics_url(daemon)
    assert output_of(script, url.split("/")[2], within=AS_OTHER_USER) == "403 False\n"
    assert scrape(url)["serving"] == 1


@pytest.mark.parametrize(
    ("listen", "uses_tls"),
    [("127.0.0.1:0", False), ("127.0.0.1:0", True), ("unix:{}/socket", False)],
)
def test_who_takes_the_address_first_gets_no_token(serve, monkeypatch, tmp_path, listen, uses_tls):
    os.chown(tmp_path, OTHER_USER, OTHER_USER)
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    serve()  # So that the clients have a certificate to try.
    with other_users_server(listen.format(tmp_path), uses_tls) as server:
        for _ in ("with the token", "without"):
            with pytest.raises(starfeed.ConfigError, match="belongs to another user"):
                starfeed.connect(server.address, timeout=None)
            assert "belongs to another user" in starfeed_command("status", server.address).stderr
            monkeypatch.delenv("STARFEED_TOKEN", raising=False)
        assert all(call == ["GetStatus", None] for call in server.calls())


def test_who_takes_over_the_port_gets_no_labels(serve):
    daemon = serve()
    with starfeed.connect(daemon.address, timeout=1) as feed:
        feed.targets(np.ones((4, 4)))
        daemon.kill()
        daemon.wait()
        with other_users_server(daemon.address) as server:
            eventually(lambda: any(health.error for health in feed._pool.healths.values()))
            with pytest.raises(starfeed.Error, match="belongs to another user"):
                feed.targets(np.ones((4, 4)))
            assert {method for method, _ in server.calls()} == {"GetStatus"}


@pytest.mark.parametrize("flaw", ["owner", "mode", "link"])
def test_a_certificate_that_others_could_announce_is_not_trusted(
    serve, monkeypatch, tmp_path, flaw
):
    monkeypatch.setenv("STARFEED_TOKEN", TOKEN)
    elsewhere = os.environ | {"STARFEED_TLS_DIR": str(tmp_path / "tls")}
    serve(flags=[f"--announce={tmp_path}/list/"], env=elsewhere, umask=0)
    address = f"file:{tmp_path}/list"
    assert starfeed.connect(address).batch(0).index == 0
    assert starfeed_command("status", address, "--check").returncode == 0
    (certificate,) = (tmp_path / "list").glob(".*.pem")
    if flaw == "owner":
        os.chown(certificate, OTHER_USER, OTHER_USER)
    elif flaw == "mode":
        certificate.chmod(0o664)
    else:
        certificate.symlink_to(certificate.rename(tmp_path / "moved"))
    with pytest.raises(starfeed.ConfigError, match="not trusted"):
        starfeed.connect(address, timeout=None)
    assert starfeed_command("status", address).returncode == 1
