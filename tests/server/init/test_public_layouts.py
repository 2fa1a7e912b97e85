"""`starfeed init` alone reads small imitations of the field's main data sets."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
import yaml
import zarr

import starfeed
from support.cells import CELLS, MASK, RINGS, coco_of, image_of, init, put, stained
from support.outlines import save


def counts_of(told):
    images = told["data"]["images"]
    return images["train"], images["validation"], images.get("unlabelled", 0)


def whole():
    """The training images, uncut and with their stored values."""
    data = yaml.safe_load(Path("config.yaml").read_text())["data"]
    with starfeed.local(
        "config.yaml", data=data | {"validation": None, "normalize": "none"}
    ) as feed:
        return list(feed.whole_images("train", with_classes=True))


def moved(seed):
    """Objects that do not go on from one image to the next."""
    return np.roll(MASK, (8 * seed, 8 * seed), (0, 1))


def test_livecell():
    names = [f"{line}_Phase_C7_{i}_00d04h00m_1.tif" for line in ("A172", "BV2") for i in range(3)]
    for i, name in enumerate(names):
        put("images/livecell_train_val_images", f"{name.split('_')[0]}/{name}", image_of(i))
    put("images/livecell_test_images", "A172/A172_Phase_D7_1.tif", image_of(9))
    for split, some in ("train", [*names[:4], names[1]]), ("val", names[4:]):
        save(f"annotations/LIVECell/livecell_coco_{split}.json", coco_of(some))
    save("annotations/LIVECell/livecell_coco_test.json", coco_of(["A172_Phase_D7_1.tif"]))
    save("annotations/LIVECell_single_cells/a172/train.json", coco_of(names[:3]))
    _, told, log = init()
    assert counts_of(told) == (4, 2, 0)
    assert told["data"]["objects"] == 48
    assert f"more than once, such as {names[1]}, and each is used once" in log


def test_tissuenet():
    for first, split in enumerate(["train", "val", "test"]):
        cells = np.stack([moved(i) for i in range(3)])
        y = np.stack([cells, cells * (np.arange(64) % 16 > 7)], -1).astype("i4")
        x = np.stack([image_of(first, y[..., 1]), image_of(first + 5, y[..., 0])], -1).astype("f4")
        np.savez_compressed(f"tissuenet_v1.1_{split}.npz", X=x, y=y, meta=np.array([[{}] * 2] * 3))
    config, told, log = init()
    assert (counts_of(told), told["data"]["channels"]) == ((3, 3, 0), 2)
    assert config["data"]["mask_channels"] == ["objects", "unused"]
    assert "only the first is used" in log
    np.testing.assert_array_equal([each.mask for each in whole()], cells)


def test_pannuke():
    for fold in (1, 2, 3):
        masks = np.stack([moved(i) for i in range(2)])
        ids = [np.where((masks > 0) & (masks % 5 == k), 1 + masks // 5, 0) for k in range(5)]
        images = np.stack([stained(2 * fold + i) for i in range(2)]) * 1.0
        put(f"Fold {fold}/images/fold{fold}", "images.npy", images)
        put(f"Fold {fold}/masks/fold{fold}", "masks.npy", np.stack([*ids, masks == 0], -1) * 1.0)
        np.save(f"Fold {fold}/images/fold{fold}/types.npy", ["Breast", "Colon"])
    config, told, _ = init()
    assert (counts_of(told), config["n_classes"]) == ((6, 6, 0), 5)
    found = whole()[0]
    # Each class counts its objects from 1, and they stay apart.
    assert (
        len(set(zip(found.mask.flat, MASK.flat, strict=True))) == len(np.unique(found.mask)) == 13
    )
    assert all(found.classes[found.mask[i == MASK][0]] == 1 + i % 5 for i in range(1, 13))


def test_conic():
    masks = np.stack([moved(i) for i in range(5)]).astype("u2")
    np.save("images.npy", np.stack([stained(i) for i in range(5)]))
    np.save("labels.npy", np.stack([masks, (masks > 0) * (1 + masks % 3)], -1).astype("u2"))
    save("counts.csv", "neutrophil,epithelial\n1,2\n")
    config, _, _ = init()
    assert (config["data"]["mask_channels"], config["n_classes"]) == (["objects", "classes"], 3)
    found = whole()
    np.testing.assert_array_equal([each.mask for each in found], masks)
    assert found[0].classes == {i: 1 + i % 3 for i in range(1, 13)}


def test_lizard(tmp_path):
    (labels := tmp_path / "lizard_labels/Lizard_Labels/Labels").mkdir(parents=True)
    for i, name in enumerate(["consep_1", "consep_10", "crag_1", "glas_1"]):
        put(f"lizard_images{1 + i // 2}/Lizard_Images{1 + i // 2}", f"{name}.png", stained(i))
        put("overlay/Overlay", f"{name}.jpg", stained(i))
        table = {"id": np.arange(1, 13)[:, None], "class": 1 + np.arange(12)[:, None] % 6}
        scipy.io.savemat(labels / f"{name}.mat", {"inst_map": MASK.astype("i4")} | table)
    save("lizard_labels/Lizard_Labels/info.csv", "Filename,Source,Split\n")
    config, told, _ = init()
    assert (counts_of(told), config["n_classes"]) == ((4, 4, 0), 6)
    assert config["data"]["images"].endswith("png")


def test_monusac():
    def layer(name, rings):
        points = ["".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring) for ring in rings]
        regions = "".join(f"<Region><Vertices>{ring}</Vertices></Region>" for ring in points)
        attributes = f'<Attributes><Attribute Name="{name}" Id="0" Value=""/></Attributes>'
        return f'<Annotation Name="">{attributes}<Regions>{regions}</Regions></Annotation>'

    layers = layer("Epithelial", RINGS[:8]) + layer("Lymphocyte", RINGS[8:])
    for i, name in enumerate(
        f"TCGA-{p}-01Z/TCGA-{p}-01Z_00{n}" for p in ("55", "A7") for n in "12"
    ):
        save(f"MoNuSAC_images_and_annotations/{name}.xml", f"<Annotations>{layers}</Annotations>")
        for ending in ("tif", "svs"):
            save(f"MoNuSAC_images_and_annotations/{name}.{ending}", stained(i))
    config, told, _ = init()
    assert config["data"]["class_names"] == ["Epithelial", "Lymphocyte"]
    assert counts_of(told) == (4, 4, 0)


def test_neurips_2022():
    for i, ending in enumerate(["bmp", "png", "tif", "tiff", "png"]):
        image = stained(i) if i < 2 else image_of(i)
        put("Training-labeled/images", f"cell_0000{i}.{ending}", image)
        put("Training-labeled/labels", f"cell_0000{i}_label.tiff", MASK)
        put("Training-unlabeled", f"unlabeled_cell_0000{i}.{ending}", image[::-1] // 2 + i)
    config, told, _ = init()
    assert [source["name"] for source in config["data"]["sources"]] == ["fluorescence", "histology"]
    assert (counts_of(told), config["data"]["channels"]) == ((5, 5, 5), "rgb")
    with starfeed.local("config.yaml") as feed:
        assert len({s.name for s in feed.batch(0, split="unlabelled", batch_size=5).sources}) == 5


def test_omnipose():
    folders = ["bact_fluor/{}_sorted/cytosol", "bact_fluor/{}_sorted/membrane", "worm/{}"]
    for i, (folder, split) in enumerate((f, s) for f in folders for s in ("train", "test")):
        for name, array in ("", image_of(i)), ("_masks", MASK), ("_flows", image_of(9)):
            put(folder.format(split), f"xy{i}{name}.tif", array)
    config, told, _ = init()
    assert [source["name"] for source in config["data"]["sources"]] == ["bact_fluor", "worm"]
    assert counts_of(told) == (3, 3, 0)


@pytest.mark.parametrize("channels", [1, 2])
def test_nnunet(tmp_path, channels):
    mask = np.stack([MASK] * 6)
    files = {f"labelsTr/nuc_00{i}": mask for i in range(2)}
    for c in range(channels):
        files |= {f"imagesTr/nuc_00{i}_000{c}": image_of(i + 2 * c, mask) for i in range(2)}
        files[f"imagesTs/nuc_007_000{c}"] = image_of(7, mask)
    for name, array in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4)), f"{name}.nii.gz")
    _, told, _ = init()
    assert (counts_of(told), told["data"]["channels"]) == ((2, 2, 0), channels)
    expected = np.stack([files[f"imagesTr/nuc_000_000{c}"] for c in range(channels)], -1)
    np.testing.assert_array_equal(whole()[0].image, expected.squeeze())


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/B0{n}_s1_w{c}.tif", "masks/B0{n}_s1.tif"),
        ("images/plate_B0{n}_s1_w{c}{n}{c}AF-4C.tif", "masks/plate_B0{n}_s1_w1_mask.png"),
        ("Images/r01c0{n}f01p01-ch{c}sk1fk1fl1.tiff", "masks/r01c0{n}f01p01.tif"),
        ("C{c}-embryo {n}.tif", "embryo {n}_masks.tif"),
        ("a{n}_{dye}.tif", "a{n}_mask.tif"),
    ],
)
def test_a_file_for_each_channel(image, mask):
    for n in (1, 2, 3):
        for c, dye in enumerate(["dapi", "gfp"], 1):
            put(".", image.format(n=n, c=c, dye=dye), image_of(2 * n + c).astype(f"u{c}"))
        if n < 3:
            put(".", mask.format(n=n), MASK)
    assert counts_of(init()[1]) == (2, 2, 1)
    np.testing.assert_array_equal(whole()[0].image, np.dstack([image_of(3), image_of(4)]))


def test_yolo_as_ultralytics_lays_it_out():
    rows = [
        f"{i % 2} " + " ".join(map(str, np.ravel(np.divide(r, (64, 48)))))
        for i, r in enumerate(RINGS)
    ]
    save("data.yaml", "path: .\rnames:\r  0: live\r  1: dead\r")
    for i, split in enumerate(["train", "train", "val"]):
        put(f"images/{split}", f"{i}.jpg", image_of(i))
        save(f"labels/{split}/{i}.txt", "\n".join(rows))
    config, told, _ = init()
    assert (counts_of(told), sorted(config["data"]["class_names"])) == ((2, 1, 0), ["dead", "live"])


@pytest.mark.parametrize("others", [[], ["label image", "macro image"]])
def test_bioformats2raw(others):
    axes = [{"name": axis, "type": "space"} for axis in "yx"]
    scales = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}
    store = zarr.open_group("a.ome.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for i, array in enumerate([image_of(0), *(image_of(1)[:9] for _ in others)]):
        store.create_group(str(i), attributes=scales).create_array("0", data=array)
    series = "".join(f'<Image Name="{name}"/>' for name in ["scan", *others])
    save("a.ome.zarr/OME/METADATA.ome.xml", f"<OME>{series}</OME>")
    save("a.geojson", CELLS)
    init()
    np.testing.assert_array_equal(whole()[0].image, image_of(0))


@pytest.mark.parametrize(
    ("ome", "extra", "options"),
    [
        (True, np.zeros((60, 90), "u2"), {"metadata": {"Name": "macro image"}}),
        (False, np.zeros((60, 90), "u1"), {"description": "<ImageType>Label</ImageType>"}),
        (False, np.zeros((10, 30, 3), "u1"), {}),
    ],
)
def test_a_slides_other_pictures_are_passed_over(ome, extra, options):
    with tifffile.TiffWriter("scan.ome.tif", ome=ome) as file:
        channels = np.stack([image_of(0), image_of(1)])
        file.write(channels, photometric="minisblack", metadata={"axes": "CYX"})
        file.write(extra, **options)
    save("scan.geojson", CELLS)
    init()
    np.testing.assert_array_equal(whole()[0].image, np.dstack(channels))
