import itertools
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import starfeed
from starfeed._data import write_dataset as writer
from support.data import RAW, blobs

MASK = blobs((6, 20, 23), 0, ignored=True)
IMAGE = np.random.default_rng(0).random((*MASK.shape, 6), "f4")


def whole(start, data, shape=MASK.shape, **keys):
    return start(data | RAW, shape, n_rays=4, batch_size=1, **keys).batch(0, with_labels=True)


@pytest.mark.parametrize("axes", [None, "czyx", "YXCZ"])
def test_arrays_come_back(start, tmp_path, axes):
    order = ["ZYXC".index(axis) for axis in (axes or "ZYXC").upper()]
    mask = MASK.transpose([axis for axis in order if axis < 3])
    batch = whole(
        start, starfeed.write_dataset(tmp_path / "a/b", [IMAGE.transpose(order)], [mask], axes=axes)
    )
    np.testing.assert_array_equal(batch.image[0], IMAGE)
    np.testing.assert_array_equal(batch.labels[0], np.maximum(MASK, -1))


def test_lazy_lists_and_arrays_are_read_piecemeal(start, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_VALUES_AT_ONCE", 300)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["image"] = IMAGE

        class Watched:
            shape, dtype = IMAGE.shape, IMAGE.dtype

            def __getitem__(self, key):
                assert file["image"][key].size <= 300
                return file["image"][key]

        def images():
            yield Watched()
            assert len(list(tmp_path.rglob("000000.npy"))) == 2
            yield file["image"]

        data = starfeed.write_dataset(tmp_path / "set", images(), iter([MASK > 0] * 2))
    np.testing.assert_array_equal(whole(start, data).image[0], IMAGE)
    np.testing.assert_array_equal(np.load(tmp_path / "set/images/000001.npy"), IMAGE)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ({4: np.int64(2), 7: None}, [[0, 0, 1], [0, -1, -1]]),
        (1, [[0, 1, 0], [0, 1, 0]]),
        (None, [[0, -1, -1], [0, -1, -1]]),
        (np.array([[1, 2]] * 2), [[0, 1, 0], [0, 0, 1]]),
    ],
)
def test_classes(start, tmp_path, classes, expected):
    mask = np.array([[4, 7]] * 2)
    data = starfeed.write_dataset(tmp_path, [mask] * 2, [mask] * 2, [classes] * 2)
    assert whole(start, data, [2, 2], n_classes=2).prob_class[0, 0].tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([IMAGE] * 2, [MASK]), "ends after 1 items"),
        (([IMAGE], [MASK[1:]]), r"image 0 has the shape \(6, 20, 23, 6\) and its mask"),
        (([IMAGE, IMAGE[..., 0]], [MASK] * 2), "image 1 .* do not fit the axes ZYXC"),
        ((MASK[0], MASK[0]), "pass a list of images"),
        (([IMAGE.astype(complex)], [MASK]), "holds complex128"),
        (([IMAGE], [MASK], [{}]), r"classes\[0\] lacks id"),
        (([IMAGE], [MASK], None, "ZYXQ"), "axes is 'ZYXQ'"),
        (([], []), "there are no images"),
    ],
)
def test_a_refusal_leaves_what_was_there(tmp_path, arguments, message):
    starfeed.write_dataset(tmp_path / "set", [MASK], [MASK])
    with pytest.raises(starfeed.DataError, match=message):
        starfeed.write_dataset(tmp_path / "set", *arguments, overwrite=True)
    assert [entry.name for entry in tmp_path.iterdir()] == ["set"]
    np.testing.assert_array_equal(np.load(tmp_path / "set/images/000000.npy"), MASK)


def test_it_replaces_only_its_own_folder_and_only_when_asked(tmp_path):
    starfeed.write_dataset(tmp_path, [MASK] * 2, [MASK] * 2)
    with pytest.raises(starfeed.DataError, match="pass overwrite=True"):
        starfeed.write_dataset(tmp_path, [MASK], [MASK])
    starfeed.write_dataset(tmp_path, [MASK], [MASK], overwrite=True)
    assert len(list(tmp_path.glob("images/*"))) == 1
    (tmp_path / "notes.txt").touch()
    with pytest.raises(starfeed.DataError, match=r"is not empty: name a new folder\.$"):
        starfeed.write_dataset(tmp_path, [MASK], [MASK], overwrite=True)


def test_likely_slips_are_refused(tmp_path):
    plane = MASK[0]
    with pytest.raises(starfeed.DataError, match="looks like channels"):
        starfeed.write_dataset(tmp_path, [plane[..., None]], [plane[..., None]])
    with pytest.raises(starfeed.DataError, match="classes is a dict"):
        starfeed.write_dataset(tmp_path, [plane], [plane], {1: 2})


def test_overwriting_spares_files_that_were_added(tmp_path):
    for added in (".DS_Store", "images/mine.tif"):
        starfeed.write_dataset(tmp_path, [MASK], [MASK], overwrite=True)
        (tmp_path / added).touch()
    with pytest.raises(starfeed.DataError, match="is not empty"):
        starfeed.write_dataset(tmp_path, [MASK], [MASK], overwrite=True)
    assert (tmp_path / "images/mine.tif").exists()


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "images/000000.npy", "masks/000007.npy", "classes"])
def test_a_file_that_appears_meanwhile_stays(tmp_path, name, is_new):
    folder = tmp_path / "set"
    if not is_new:
        starfeed.write_dataset(folder, [MASK], [MASK])

    def images():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
        yield MASK + 1

    if name == "notes.txt":
        starfeed.write_dataset(folder, images(), [MASK], overwrite=True)
        np.testing.assert_array_equal(np.load(folder / "images/000000.npy"), MASK + 1)
    else:
        with pytest.raises(starfeed.DataError, match=f"its {name} is not as write_dataset left"):
            starfeed.write_dataset(folder, images(), [MASK], overwrite=True)
    assert (folder / name).read_text() == "mine"
    assert not list(folder.glob(".*"))


def test_a_corrected_mask_is_not_overwritten(tmp_path):
    starfeed.write_dataset(tmp_path, [MASK], [MASK])
    np.save(tmp_path / "masks/000000.npy", MASK[::-1])
    with pytest.raises(starfeed.DataError, match=r"masks/000000\.npy is not as"):
        starfeed.write_dataset(tmp_path, [MASK], [MASK], overwrite=True)


@pytest.mark.parametrize("moves_first", [False, True])
@pytest.mark.parametrize("interrupts", [1, 2])
def test_ctrl_c_at_any_move_loses_nothing(tmp_path, monkeypatch, moves_first, interrupts):
    rename = Path.rename
    for fatal in range(11):  # Six old files go, and five new ones come.
        starfeed.write_dataset(folder := tmp_path / str(fatal), [MASK] * 2, [MASK] * 2, [1, 2])
        before = contents(folder)

        def interrupted(source, target, count=itertools.count(-fatal)):  # noqa: B008
            is_fatal = 0 <= next(count) < interrupts
            if moves_first or not is_fatal:
                rename(source, target)
            if is_fatal:
                raise KeyboardInterrupt

        with monkeypatch.context() as patched:
            patched.setattr(Path, "rename", interrupted)
            with pytest.raises(KeyboardInterrupt):
                starfeed.write_dataset(folder, [MASK + 1] * 2, [MASK + 1] * 2, overwrite=True)
        if interrupts == 1:
            assert contents(folder) == before
        kept = {
            name.rpartition("/old/")[2]: data
            for name, data in sorted(contents(folder).items(), reverse=True)
        }
        assert before.items() <= kept.items()


@pytest.mark.parametrize("path", [".", "./~"])
def test_the_working_folder_stays_the_one(tmp_path, monkeypatch, path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for overwrite in (False, True):
        starfeed.write_dataset(path, [MASK], [MASK], overwrite=overwrite)
        assert sorted(os.listdir(path)) == ["images", "masks", "starfeed-dataset.json"]
