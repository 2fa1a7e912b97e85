"""The client believes no size or index: a real daemon's answers, each with one part changed."""

import json

import numpy as np
import pytest

import starfeed
from starfeed._wire.unpack_numpy import expand_in_numpy
from starfeed.v1 import starfeed_pb2 as pb
from support.data import batch_bytes
from support.wire import exchange, scripted_daemon

RECIPE = {"batch_size": 1, "n_classes": 1}
IMAGE_BYTES = 32 * 48 * 4


@pytest.fixture(scope="module")
def answers(feed):
    opening = pb.Open(recipe_json=json.dumps(RECIPE), with_labels=True, prefetch=1)
    requests = [pb.StreamRequest(open=opening), pb.StreamRequest(fetch={"items": [{"index": 0}]})]
    return [response.SerializeToString() for response in exchange(feed.address, *requests)]


@pytest.fixture(autouse=True, params=["compiled", "NumPy"])
def _both_expanders(request, monkeypatch):
    if request.param == "NumPy":
        monkeypatch.setattr("starfeed._wire.unpack.best_expander", lambda: expand_in_numpy)


def received(feed, answers, change):
    opened, header, chunk = map(pb.StreamResponse.FromString, answers)
    body = bytearray(chunk.chunk)
    change(opened.opened, header.packed, body)
    responses = [None, opened, None, header, pb.StreamResponse(chunk=bytes(body)), None]
    with (
        scripted_daemon(responses, data=feed._pool.reference.status.data) as address,
        starfeed.connect(address) as scripted,
    ):
        return scripted.batch(0, with_labels=True, transport="grpc")


def put(body, at, data):
    body[at : at + len(data)] = data


def resize(header, section, size):
    header.samples[0].section_bytes[section] = size


def test_the_unchanged_answers_pass(feed, answers):
    batch = received(feed, answers, lambda *_: None)
    assert batch_bytes(batch) == batch_bytes(feed.batch(0, with_labels=True, **RECIPE))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda o, h, b: o.arrays[0].shape.append(1 << 40), "an array of an impossible size"),
        (lambda o, h, b: setattr(o.arrays[1], "dtype", "O"), "an unknown dtype"),
        (lambda o, h, b: setattr(o.arrays[1], "name", "image"), "arrays that disagree"),
        (lambda o, h, b: setattr(o.arrays[2].encoding, "channels", 2), "an array of an imposs"),
        (lambda o, h, b: setattr(o.arrays[1].encoding, "spans", 99), "(an unknown enc|what cann)"),
        (lambda o, h, b: setattr(o, "recipe_json", "[]"), "what cannot be read"),
        (lambda o, h, b: setattr(o, "prefetch", 1 << 30), "an impossible prefetch"),
        (lambda o, h, b: setattr(o.arrays[2].encoding, "table", b"123"), "a broken table"),
        (lambda o, h, b: setattr(o.arrays[2].encoding, "table", bytes(48)), "a code that its tab"),
        (lambda o, h, b: setattr(o.arrays[3].encoding, "first_code", 1), "a code that its table"),
        (
            lambda o, h, b: setattr(o.shared_memory, "slots", 1 << 30),
            "an impossible count of slots",
        ),
        (lambda o, h, b: setattr(o.shared_memory, "slots", 4), "arrays that do not fit a slot"),
        (lambda o, h, b: setattr(h, "index", 1), "a batch out of turn"),
        (lambda o, h, b: h.samples.add(), "a wrong count of samples"),
        (lambda o, h, b: setattr(h, "bytes", 1 << 40), "a batch of an impossible size"),
        (lambda o, h, b: b.extend(bytes(8)), "chunks that do not add up"),
        (
            lambda o, h, b: (b.extend(bytes(8)), setattr(h, "bytes", len(b))),
            "a batch that is too long",
        ),
        (lambda o, h, b: resize(h, -1, 1 << 63), "a batch that is too short"),
        (lambda o, h, b: resize(h, 0, IMAGE_BYTES - 4), "a section of the wrong size"),
        (lambda o, h, b: put(b, IMAGE_BYTES, b"\xff" * 4), "a span outside its array"),
        (lambda o, h, b: put(b, IMAGE_BYTES + 4, b"\xff" * 4), "a span outside its array"),
        (lambda o, h, b: put(b, IMAGE_BYTES + 8, bytes(4)), "spans out of order"),
        (lambda o, h, b: put(b, len(b) - 8, b"\xff" * 4), "runs that do not fill their array"),
    ],
)
def test_what_is_received_is_checked(feed, answers, change, words):
    with pytest.raises(starfeed.Error, match=f"the daemon at .* sent {words}"):
        received(feed, answers, change)


def test_random_damage_gives_a_batch_of_the_right_shape_or_an_error(feed, answers):
    outcomes = set()
    for random in map(np.random.default_rng, range(40)):

        def damage(opened, header, body, random=random):
            put(body, random.integers(IMAGE_BYTES, len(body) - 4), random.bytes(4))

        try:
            outcomes.add(received(feed, answers, damage).dist.shape)
        except starfeed.Error as error:
            outcomes.add("cannot be read" in str(error))
    assert outcomes <= {(1, 16, 24, 12), False}
    assert False in outcomes
