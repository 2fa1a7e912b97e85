"""Every format gives the values that its own library stored."""

import json
import shutil

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr

import starfeed
from support.data import PUBLIC, RAW, batch_bytes, blobs, public, write_pairs

MASK = blobs((9, 20, 23), 0).astype("u2")
IMAGE = np.random.default_rng(0).integers(0, 4000, (2, *MASK.shape), "u2")  # CZYX


def tiff(**options):
    def write(stem, array, axes):
        if options.get("imagej") and axes == "CZYX":
            array, axes = array.swapaxes(0, 1), "ZCYX"
        tifffile.imwrite(f"{stem}.tif", array, metadata={"axes": axes}, **options)

    return write


def npy(convert):
    return lambda stem, array, axes: np.save(stem, convert(array))


def hdf5(dtype="u2", **options):
    def write(stem, array, axes):
        with h5py.File(f"{stem}.h5", "w") as file:
            file.create_dataset("group/data", data=array.astype(dtype), **options)

    return write


def ome_zarr(version, shards=None, dtype="u2", **options):
    def write(stem, array, axes):
        group = zarr.open_group(f"{stem}.zarr", mode="w", zarr_format=version)
        for level, values in enumerate([array, array[..., ::2, ::2]]):
            sizes = {
                "chunks": (1, 4, 8, 8)[-array.ndim :],
                "shards": shards and shards[-array.ndim :],
            }
            group.create_array(str(level), data=values.astype(dtype), **sizes, **options)
        names = [{"name": name} for name in axes.lower()]
        scales = {"multiscales": [{"axes": names, "datasets": [{"path": "0"}, {"path": "1"}]}]}
        group.attrs.update(scales if version == 2 else {"ome": scales})

    return write


SLASHES = {"name": "v2", "separator": "/"}
WAYS = {
    "bigtiff": tiff(bigtiff=True, byteorder=">", tile=(16, 16), compression="lzw", predictor=True),
    "imagej": tiff(imagej=True, truncate=True),
    "ome": tiff(ome=True, compression="zstd"),
    "npy": npy(np.asarray),
    "npy, Fortran, big-endian": npy(lambda array: np.asfortranarray(array, ">i4")),
    "npy, float": npy(lambda array: array.astype("f8")),
    "hdf5": hdf5(">u2"),
    "hdf5, gzip": hdf5("i8", compression="gzip", shuffle=True, fletcher32=True),
    "hdf5, lzf": hdf5("f4", compression="lzf"),
    "hdf5, lzf after scaling": hdf5("i4", compression="lzf", scaleoffset=0),
    "zarr 2, blosc": ome_zarr(2, compressors={"id": "blosc"}, chunk_key_encoding=SLASHES),
    "zarr 2, Fortran": ome_zarr(2, dtype=">u2", compressors={"id": "zlib"}, order="F"),
    "zarr 2, plain": ome_zarr(2, compressors=None, fill_value=5),
    "zarr 3, zstd": ome_zarr(3, dtype="f4"),
    "zarr 3, gzip": ome_zarr(3, compressors=[zarr.codecs.GzipCodec(), zarr.codecs.Crc32cCodec()]),
    "zarr 3, shards": ome_zarr(
        3, (2, 8, 16, 32), compressors=zarr.codecs.BloscCodec(shuffle="bitshuffle")
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_lossless_way_gives_the_same_batches(start, tmp_path, data, way):
    WAYS[way](data["images"] / "a", IMAGE, "CZYX")
    WAYS[way](data["masks"] / "a", MASK, "ZYX")
    plain = write_pairs(tmp_path / "plain", [MASK], [np.moveaxis(IMAGE, 0, -1)])
    recipe = {"augment": ["flip_rot90", "rotate"], "n_rays": 8}
    files = {key: data[key] for key in plain}
    got, expected = (
        start(each, [8, 16, 16], **recipe).batch(0, with_labels=True) for each in (files, plain)
    )
    assert batch_bytes(got)[2] == batch_bytes(expected)[2]


def read_alone(start, tmp_path, file, shape, **keys):
    """All frames of an image, with a blank mask."""
    np.save(tmp_path / "blank.npy", np.zeros(shape, "u1"))
    data = {"images": file, "masks": tmp_path / "blank.npy"} | RAW | keys
    count = int(np.prod(shape[:-2]))
    batch = start(data, shape[-2:], n_rays=3, batch_size=count).batch(0)
    order = np.argsort([source.frame for source in batch.sources])
    return batch.image[order].reshape(*shape, -1)


def public_files():
    files = [
        file
        for file in sorted(PUBLIC.glob("formats_*/**/*"))
        if file.suffix[:4] in (".tif", ".png")
    ]
    return [str(file.relative_to(PUBLIC)) for file in files] or ["formats_pngsuite"]


@pytest.mark.parametrize("name", public_files())
def test_the_formats_own_test_files(start, tmp_path, name):
    file = public(name)
    if file.suffix == ".png":
        values, bits, colour = imagecodecs.imread(file), *file.read_bytes()[24:26]
        values = np.atleast_3d(values)[
            ..., : {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}[colour]
        ]  # Without tRNS.
        if colour == 0 and bits < 8:
            values = values // (255 // (2**bits - 1))  # imagecodecs stretches them.
    else:
        with tifffile.TiffFile(file) as stored:
            values, axes, several = stored.asarray(), stored.series[0].axes, len(stored.series) > 1
        if several:
            with pytest.raises(starfeed.DataError, match="save each image to a file of its own"):
                read_alone(start, tmp_path, file, values.shape[:2])
            return
        values = np.moveaxis(values, axes.index("S"), -1) if "S" in axes else values[..., None]
    got = read_alone(start, tmp_path, file, values.shape[:-1])
    np.testing.assert_array_equal(got, values.astype("f4"))


def test_public_hdf5_and_ome_zarr_equal_their_tiffs(start):
    def whole(images, masks, shape, **keys):
        feed = start({"images": images, "masks": masks} | keys, shape, n_rays=4, batch_size=1)
        return batch_bytes(feed.batch(0, with_labels=True))[2]

    root = public("gonuclear_3d")
    expected = whole(root / "images", root / "masks", [100] * 3)
    assert whole(root / "h5/*.h5:/raw", root / "h5/*.h5:label", [100] * 3) == expected
    root = public("idr0062_3d_omezarr")
    expected = whole(root / "images", root / "masks", [236, 68, 67])
    store = root / "6001240_labels_v0.5.zarr"
    for paths in [
        (store, store / "labels/0"),
        (store / "2", store / "labels/0/2"),
        (root / "*.zarr", root / "*.zarr/labels/0"),
    ]:
        assert whole(*paths, [236, 68, 67], channels=[1]) == expected


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_images_but_no_jpeg_masks(start, tmp_path, channels):
    file = tmp_path / "a.JPG"
    file.write_bytes(
        imagecodecs.jpeg8_encode(np.dstack([MASK[4].astype("u1") * 9] * channels).squeeze())
    )
    expected = np.atleast_3d(imagecodecs.jpeg8_decode(file.read_bytes()))
    np.testing.assert_array_equal(read_alone(start, tmp_path, file, MASK.shape[1:]), expected)
    with pytest.raises(starfeed.DataError, match=r"a\.JPG is compressed as JPEG.* change ids"):
        start({"images": tmp_path / "blank.npy", "masks": file}, [8, 8])


@pytest.mark.parametrize(
    ("bits", "signed"), [(3, 0), (12, 1), (20, 0), (24, 0), (24, 1), (37, 1), (63, 0)]
)
def test_tiff_integers_of_any_width(start, tmp_path, bits, signed):
    values = np.random.default_rng(0).integers(-signed << (bits - 1), 1 << (bits - signed), (5, 7))
    rows = [
        "".join(format(int(value) % (1 << bits), f"0{bits}b") for value in row) for row in values
    ]
    packed = np.array([np.packbits([int(bit) for bit in row]) for row in rows])
    tifffile.imwrite(file := tmp_path / "a.tif", packed.view("i1"), byteorder=">", metadata=None)
    with tifffile.TiffFile(file, mode="r+") as stored:
        for tag, value in (
            ("ImageWidth", 7),
            ("BitsPerSample", bits),
            ("SampleFormat", 1 + signed),
        ):
            stored.pages[0].tags[tag].overwrite(value)
    np.testing.assert_array_equal(
        read_alone(start, tmp_path, file, (5, 7))[..., 0], values.astype("f4")
    )


@pytest.mark.parametrize("levels", ["subifds", "marked", "unmarked"])
def test_a_pyramid_gives_its_full_level(start, tmp_path, levels):
    with tifffile.TiffWriter(file := tmp_path / "a.tif", ome=levels == "subifds") as out:
        out.write(IMAGE[0, 0], tile=(16, 16), subifds=1 if levels == "subifds" else None)
        out.write(IMAGE[0, 0, ::2, ::2], subfiletype=int(levels != "unmarked"))
    np.testing.assert_array_equal(read_alone(start, tmp_path, file, (20, 23))[..., 0], IMAGE[0, 0])


def test_ome_planes_in_any_order(start, tmp_path):
    def write(order):
        planes = "".join(f'<TiffData IFD="{page}" FirstZ="{z}"/>' for page, z in enumerate(order))
        xml = (
            f'<OME><Image><Pixels DimensionOrder="XYZCT" SizeZ="5">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / "a.tif", IMAGE[0, order], description=xml, metadata=None)
        return read_alone(start, tmp_path, tmp_path / "a.tif", (5, 20, 23))[..., 0]

    np.testing.assert_array_equal(write([3, 0, 4, 1, 2]), IMAGE[0, :5])
    with pytest.raises(starfeed.DataError, match="lacks some of its OME planes"):
        write([0, 0, 1, 2, 3])


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_sparse_tiff_has_zeros_for_the_tiles_that_it_leaves_out(start, tmp_path, compression):
    tile, file = IMAGE[0, 0, :16, :16], tmp_path / "a.tif"
    tiles = iter([tile, None, tile, None])
    tifffile.imwrite(
        file, tiles, shape=(32, 32), dtype="u2", tile=(16, 16), compression=compression
    )
    expected = np.tile(np.hstack([tile, 0 * tile]), (2, 1))
    np.testing.assert_array_equal(read_alone(start, tmp_path, file, (32, 32))[..., 0], expected)


@pytest.mark.parametrize("compression", ["packbits", "lerc"])
def test_a_predictor_that_libtiff_would_not_undo_is_refused(start, tmp_path, compression):
    tifffile.imwrite(file := tmp_path / "a.tif", IMAGE[0, 0], compression=compression)
    np.testing.assert_array_equal(read_alone(start, tmp_path, file, (20, 23))[..., 0], IMAGE[0, 0])
    tifffile.imwrite(file, IMAGE[0, 0], compression=compression, predictor=True)
    with pytest.raises(starfeed.DataError, match=r"a\.tif uses .*predictor.* not supported"):
        read_alone(start, tmp_path, file, (20, 23))


def test_only_lossless_tiff_codecs_may_hold_masks(start, tmp_path):
    def labels(compression, **arguments):
        grey = np.dstack([MASK[4].astype("u1")] * 3)
        tifffile.imwrite(
            tmp_path / "m.tif", grey, compression=compression, compressionargs=arguments
        )
        np.save(tmp_path / "i.npy", IMAGE[0, 0])
        data = {"images": tmp_path / "i.npy", "masks": tmp_path / "m.tif"} | RAW
        return start(data, [20, 23]).batch(0, with_labels=True).labels[0]

    np.testing.assert_array_equal(labels("webp", lossless=True), MASK[4])
    for compression, arguments in [
        ("webp", {"lossless": False, "level": 75}),
        ("lerc", {"level": 4}),
    ]:
        with pytest.raises(starfeed.DataError, match="can change ids"):
            labels(compression, **arguments)


def test_imagej_pages_in_another_order(start, tmp_path):
    description = "ImageJ=1.11a\nimages=18\nchannels=2\nslices=9\nhyperstack=true\norder=zct\n"
    file = tmp_path / "a.tif"
    tifffile.imwrite(file, IMAGE.reshape(18, 20, 23), description=description, metadata=None)
    assert tifffile.TiffFile(file).series[0].axes == "CZYX"
    np.testing.assert_array_equal(
        read_alone(start, tmp_path, file, MASK.shape), np.moveaxis(IMAGE, 0, -1)
    )


def test_hdf5_values_in_other_files_are_refused(start, tmp_path):
    (tmp_path / "raw").write_bytes(IMAGE[0, 0, :10].tobytes())  # Half is missing.
    with h5py.File(tmp_path / "a.h5", "w") as store:
        store.create_dataset("a", (20, 23), "u2", external=str(tmp_path / "raw"))
    with pytest.raises(starfeed.DataError, match="keeps its values in other files"):
        read_alone(start, tmp_path, tmp_path / "a.h5", (20, 23))


def test_hdf5_names_its_data_sets_and_axes(start, tmp_path):
    file = tmp_path / "a.h5"
    cube = IMAGE[0, :6, :6, :6]
    with h5py.File(file, "w") as store:
        store["flags"] = cube[0] > 2000
        store["labelled"] = store["tagged"] = cube
        for axis, name in zip(store["labelled"].dims, "ycx", strict=True):
            axis.label = name
        store["tagged"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "xyc"]})
        store["text"] = np.array([[b"a", b"b"]] * 2)
    for name, expected in [
        ("flags", cube[0, ..., None] > 2000),
        ("labelled", cube.swapaxes(1, 2)),
        ("tagged", cube.swapaxes(0, 1)),
    ]:
        np.testing.assert_array_equal(
            read_alone(start, tmp_path, f"{file}:/{name}", (6, 6)), expected
        )
    for inside, message in [
        ("", "holds several data sets: name one.*/flags, /labelled"),
        (":/raw", r"a\.h5:/raw is not a data set in that file.*/flags"),
        (":/text", "does not hold plain numbers"),
    ]:
        with pytest.raises(starfeed.DataError, match=message):
            read_alone(start, tmp_path, f"{file}{inside}", (6, 6))


def test_zarr_transposes_and_refuses_what_it_cannot_read(start, tmp_path):
    store = tmp_path / "a.zarr"
    order = [zarr.codecs.TransposeCodec(order=(1, 2, 0))]
    zarr.create_array(store, data=IMAGE[0], chunks=(4, 8, 16), filters=order)
    np.testing.assert_array_equal(read_alone(start, tmp_path, store, MASK.shape)[..., 0], IMAGE[0])

    def edit(old, new):
        return lambda: (store / "zarr.json").write_text(
            (store / "zarr.json").read_text().replace(old, new)
        )

    for damage, message in [
        (lambda: (store / "c/0/0/0").write_bytes(b""), "c/0/0/0 is damaged"),
        (edit('"zstd"', '"zfp"'), "uses the Zarr feature zfp"),
        (edit('"uint16"', '"complex64"'), "of the type complex64"),
        (edit("{", "["), "is damaged or cut short .its metadata"),
        ((store / "zarr.json").unlink, "is neither a Zarr array nor"),
    ]:
        damage()
        with pytest.raises(starfeed.DataError, match=message):
            read_alone(start, tmp_path, store, MASK.shape)


def test_a_pickle_is_never_loaded(start, tmp_path, data):
    np.save(data["images"] / "a.npy", {"masks": 1})
    shutil.copy(data["images"] / "a.npy", data["masks"])
    with pytest.raises(starfeed.DataError, match="Python objects, which are never unpickled"):
        start(data, [8, 8])


@pytest.mark.parametrize("version", [2, 3])
def test_null_in_ome_zarr_is_as_if_absent(data, check, version):
    axes = [{"name": name, "type": None, "unit": None} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": None}
    scales = {"multiscales": [{"axes": axes, "datasets": [level], "name": None}], "omero": None}
    for folder, array in (("images", IMAGE[0]), ("masks", MASK)):
        group = zarr.open_group(data[folder] / "a.zarr", mode="w", zarr_format=version)
        group.create_array("0", data=array)
        group.attrs.update(scales if version == 2 else {"ome": scales})
    check(IMAGE[0], MASK)


def with_odd_scan(jpeg):
    """A baseline scan's last coefficient is 63, and some cameras write 0."""
    at = jpeg.index(b"\x00\x3f\x00", jpeg.index(b"\xff\xda"))
    return jpeg[:at] + b"\0\0" + jpeg[at + 2 :]


@pytest.mark.parametrize(
    "change",
    [
        with_odd_scan,
        lambda jpeg: jpeg.replace(b"JFIF\0\x01", b"JFIF\0\x07"),
        lambda jpeg: jpeg.replace(b"\xff\xdb", b"junk\xff\xdb", 1),
        lambda jpeg: jpeg[:-2] + bytes(40) + jpeg[-2:],
    ],
)
def test_a_jpeg_that_draws_a_harmless_warning(start, data, check, change):
    jpeg = imagecodecs.jpeg8_encode(IMAGE[0, 0].astype("u1"))
    np.save(data["masks"] / "a.npy", MASK[0])
    (data["images"] / "a.jpg").write_bytes(change(jpeg))
    check(imagecodecs.jpeg8_decode(jpeg), MASK[0])
    (data["images"] / "a.jpg").write_bytes(jpeg[:-2] + jpeg[-42:])  # As after a lost place.
    with pytest.raises(starfeed.DataError, match="extraneous bytes"):
        start(data, [8, 8])


def test_a_jpeg_in_a_tiff_that_draws_a_harmless_warning(data, check):
    tifffile.imwrite(file := data["images"] / "a.tif", IMAGE[0, 0].astype("u1"), compression="jpeg")
    expected = tifffile.imread(file)
    file.write_bytes(with_odd_scan(file.read_bytes()))
    np.save(data["masks"] / "a.npy", MASK[0])
    check(expected, MASK[0])


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"bigtiff": True, "byteorder": ">"}])
def test_packbits_with_predictor_1(data, check, options):
    file = data["images"] / "a.tif"
    tifffile.imwrite(file, IMAGE[0], compression="packbits", predictor=True, **options)
    with tifffile.TiffFile(file, mode="r+") as tiff:
        for page in tiff.pages:
            page.tags["Predictor"].overwrite(1)
    np.save(data["masks"] / "a.npy", MASK)
    check(tifffile.imread(file), MASK)
