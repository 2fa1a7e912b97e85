"""The manual's examples run, and its links lead somewhere."""

import itertools
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import roifile
import tifffile
import yaml

import starfeed
from starfeed._process.local_daemon import find_binary
from support.cells import put
from support.data import ROOT, blobs, public, write_pairs
from support.fleets import TOKEN, Authority
from support.gpus import nvidia, uuid
from support.manual import PAGES, block, code_blocks, script_of
from support.nuclei import nuclei
from support.outlines import box, feature, noise, save
from support.processes import PATIENCE, output_of, serving

# The blocks that no test runs as they stand, by their page and some of their words.
NOT_RUN = {
    ("README.md", "./run test"): "It runs these tests. test_examples.py runs the demo's program.",
    ("README.md", "./run package"): "It installs. test_packages.py does so in new environments.",
    ("docs/export.md", "pip install tensorflow"): "It would break the tests' environment.",
    ("docs/export.md", "conda create"): "It needs conda, Python 3.7 and TensorFlow 1.",
    ("docs/install.md", "--find-links"): "It installs. test_packages.py does so on bare systems.",
    ("docs/install.md", "wsl --install"): "It needs Windows.",
    ("docs/install.md", "./run setup"): "It changes the system. test_install.py runs pip's part.",
    ("docs/performance.md", "./run bench"): "It takes many minutes, on public data.",
}


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """The working folder of someone who has followed the README."""
    write_pairs(tmp_path / "train", [blobs((300, 300), seed) for seed in range(3)])
    (tmp_path / "config.yaml").write_text(code_blocks("README.md", "yaml")[0])
    monkeypatch.chdir(tmp_path)
    for program in (sys.executable, find_binary()):
        monkeypatch.setenv("PATH", os.path.dirname(program), prepend=os.pathsep)
    return tmp_path


def shell(script):
    return subprocess.check_output(["bash", "-ec", script], text=True, timeout=PATIENCE)


def names_after(code, **given):
    names = {"starfeed": starfeed, "Path": Path, **given}
    exec(code, names)
    return names


def with_small_network(code):
    (small,) = re.findall(r"`(unet_n_depth.*?)`", (ROOT / "docs/stardist-model.md").read_text())
    return code.replace("config(feed", f"config(feed, {small}")


def test_every_block_is_run_or_has_a_reason():
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    calls = re.findall(r"""\b(block|script_of)\(\s*"(.+?)",\s*(["'])(.+?)\3""", tests)
    blocks = [(page, code) for page in PAGES for code in code_blocks(page, "(?:python|sh)")]
    covered = set()
    for function, page, _, argument in calls:
        found = [block(page, argument)] if function == "block" else code_blocks(page, argument)
        covered |= {(page, code) for code in found}
    for page, words in NOT_RUN:
        excused = {(page, code) for where, code in blocks if where == page and words in code}
        assert excused - covered, f"NOT_RUN no longer needs {words}"
        covered |= excused
    assert [each for each in blocks if each not in covered] == []
    # A block in a language by another name would go unseen.
    text = "".join((ROOT / page).read_text() for page in PAGES)
    languages = set(re.findall(r"^ *```(.*)\n(?s:.*?)```", text, re.M))
    assert languages <= {"cpp", "python", "sh", "text", "yaml"}


@pytest.mark.parametrize(
    "code",
    [block("README.md", "feed.stream"), script_of("docs/python.md", "python")],
    ids=["README.md", "python.md"],
)
def test_python_in_the_manual(workplace, code):
    (workplace / "example.py").write_text(code)
    assert runpy.run_path("example.py")["batch"].dist.max() > 1


@pytest.mark.parametrize(
    "commands",
    [block("README.md", "starfeed init"), script_of("docs/stardist-model.md", "sh")],
    ids=["README.md", "stardist-model.md"],
)
def test_the_first_commands(workplace, commands):
    (workplace / "config.yaml").unlink()
    (workplace / "train").rename("my_data")
    assert "Ready to serve" in shell(commands)
    assert imagecodecs.imread("preview.png").std() > 10


@pytest.fixture
def two_labelled(workplace):
    """Beside two images without labels. It returns what makes a training short."""
    for name, (image, mask) in zip("abcd", nuclei((128, 128), 4), strict=True):
        save(f"{'my_data' if name < 'd' else 'plate1'}/{name}.tif", image)
        if name < "c":
            save(f"my_data/{name}_masks.tif", mask)
    return lambda text: re.sub(r"(-o models/\w+)( --steps 3000)?", r"\1 --steps 2", text)


@pytest.mark.parametrize(
    "commands",
    [
        block("README.md", "starfeed predict"),
        pytest.param(script_of("docs/first-model.md", "sh"), marks=pytest.mark.slow),
    ],
    ids=["README.md", "first-model.md"],
)
def test_from_a_folder_to_results(two_labelled, commands):
    assert float(re.search(r"^F1 (\S+)", shell(two_labelled(commands)), re.M)[1]) > 0.7
    assert tifffile.imread("results2/c_masks.tif").max() > 3


@pytest.mark.slow
def test_the_pages_that_go_on_from_a_trained_model(two_labelled):
    ((image, mask),) = nuclei((160, 160), 1)
    write_pairs("my_test", [mask], [image])
    os.rename("my_data/b_masks.tif", "corrected.tif")
    first = "starfeed train my_data -o models/mine\nmv corrected.tif my_data/b_masks.tif\n"
    output = shell(two_labelled(first + script_of("docs/correcting.md", "sh")))
    assert len(re.findall(r"^F1 0\.[7-9]|^F1 1", output, re.M)) == 4
    assert "in 1 labelled image" in shell(script_of("docs/better-model.md", "sh"))
    assert Path("errors.html").exists()
    assert "in 3 images" in shell(block("docs/export.md", "starfeed predict"))


@pytest.mark.slow
def test_the_page_on_volumes(two_labelled):
    (unlabelled, _), (image, mask) = nuclei((32, 64, 64), 2)
    for name, values in {"a": unlabelled, "b": image, "b_masks": mask}.items():
        save(f"my_volumes/{name}.tif", values)
    shell(two_labelled(script_of("docs/volumes.md", "sh")))
    assert tifffile.imread("results3d_mine/a_masks.tif").max() > 3


@pytest.mark.slow
def test_the_page_on_mixed_sources(two_labelled):
    os.remove("config.yaml")
    images, masks = zip(*nuclei((128, 128), 4), strict=True)
    write_pairs("all_data/ours", masks[:2], images[:2])
    for name, image, mask in zip("ab", images[2:], masks[2:], strict=True):
        save(f"all_data/theirs/{name}.tif", image)
        save(f"all_data/theirs/{name}_masks.tif", mask)
    assert re.search(
        r"\d  theirs$", shell(two_labelled(script_of("docs/mixed-sources.md", "sh"))), re.M
    )


def test_the_page_on_predicting(two_labelled):
    assert "in 4 images" in shell(script_of("docs/predicting.md", "sh"))
    assert len(names_after(script_of("docs/predicting.md", "python"))["objects"]) > 3


@pytest.mark.slow
def test_the_page_on_how_train_works(two_labelled):
    os.remove("config.yaml")
    shell("starfeed init my_data\n" + two_labelled(script_of("docs/models.md", "sh")))
    names = names_after(script_of("docs/models.md", "python").replace("2000", "1"))
    assert (names["model"].folder / "previous/1/model.onnx").exists()


def test_converting(workplace):
    mask = blobs((40, 50), 0)
    (workplace / "my_data").mkdir()
    np.save("my_data/a_seg.npy", {"masks": mask})
    _install, convert = block("docs/formats.md", "starfeed.convert").splitlines()
    shell(convert)
    (saved,) = Path("my_data").glob("*.tif")
    assert np.array_equal(tifffile.imread(saved), mask)


@pytest.mark.parametrize("page", ["README.md", "docs/devices.md"])
def test_choosing_a_device(workplace, host, page):
    host([nvidia(0), nvidia(1)])
    assert "opencl:1" in shell(script_of("docs/devices.md", "sh"))
    with starfeed.local("config.yaml", **yaml.safe_load(code_blocks(page, "yaml")[-1])) as feed:
        assert feed.device.startswith("opencl:1")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_the_page_on_devices(workplace, host):
    host([nvidia(0), nvidia(1)])
    code = script_of("docs/devices.md", "python")
    code += 'print(os.environ["CUDA_VISIBLE_DEVICES"], feed.batch(0).dist.shape, feed.device)'
    last = output_of(code, timeout=300).splitlines()[-1]
    assert last.startswith(f"{uuid(0)} (4, 128, 128, 32) opencl:1")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_from_a_public_folder_to_a_stardist_model(workplace):
    (workplace / "config.yaml").unlink()
    (workplace / "my_data").symlink_to(public("neubias_imagej"))
    shell(block("README.md", "starfeed init"))
    code = with_small_network(block("docs/stardist-model.md", "stardist.train"))
    # The folder has two images, and the held-out one shows lobed nuclei of twice the size.
    code += """
print(starfeed.stardist.evaluate(model, starfeed.local("config.yaml"), "train").f1)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert float(output.split()[-1]) > 0.5


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_small_network_in_3d(workplace):
    (workplace / "config.yaml").unlink()
    runpy.run_path(ROOT / "examples/nuclei.py")["generate_nuclei"](
        workplace / "my_data", (24, 96, 96), 32
    )
    shell(script_of("docs/stardist-model.md", "sh"))
    code = with_small_network(block("docs/stardist-model.md", "stardist.train"))
    code = code.replace("StarDist2D", "StarDist3D").replace("epochs=10", "epochs=4")
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert float(re.search(r"^F1 (\S+) at IoU 0.5, on \d+ objects", output, re.M)[1]) > 0.3


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_training_in_the_manual(tmp_path):
    write_pairs(tmp_path / "train", [blobs((64, 64), seed) for seed in range(3)])
    config = code_blocks("README.md", "yaml")[0].replace("data:", "data:\n  validation: 0.15")
    (tmp_path / "config.yaml").write_text(config)
    given = """
import keras, numpy as np, starfeed
from stardist.models import Config2D, StarDist2D
short = {"train_epochs": 1, "train_steps_per_epoch": 2, "train_patch_size": (32, 32)}
model = StarDist2D(Config2D(unet_n_depth=1, unet_n_filter_base=2, **short), "m")
X = Y = X_val = Y_val = [image := np.eye(32, dtype=int)]
augmenter = lambda x, y: (x.T, y.T)
pixels = keras.Input((None, None, 1))
network = keras.Model(pixels, [keras.layers.Conv2D(n, 2, 2)(pixels) for n in (1, 33)])
network.compile("sgd", ["mae", "mae"])
"""
    feed = 'feed = starfeed.local("config.yaml")'
    blocks = [
        script_of("docs/from-stardist.md", "python", feed),
        script_of("docs/stardist.md", "python", feed),
        script_of("docs/training.md", "python", feed),
        script_of("docs/scores.md", "python", feed),
        script_of("docs/records.md", "python", feed),
    ]
    script = "\n".join([given, *blocks, "print(labels.shape, dist.shape)"])
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert output.endswith("(32, 32) (4, 128, 128, 32)\n")
    assert (tmp_path / "errors.html").exists()


@pytest.mark.timeout(400)
def test_the_page_on_qupath_and_fiji(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(find_binary()), prepend=os.pathsep)
    shapes = [(box(0, 0, 64), "Training")] + [
        (box(16 * (i % 4) + 4, 16 * (i // 4) + 4, 8), "tumour" if i % 3 else "immune")
        for i in range(16)
    ]
    save("my_data/liver.geojson", [feature(ring, kind=name) for ring, name in shapes])
    rois = [roifile.ImagejRoi.frompoints(ring, name=name) for ring, name in shapes]
    roifile.roiwrite("my_data/kidney.zip", rois, name=[f"{i}.roi" for i in range(len(rois))])
    for name in ("liver.svs", "kidney.tif"):
        save(f"my_data/{name}", noise(80, 80))
    shell(script_of("docs/annotations.md", "sh"))
    (keys,) = code_blocks("docs/annotations.md", "yaml")
    script = script_of("docs/annotations.md", "python")
    written = yaml.safe_load(Path("config.yaml").read_text())["data"]
    assert yaml.safe_load(keys)["data"].items() <= written.items()
    script = script.replace("epochs=10, steps_per_epoch=100", "epochs=1, steps_per_epoch=2")
    script = script.replace("config(feed)", "config(feed, unet_n_depth=1, unet_n_filter_base=2)")
    assert "('tumour', 'immune')" in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )
    assert '"immune"' in Path("models/cells/starfeed.json").read_text()


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_the_page_on_a_better_model(tmp_path):
    write_pairs(tmp_path / "train", [blobs((64, 64), seed) for seed in range(3)])
    config = code_blocks("README.md", "yaml")[0].replace("data:", "data:\n  validation: 0.3")
    (tmp_path / "config.yaml").write_text(config.replace("256", "32"))
    given = """
import starfeed, tifffile
from stardist.models import Config2D, StarDist2D
image = tifffile.imread("train/images/0.tif")
small = {"unet_n_depth": 1, "unet_n_filter_base": 2}
model = base = StarDist2D(Config2D(train_patch_size=(32, 32), **small), "base")
with starfeed.local("config.yaml") as feed:
    starfeed.stardist.train(model, feed, epochs=1, steps_per_epoch=2)
"""
    script = given + script_of("docs/stardist-model.md", "python")
    script += script_of("docs/better-model.md", "python") + script_of("docs/export.md", "python")
    script = script.replace("epochs=10, steps_per_epoch=100", "epochs=1, steps_per_epoch=2")
    script = script.replace("config(feed)", "config(feed, **small)")
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert "\nafter: " in output
    assert (tmp_path / "model.zip").exists()
    assert {"fold0", "fold1", "fold2", "mine", "nuclei"} == set(os.listdir(tmp_path / "models"))


def test_the_page_on_checking(workplace):
    assert "wrote preview.png" in shell(script_of("docs/checking.md", "sh"))
    assert "2.tif" in (workplace / "check.html").read_text()


def test_the_manuals_steps(config):
    (steps,) = code_blocks("docs/augmentations.md", "yaml")
    copy = config.with_name("steps.yaml")
    copy.write_text(config.read_text().split("augment:")[0] + steps)
    with starfeed.local(copy) as feed:
        assert feed.stream().recipe["augment"][-1] == {"noise": {"sigma": [0, 0.02], "p": 0.5}}


def test_the_pages_on_data(workplace):
    masks = [blobs((64, 64), seed).astype("u1") for seed in range(2)]
    python = script_of("docs/pairing.md", "python")
    with names_after(python, images=masks, masks=masks)["feed"] as feed:
        assert feed.batch(0).dist.max() > 1
    (workplace / "config.yaml").unlink()
    assert "Ready to serve" in shell(block("docs/pairing.md", "starfeed init"))


def test_the_page_on_sources(workplace):
    masks = [blobs((64, 64), seed).astype("u1") for seed in range(2)]
    write_pairs(workplace / "ours", masks)
    for name in ("public/a.png", "public/masks/a.png", "more_images/b.png"):
        put(workplace, name, masks[0])
    for folder, i in itertools.product(("weights", "tissue"), range(2)):
        put(workplace, f"ours/{folder}/{i}.png", masks[i])
    sources, layers = code_blocks("docs/sources.md", "yaml")
    (workplace / "sources.yaml").write_text(sources)
    with starfeed.local("sources.yaml", patch_size=[32, 32], batch_size=64) as feed:
        assert {source.dataset for source in feed.batch(0).sources} == {"ours", "public"}
    (workplace / "layers.yaml").write_text(layers)
    with starfeed.local("layers.yaml", patch_size=[32, 32]) as feed:
        assert feed.batch(0).arrays["weight"].shape == (4, 32, 32, 1)
    assert names_after(script_of("docs/sources.md", "python"))["batch"].sources[0].name == "b.png"


def test_the_page_on_decoding(workplace):
    names = names_after(script_of("docs/decoding.md", "python"))
    assert names["stars"].labels.shape == names["flows"].labels.shape == (256, 256)
    assert min(len(names["stars"]), len(names["flows"])) > 0


def test_the_page_on_generated_cells(workplace):
    alone, keys = code_blocks("docs/generated-cells.md", "yaml")
    stream = names_after(script_of("docs/generated-cells.md", "python"))["stream"]
    assert stream.recipe["synthetic"]["share"] == 0.2
    with starfeed.local("config.yaml", **yaml.safe_load(keys)) as feed:
        assert feed.stream().recipe["synthetic"]["diameter"] == [9, 44]
    (workplace / "config.yaml").write_text(alone)
    shell(script_of("docs/generated-cells.md", "sh"))
    assert imagecodecs.imread("preview.png").std() > 10


def test_the_previews(workplace):
    shell(script_of("docs/augmentations.md", "sh"))
    for name in ("sheet.png", "preview.png"):
        assert imagecodecs.imread(workplace / name).std() > 10


def test_the_fleet(workplace):
    def here(text):
        return text.replace("/shared", str(workplace)).replace("0.0.0.0", "127.0.0.1")

    export, serve, status = here(block("docs/scaling.md", "--announce")).splitlines()
    in_readme = here(block("README.md", "--announce")).splitlines()
    assert [line.partition(" #")[0].strip() for line in in_readme] == [
        line.partition(" #")[0].strip() for line in (export, serve)
    ]
    connect = here(block("docs/scaling.md", 'connect("file:'))
    (workplace / "train.py").write_text(f"import starfeed\n{connect}\nprint(feed.batch(7))")
    script = [export, f"coproc {serve}", "trap 'kill $COPROC_PID' EXIT", "read -u ${COPROC[0]}"]
    output = shell("\n".join([*script, status, f"{sys.executable} train.py"]))
    assert "1 of 1 serving" in output
    assert "<Batch 7" in output


def test_the_token_and_certificates(workplace):
    authority = Authority(workplace / "authority")
    for name, issued in (("daemon", "starfeed"), ("me", "trainer")):
        files = authority.identity(issued)
        os.link(files["certificate"], f"{name}.pem")
        os.link(files["key"], f"{name}.key")
    for name in ("ca.pem", "clients-ca.pem"):
        os.link(authority.ca, name)
    (workplace / "secrets").mkdir()
    (workplace / "secrets/token").write_text(TOKEN)
    with open("config.yaml", "a") as config:
        config.write(*code_blocks("docs/fleets.md", "yaml"))
    with serving("config.yaml") as daemon:
        code = block("docs/fleets.md", "tls=tls").replace("node1:50051", daemon.address)
        with names_after(code)["feed"] as feed:
            assert feed.batch(2).index == 2


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    page = ROOT / page
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], link


def test_the_site(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "star fit" in (tmp_path / "search/search_index.json").read_text()
    assert (tmp_path / "source/examples/ray_train.py.txt").exists()
