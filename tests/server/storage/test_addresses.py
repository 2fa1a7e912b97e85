"""An address works wherever a path does, and gives the batches of a local copy."""

import json
import shutil
import ssl
import subprocess
import threading
import urllib.parse
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

import h5py
import imagecodecs
import nibabel
import numpy as np
import pytest
import roifile
import tifffile
import trustme

import starfeed
from benchmarks.harness import stores
from support.data import blobs, public, write_pairs
from support.manual import script_of
from support.nuclei import nuclei
from support.outlines import box, feature, noise, save
from support.processes import serving, starfeed_command
from support.stores import ZARR_2, assert_same_batches, at, write_zarr

MASK = blobs((150, 170), 0).astype("u2")
IMAGE = noise(150, 170)
FOLDERS = {"images": "images", "masks": "masks"}


def write_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["x"] = values


WRITERS = {
    "tif": tifffile.imwrite,
    "tiled.tif": partial(tifffile.imwrite, tile=(64, 64), compression="zlib"),
    "png": imagecodecs.imwrite,
    "npy": np.save,
    "npz": np.savez_compressed,
    "h5:/x": write_hdf5,
    "nii.gz": lambda path, values: nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path),
    "v2.zarr": partial(write_zarr, chunks=(16, 32), **ZARR_2),
    "v3.zarr": partial(write_zarr, chunks=(16, 32)),
    "shards.zarr": partial(write_zarr, chunks=(16, 16), shards=(32, 64)),
}


@pytest.fixture
def compare(start, bucket):
    def compare(place, data, patch=(48, 48), **keys):
        remote = start(at(place, data), patch, **keys)
        assert_same_batches(start(at(bucket, data), patch), remote)
        return remote

    return compare


def test_every_format(compare, store, bucket):
    rows = ["image,mask"]
    for number, (ending, write) in enumerate(WRITERS.items()):
        for kind, values in (("image", IMAGE + number), ("mask", MASK)):
            write(bucket / f"{kind} +%é{number}.{ending.partition(':')[0]}", values)
        rows.append(f"image +%é{number}.{ending},mask +%é{number}.{ending}")
    (bucket / "files.csv").write_text("\n".join(rows))
    assert compare(store.place, {"manifest": "files.csv"}).image_counts["train"] == len(WRITERS)


@pytest.mark.parametrize(
    "data",
    [
        {"images": "plate1/images/", "masks": "plate1/masks"},
        {"images": "plate*/images", "masks": "plate?/masks"},
        {"images": "plate[12]/images/*.tif", "masks": "plate[12]/masks/*.tif"},
        {"images": "*.zarr/0", "masks": "*.zarr/labels/nuclei"},
    ],
)
def test_folders_and_globs(compare, s3, bucket, data):
    for plate in (1, 2):
        write_pairs(bucket / f"plate{plate}", [blobs((60, 70), plate + i) for i in (0, 2)])
        (bucket / f"plate{plate}/images/._0.tif").write_text("as macOS leaves it")
        write_zarr(bucket / f"{plate}.zarr/0", IMAGE + plate, (64, 64), **ZARR_2)
        write_zarr(bucket / f"{plate}.zarr/labels/nuclei", MASK, (64, 64), **ZARR_2)
    feed = compare(s3.place, data)
    assert all(name.startswith("s3://cells/") for name in feed.setup().files["train"])


def test_outlines_classes_layers_and_unlabelled_images(start, s3, bucket):
    rings = [box(10 + 30 * i, 20, 12) for i in range(4)]
    for number, name in enumerate("abc"):
        save(bucket / f"data/{name}.tif", IMAGE + number)
        save(bucket / f"weights/{name}.tif", IMAGE // 2)
    save(bucket / "data/a.geojson", [feature(ring, kind="round") for ring in rings])
    rois = [roifile.ImagejRoi.frompoints(ring, name="round") for ring in rings]
    roifile.roiwrite(bucket / "data/b.zip", rois, name=[f"{i}.roi" for i in range(4)])
    data = {"images": "data", "masks": "data", "class_names": ["round"]}
    feeds = [
        start(at(place, data) | {"layers": {"w": {"files": f"{place}/weights"}}}, [48, 48])
        for place in (bucket, s3.place)
    ]
    assert_same_batches(*feeds)
    assert not any("c.tif" in each.path for each in s3.seen)
    one, other = (next(iter(feed.stream(split="unlabelled"))).image for feed in feeds)
    assert np.array_equal(one, other)


def test_a_public_ome_zarr(compare, store, bucket):
    (source,) = public("idr0062_3d_omezarr").glob("*.zarr")
    shutil.copytree(source, bucket / "a.zarr")
    data = {"images": "a.zarr", "masks": "a.zarr/labels/0", "mask_kind": "labels"}
    compare(store.place, data, (16, 48, 48))


def test_only_the_tiles_of_a_slides_regions_are_fetched(compare, store, bucket):
    image = np.random.default_rng(0).integers(0, 256, (6144, 6144), np.uint8)
    tifffile.imwrite(bucket / "slide.tif", image, tile=(256, 256))
    shapes = [feature(box(3000, 3000, 200), kind="Training"), feature(box(3050, 3050, 20))]
    save(bucket / "slide.geojson", shapes)
    compare(store.place, {"images": "slide.tif", "masks": "slide.geojson", "regions": "Training"})
    assert store.bytes_sent() < image.size / 10


def test_a_plain_web_server_without_ranges_and_with_tls(compare, bucket, tmp_path, monkeypatch):
    write_zarr(bucket / "a.zarr", np.tile(IMAGE, (20, 10)), (500, 500))
    tifffile.imwrite(bucket / "a.tif", np.tile(MASK, (20, 10)), tile=(256, 256))
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    handler = partial(SimpleHTTPRequestHandler, directory=bucket)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        data = {"images": "a.zarr", "masks": "a.tif", "mask_kind": "labels"}
        try:
            with pytest.raises(starfeed.DataError, match="certificate"):
                compare(f"https://127.0.0.1:{server.server_port}", data)
            authority.cert_pem.write_to_path(tmp_path / "ca.pem")
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
            compare(f"https://127.0.0.1:{server.server_port}", data)
        finally:
            server.shutdown()


def test_a_listing_of_many_pages(start, s3, bucket):
    write_pairs(bucket, [MASK[:32, :32]])
    for name in ("images", "masks"):
        for number in range(1100):  # They come before the pair.
            (bucket / name / f".{number}").touch()
    assert start(at(s3.place, FOLDERS), [32, 32]).image_counts["train"] == 1
    assert any("continuation-token" in each.path for each in s3.seen)


def test_a_listing_with_keys_encoded_as_amazon_does(compare, s3, bucket):
    for name in ("a b.tif", "a+b.tif", "100%.tif", "é&.tif"):
        save(bucket / "images" / name, IMAGE + len(name))
        save(bucket / "masks" / name, MASK)

    def encode(exchange, reply):
        if "list-type" not in exchange.path or b"<EncodingType>url" in reply.body:
            return None
        text = reply.body.decode().replace("</Name>", "</Name><EncodingType>url</EncodingType>")
        for file in bucket.glob("*/*"):
            text = text.replace(f"/{escape(file.name)}<", f"/{urllib.parse.quote_plus(file.name)}<")
        return stores.Reply(200, text.encode())

    s3.fault = encode
    assert compare(s3.place, FOLDERS).image_counts["train"] == 4


@pytest.mark.parametrize("images", ["images", "images/", "images/*.tif"])
def test_http_cannot_list(start, web, bucket, images):
    write_pairs(bucket, [MASK])
    with pytest.raises(starfeed.DataError, match=r"HTTP cannot.*data\.manifest"):
        start(at(web.place, {"images": images, "masks": "masks/0.tif"}), [32, 32])


@pytest.mark.parametrize(
    ("images", "words"),
    [
        ("s3://cells/imagse", "s3://cells/imagse does not exist: correct data.images"),
        ("s3://sells/images", "NoSuchBucket"),
        ("s3://ce*/images", "no plain host or bucket"),
        ("s3://", "no plain host or bucket"),
    ],
)
def test_a_wrong_address(start, s3, bucket, images, words):
    write_pairs(bucket, [MASK])
    with pytest.raises(starfeed.DataError, match=words):
        start({"images": images, "masks": "s3://cells/masks"}, [32, 32])


def test_the_commands(s3, bucket, tmp_path):
    images, masks = zip(*nuclei((128, 128), 2), strict=True)
    write_pairs(bucket / "lab", masks, images)
    run = partial(starfeed_command, cwd=tmp_path, check=True, timeout=120)
    for line in script_of("docs/object-storage.md", "sh").strip().splitlines():
        output = run(*line.split()[1:]).stdout
    assert "Ready to serve" in output
    assert '"s3://cells/lab/images"' in (tmp_path / "config.yaml").read_text()
    assert json.loads(run("evaluate", "s3://cells/lab", "--json").stdout)["f1"] > 0.7
    for place, output in (("s3://cells", "far"), (bucket, "near")):
        run("predict", f"{place}/lab/images", "-o", output)
    far, near = (tifffile.imread(tmp_path / each / "1_masks.tif") for each in ("far", "near"))
    assert far.max() > 3
    assert np.array_equal(far, near)
    assert "what was fetched" in run("cache").stdout
    run("cache", "--clear")
    assert not list((tmp_path / "cache/starfeed/fetched").iterdir())


def test_predict_asks_for_the_names_as_they_were_spelt(web, bucket, tmp_path):
    names = {"a#1.tif": "a%231.tif", "b%25.tif": "b%2525.tif", "c+d.tif": "c%2Bd.tif"}
    ((image, _),) = nuclei((128, 128), 1)
    for name in names:
        tifffile.imwrite(bucket / name, image)
    addresses = [f"{web.place}/{each}" for each in names.values()]
    starfeed_command("predict", *addresses, "-o", tmp_path / "out", check=True, timeout=120)
    assert {each.path for each in web.seen} == {f"/cells/{each}" for each in names.values()}
    assert len(list(tmp_path.glob("out/*_masks.tif"))) == 3


def test_init_on_images_beside_their_masks(s3, bucket):
    for number in range(2):
        save(bucket / f"flat/p{number}.tif", IMAGE + number)
        save(bucket / f"flat/p{number}_mask.tif", MASK)
    near, far = (
        starfeed_command("init", f"{place}/flat/", "-o", "-", check=True).stdout
        for place in (bucket, s3.place)
    )
    assert far == near.replace(str(bucket), s3.place)


def test_two_daemons_share_a_stream_and_a_cache(s3, start, bucket, tmp_path):
    write_pairs(bucket, [blobs((60, 70), seed) for seed in range(6)])
    config = {"data": at(s3.place, FOLDERS), "patch_size": [32, 32]}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    with (
        serving(tmp_path / "config.yaml") as first,
        serving(tmp_path / "config.yaml") as second,
        starfeed.connect([first.address, second.address]) as fleet,
    ):
        assert_same_batches(start(at(bucket, FOLDERS), [32, 32]), fleet, count=12)
    assert sum(each.path.endswith(".tif") for each in s3.seen) == 12


@pytest.mark.slow
def test_seaweedfs(compare, bucket, tmp_path, monkeypatch):
    write_zarr(bucket / "a b+é.zarr/0", IMAGE, (4, 4))
    write_zarr(bucket / "a b+é.zarr/labels/x", MASK, (16, 16), shards=(32, 32))
    ports = {name: stores.free_port() for name in ("master", "volume", "filer", "s3")}
    command = [stores.RCLONE.with_name("weed"), "server", "-s3", f"-dir={tmp_path}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    for name, port in ports.items():
        command += [f"-{name}.port={port}", f"-{name}.port.grpc={stores.free_port()}"]
    url = f"http://127.0.0.1:{ports['s3']}"
    for name, value in (stores.KEYS | {"AWS_ENDPOINT_URL": url}).items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            stores.await_port(ports["s3"], server)
            to = [":s3:cells", "--s3-provider=SeaweedFS", "--s3-env-auth", f"--s3-endpoint={url}"]
            subprocess.run([stores.RCLONE, "copy", "--quiet", bucket, *to], check=True)
            data = {"images": "*.zarr/0", "masks": "*.zarr/labels/x"}
            compare("s3://cells", data, share_data=True)
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
            with pytest.raises(starfeed.DataError, match="SignatureDoesNotMatch"):
                compare("s3://cells", data)
        finally:
            server.kill()
