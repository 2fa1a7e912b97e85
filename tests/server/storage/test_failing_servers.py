"""Only what the store calls missing reads as background."""

import collections
import os
import time
from email.utils import formatdate

import numpy as np
import pytest
import tifffile

import starfeed
from benchmarks.harness.stores import Reply
from support.data import blobs, write_pairs
from support.outlines import noise
from support.stores import assert_same_batches, at, write_zarr

DATA = {"images": "image.zarr", "masks": "mask.zarr", "mask_kind": "labels"}
PAGE = b"\n<!DOCTYPE html><html><body>Please log in</body></html>"


def s3_error(status, code):
    return Reply(status, f"<?xml version='1.0'?><Error><Code>{code}</Code></Error>".encode())


def cut(reply, **headers):
    length = {"Content-Length": str(len(reply.body))}
    return Reply(reply.status, reply.body[: len(reply.body) // 2], reply.headers | length | headers)


PASSING = {
    "error": lambda reply: s3_error(500, "InternalError"),
    "slow down": lambda reply: s3_error(503, "SlowDown"),
    "too many": lambda reply: Reply(429),
    "gateway": lambda reply: Reply(502, PAGE),
    "page": lambda reply: Reply(200, PAGE, {"Content-Type": "text/html"}),
    "cut": cut,
}
LASTING = {
    "refusal": lambda reply: s3_error(403, "AccessDenied"),
    "no log-in": lambda reply: Reply(401, PAGE),
    "no bucket": lambda reply: s3_error(404, "NoSuchBucket"),
    "no content": lambda reply: Reply(204),
    "empty": lambda reply: Reply(200),
    "cut, of no length": lambda reply: cut(reply, **{"Content-Length": ""}),
    "redirect to nowhere": lambda reply: Reply(302),
}


@pytest.fixture(autouse=True)
def mask(bucket):
    mask = blobs((96, 96), 0).astype("u2")
    mask[:32, :32] = 0
    write_zarr(bucket / "image.zarr", noise(96, 96), (32, 32))
    write_zarr(bucket / "mask.zarr", mask, (32, 32))
    assert not (bucket / "mask.zarr/c/0/0").exists()
    return mask


def test_each_request_fails_once_in_each_way(start, store, bucket):
    tries = collections.Counter()
    faults = list(PASSING.values())
    order = {}

    def fault(exchange, reply):
        key = exchange.path, exchange.headers.get("Range")
        tries[key] += 1
        kind = faults[order.setdefault(key, len(order)) % len(faults)]
        return kind(reply) if tries[key] == 1 and len(reply.body) > 1 else None

    store.fault = fault
    assert_same_batches(start(at(bucket, DATA), [48, 48]), start(at(store.place, DATA), [48, 48]))
    assert len(order) > 2 * len(faults)


@pytest.mark.parametrize("kind", PASSING | LASTING)
def test_a_chunk_that_always_fails(start, store, kind):
    fail = (PASSING | LASTING)[kind]
    store.fault = lambda exchange, reply: (
        fail(reply) if "mask.zarr/c/1/1" in exchange.path else None
    )
    with pytest.raises(starfeed.DataError, match=r"mask\.zarr/c/1/1 (cannot be read|is damaged)"):
        start(at(store.place, DATA), [48, 48], storage_timeout=1)
    assert len(store.seen) < 100
    # Nothing of it has stayed in the cache.
    store.fault = lambda exchange, reply: None
    assert start(at(store.place, DATA), [48, 48]).batch(0).prob.max() > 0


def test_a_404_that_is_not_s3s_own(start, s3):
    s3.fault = lambda exchange, reply: (
        Reply(404, PAGE) if "mask.zarr/c/1" in exchange.path else None
    )
    with pytest.raises(starfeed.DataError, match=r"cannot be read \(HTTP 404\)"):
        start(at(s3.place, DATA), [48, 48], storage_timeout=1)


def test_a_web_server_that_has_lost_everything(start, web):
    def fault(exchange, reply):
        return Reply(404, PAGE) if any("mask.zarr/c/" in each.path for each in web.seen) else None

    web.fault = fault
    with pytest.raises(starfeed.DataError, match="vanished"):
        start(at(web.place, DATA), [48, 48])


def test_a_web_server_that_calls_a_chunk_missing_once(start, web):
    def fault(exchange, reply):
        is_first = web.is_first(exchange)
        return Reply(404, PAGE) if is_first and "mask.zarr/c/1/1" in exchange.path else None

    web.fault = fault
    with pytest.raises(starfeed.DataError, match=r"c/1/1 changed"):
        start(at(web.place, DATA), [48, 48])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: body[: body.rindex(b"<Contents>")],
        lambda body: body.replace(b"<IsTruncated>false", b"<IsTruncated>true"),
        lambda body: b"<Error><Code>InternalError</Code></Error>",
        lambda body: body.replace(b"<Key>images/", b"<Key>others/"),
    ],
)
def test_a_listing_that_is_not_whole(start, s3, bucket, mask, spoil):
    write_pairs(bucket, [mask, mask])
    s3.fault = lambda _, reply: Reply(200, spoil(reply.body)) if b"images/0" in reply.body else None
    with pytest.raises(starfeed.DataError, match="s3://cells/images"):
        start(at(s3.place, {"images": "images", "masks": "masks"}), [48, 48], storage_timeout=1)


def test_a_server_that_is_not_there_is_not_waited_for(start):
    with pytest.raises(starfeed.DataError, match=r"s3://cells/image\.zarr cannot be read"):
        start(at("s3://cells", DATA), [48, 48], storage_timeout=86400)


def test_a_file_that_changes_while_it_is_read(start, store, bucket, mask):
    large = np.tile(mask, (20, 20))
    write_pairs(bucket, [large], tile=(256, 256))
    image = bucket / "images/0.tif"

    def fault(exchange, reply):
        if "images" in exchange.path and exchange.headers.get("Range", "").startswith("bytes=0-26"):
            tifffile.imwrite(image, large, tile=(256, 256))
            os.utime(image, (time.time() - 100,) * 2)

    store.fault = fault
    with pytest.raises(starfeed.DataError, match=r"images/0\.tif changed"):
        start(at(store.place, {"images": "images/0.tif", "masks": "masks/0.tif"}), [48, 48])


@pytest.mark.parametrize("share_data", [False, True])
def test_a_later_start_fetches_only_what_has_changed(start, store, bucket, mask, share_data):
    def started():
        store.seen.clear()
        feed = start(at(store.place, DATA), [48, 48], share_data=share_data)
        assert_same_batches(start(at(bucket, DATA), [48, 48]), feed)
        return [e.path for e in store.seen if "/c/" in e.path and "Range" not in e.headers]

    assert len(started()) > 16
    assert {path for path in started() if "c/0/0" not in path} == set()
    write_zarr(bucket.parent / "other.zarr", mask + 1, (32, 32))
    (bucket.parent / "other.zarr/c/1/1").rename(bucket / "mask.zarr/c/1/1")
    os.utime(bucket / "mask.zarr/c/1/1", (time.time() - 100,) * 2)
    assert [path for path in started() if "c/0/0" not in path] == ["/cells/mask.zarr/c/1/1"]


def test_a_damaged_cache_is_fetched_again(start, store, bucket, tmp_path):
    start(at(store.place, DATA), [48, 48]).close()
    for number, file in enumerate((tmp_path / "cache/starfeed/fetched").iterdir()):
        content = file.read_bytes()
        file.write_bytes(content[:-1] if number % 2 else bytes([content[0] ^ 1]) + content[1:])
    assert_same_batches(start(at(bucket, DATA), [48, 48]), start(at(store.place, DATA), [48, 48]))


def test_a_file_that_is_larger_than_the_cache(start, store, bucket):
    np.save(bucket / "a.npy", np.zeros((1024, 1024), "u2"))
    with pytest.raises(starfeed.DataError, match=r"a\.npy has 2.1 MB.*raise cache_limit"):
        start(
            at(store.place, {"images": "a.npy", "masks": "mask.zarr"}), [8, 8], cache_limit="1MiB"
        )


def with_headers(reply, **headers):
    renamed = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(reply.status, reply.body, reply.headers | renamed)


@pytest.fixture
def pair(bucket, mask):
    write_pairs(bucket, [mask])
    return {"images": "images/0.tif", "masks": "masks/0.tif"}


def test_a_download_that_is_cut_after_a_long_time(start, web, pair):
    cut_ones = []

    def fault(exchange, reply):
        if cut_ones or "Range" in exchange.headers:
            return None
        cut_ones.append(exchange)
        time.sleep(1.2)
        return cut(reply)

    web.fault = fault
    assert start(at(web.place, pair), [48, 48], storage_timeout=1).batch(0).prob.max() > 0
    assert cut_ones


def test_a_reply_from_a_cache_makes_no_other_file_look_new(start, web, pair):
    hour_ago, lately = (formatdate(time.time() - each, usegmt=True) for each in (3600, 600))
    web.fault = lambda exchange, reply: (
        with_headers(reply, Date=hour_ago, Age="3600", Last_Modified=hour_ago)
        if exchange.path == web.seen[0].path
        else with_headers(reply, Last_Modified=lately)
    )
    assert start(at(web.place, pair), [48, 48]).batch(0).prob.max() > 0


def test_a_server_that_dates_each_file_by_the_request(start, web, pair):
    def fault(exchange, reply):
        now = formatdate(time.time() + 5 * len(web.seen), usegmt=True)
        return with_headers(reply, Date=now, Last_Modified=now, Etag="")

    web.fault = fault
    assert start(at(web.place, pair), [48, 48]).batch(0).prob.max() > 0


def test_an_empty_file_whose_range_is_refused(start, store, bucket, mask):
    write_pairs(bucket, [mask, mask.T])
    (bucket / "labels").mkdir()
    (bucket / "labels/0.txt").write_text("0 0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4\n")
    (bucket / "labels/1.txt").touch()
    rows = (f"images/{i}.tif,labels/{i}.txt\n" for i in range(2))
    (bucket / "files.csv").write_text("image,mask\n" + "".join(rows))
    store.fault = lambda exchange, reply: (
        s3_error(416, "InvalidRange")
        if exchange.path.endswith("1.txt") and "Range" in exchange.headers
        else None
    )
    data = {"manifest": "files.csv"}
    assert_same_batches(start(at(bucket, data), [48, 48]), start(at(store.place, data), [48, 48]))
