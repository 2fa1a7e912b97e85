"""A client and a daemon with different protocols say so, and what to do."""

import pytest

import starfeed
from starfeed.v1 import starfeed_pb2 as pb
from support.fleets import Reader
from support.processes import status_of
from support.wire import channel_to, exchange, scripted_daemon

THIS = f"{starfeed.__version__} (protocol {pb.PROTOCOL_CURRENT})"
COMMAND = "`pip install --upgrade --find-links dist starfeed`"


@pytest.mark.parametrize(("protocol", "older"), [(0, "daemon"), (999, "client")])
def test_a_client_refuses_the_daemon(protocol, older):
    with (
        scripted_daemon([], version="7.1", protocol=protocol) as address,
        pytest.raises(starfeed.ConfigError) as refusal,
    ):
        starfeed.connect(address)
    assert str(refusal.value).startswith(
        f"the daemon at {address} is Starfeed 7.1 (protocol {protocol}), but this client is "
        f"{THIS}: upgrade the {older} with {COMMAND}"
    )


@pytest.mark.parametrize(
    ("metadata", "client", "older"),
    [
        ((), "0.2.0 or earlier (protocol 0)", "client"),
        ((("starfeed-protocol", "99"), ("starfeed-version", "7.1")), "7.1 (protocol 99)", "daemon"),
    ],
)
def test_a_daemon_refuses_the_client(feed, metadata, client, older):
    (opened,) = exchange(feed.address, pb.StreamRequest(open={}), metadata=metadata)
    with channel_to(feed.address) as channel:
        call = channel.unary_stream("/starfeed.v1.Starfeed/GetImage")(b"", metadata=metadata)
        (image,) = map(pb.GetImageResponse.FromString, call)
    assert opened.failure == image.failure
    assert opened.failure.kind == pb.Failure.KIND_CONFIG
    assert opened.failure.message.startswith(
        f"the daemon is Starfeed {THIS}, but this client is {client}: upgrade the {older} with "
        f"{COMMAND}"
    )


def test_a_fleet_goes_on_without_the_daemons_that_differ(serve, feed, caplog):
    with (
        scripted_daemon([], version="7.1", protocol=999) as other,
        starfeed.connect([other, same := serve().address]) as fleet,
    ):
        Reader(fleet.stream(), feed).take(5)
        assert fleet.addresses == [same]
        assert status_of(other)["version"] == "7.1"
    assert f"leaving out a daemon: the daemon at {other} is Starfeed 7.1" in caplog.text
