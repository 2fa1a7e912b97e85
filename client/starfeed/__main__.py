"""The command line. `predict`, `train` and `evaluate` run here, and the others in the program."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

import starfeed
from starfeed._api.connect import local_with
from starfeed._base.allocation import launched_rank
from starfeed._base.arguments import check_share
from starfeed._evaluation.own_models import score_model
from starfeed._evaluation.scored_images import counted
from starfeed._evaluation.scores import tables_of
from starfeed._inference.frames import list_images, reading_arguments
from starfeed._inference.model import Prediction, segmenter_of
from starfeed._preparation.preparation import source_options
from starfeed._process.program import output_of, program
from starfeed._results.folder import Results
from starfeed._train import training

_REFUSED, _INTERRUPTED = 2, 130
_KEYS_OF_INIT = ("data.", "patch_size=", "s3", "cache_", "storage_timeout=")


def _printable(text: object) -> str:
    """A file's name must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _print(text: object, **options: Any) -> None:
    tqdm.write("\n".join(map(_printable, str(text).split("\n"))), **options)


def _is_folder(data: str) -> bool:
    return data.lower().startswith("s3://") or os.path.isdir(data)


def _feed(
    data: str, assignments: Sequence[str], gpus: Sequence[str] = (), holds_out: bool = True
) -> starfeed.Feed:
    """From a config, or from the one that `init` writes for a folder."""
    if data.lower().endswith((".tif", ".tiff", ".png", ".jpg")):
        raise starfeed.ConfigError("DATA is one image: name its folder, or a config.")
    if not _is_folder(data):
        return local_with(data, assignments, gpus)
    of_data = [each for each in assignments if each.startswith(_KEYS_OF_INIT)]
    # The trainer chooses its own generated cells, and `init`'s advice is for other networks.
    keys = [f"--set={each}" for each in (*of_data, "targets=[cellpose]", "synthetic=null")]
    keys += [] if holds_out else ["--no-hold-out"]
    with tempfile.TemporaryDirectory(prefix="starfeed-") as scratch:
        config = Path(scratch, "config.yaml")
        config.write_bytes(output_of("init", *keys, "-o", "-", "--", data))
        return local_with(
            config, [each for each in assignments if not each.startswith("data.")], gpus
        )


def _predict(given: argparse.Namespace) -> int:
    source = int(given.source) if (given.source or "").isdecimal() else given.source
    options = given.diameter, source, None, given.tile, given.set, given.dimensions
    job = Prediction(starfeed.load_model(given.model), *options)
    images, status = list_images(given.images, job.arguments), 0
    results = Results(given.output, job, images)
    with results.opened():
        for image in tqdm(images, "Predicting", unit="image", mininterval=1):
            try:
                results.add(image)
            except (starfeed.Error, MemoryError) as error:
                text = str(error) or "the memory has run out."
                if image.path not in text:
                    text = f"{image.path}: {text}"
                results.add_failure(image, text)
                _print(f"error: {_printable(text)}", file=sys.stderr)
                status = _REFUSED
    objects = counted(sum(row["objects"] for row in results.rows.values()), "object")
    page = given.output / "index.html"
    _print(f"Found {objects} in {counted(len(results.rows), 'image')}. Open {page} to see them.")
    return status


def _train(given: argparse.Namespace) -> int:
    trainer = training()
    starfeed.load_model(given.base)  # A wrong name is refused before the data loads.
    device = trainer.training_device(given.device)
    with _feed(given.data, given.set, trainer.gpus_in_use(device)) as feed:
        options = {"steps": given.steps, "base": given.base, "resume": given.resume}
        model = starfeed.train(feed, given.output, device=str(device), **options)
        if launched_rank() > 0:
            return 0
        # The model is whole by now, so an error in its score must not look like the training's.
        try:
            if feed.image_counts["validation"]:
                _print(starfeed.evaluate(model, feed))
        except starfeed.DataError as error:
            _print(f"There is no score, as {error}")
    folder = "./base" if str(given.output) == "base" else given.output
    _print(f"Next, try `starfeed predict IMAGES --model {folder} -o NEW_FOLDER`.")
    return 0


def _evaluate(given: argparse.Namespace) -> int:
    check_share("--iou", given.iou)
    model, keys, is_folder = starfeed.load_model(given.model), given.set, _is_folder(given.data)
    if is_folder and model.folder and len(segmenter_of(model).preparation["sources"]) == 1:
        # The images are read as `predict` would read them.
        options = {**source_options(segmenter_of(model).preparation, 0), "axes": None}
        stated = {each.partition("=")[0] for each in keys}
        own = (each.removeprefix("--set=") for each in reading_arguments(options))
        keys = [*(each for each in own if each.partition("=")[0] not in stated), *keys]
    # Unless the folder has a split of its own, all that the model has not seen is scored.
    is_whole = is_folder and not given.split
    with _feed(given.data, keys, holds_out=not is_whole) as feed:
        splits = (each for each in ("test", "validation") if feed.image_counts[each])
        split: Any = given.split or next(splits, "train")
        scores = score_model(model, feed, split, given.iou, given.diameter, is_whole)
    if given.json:
        fields = {each.name: getattr(scores, each.name) for each in dataclasses.fields(scores)}
        print(json.dumps(fields, indent=2))
    else:
        _print("\n\n".join([*tables_of(scores, _printable), str(scores)]))
    if given.html:
        scores.save_html(given.html)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="starfeed", allow_abbrev=False)
    commands = parser.add_subparsers(required=True)

    def add(name: str, run: Any, description: str, example: str) -> Any:
        command = commands.add_parser(name, description=description, allow_abbrev=False)
        command.set_defaults(run=run)
        keys: dict[str, Any] = {"action": "append", "default": [], "metavar": "KEY=VALUE"}
        command.add_argument("--set", help=f"Set a key of the config, e.g. {example}", **keys)
        return command.add_argument

    data = {"metavar": "DATA", "help": "A folder of images and their labels, or a config"}
    model = {
        "default": "base",
        "metavar": "DIR",
        "help": "A trained model; by default the base one",
    }
    diameter = {"type": float, "metavar": "PIXELS", "help": "How wide a typical object is"}
    output = {"type": Path, "metavar": "DIR"}

    option = add("predict", _predict, "Finds the objects in images.", "data.channels=[0]")
    option("images", nargs="+", metavar="IMAGES", help="Files, folders or globs")
    option("-o", "--output", default="results", help="By default, results", **output)
    option("--model", **model)
    option("--diameter", **diameter)
    option("--dimensions", type=int, choices=(2, 3), help="2 takes a stack's planes as images")
    option("--source", metavar="NAME", help="The training data's source that the images are like")
    option("--tile", type=int, metavar="PIXELS", help="A smaller side takes less memory")

    option = add("train", _train, "Trains a model on labelled images.", "seed=1")
    option("data", **data)
    option("-o", "--output", required=True, help="The model's folder", **output)
    option("--steps", type=int, help="By default, as many as two cores take in a few minutes")
    option("--from", dest="base", **model)
    option("--resume", action="store_true", help="Refuse to replace another run's checkpoint")
    option("--device", default="auto", help="cpu, cuda or cuda:1; by default a GPU if any")

    option = add("evaluate", _evaluate, "Scores a model on labelled images.", "data.validation=0.3")
    option("data", **data)
    option("--model", **model)
    splits = "test", "validation", "train"
    option(
        "--split", choices=splits, help="By default a config's first of these, or all of a folder"
    )
    option(
        "--iou", type=float, default=0.5, help="The least IoU of a true positive; by default 0.5"
    )
    option("--diameter", **diameter)
    option("--json", action="store_true", help="Print JSON")
    option("--html", metavar="FILE.html", help="Also write a page that shows the errors")
    return parser


def main() -> int:
    try:
        if sys.argv[1:2] not in (["predict"], ["train"], ["evaluate"]):
            command, environment = program()
            if sys.platform != "win32":  # So that signals reach the program itself.
                os.execvpe(command[0], [*command, *sys.argv[1:]], environment)
            return subprocess.call([*command, *sys.argv[1:]], env=environment)
        given = _parser().parse_args()
        return int(given.run(given))
    except starfeed.Error as error:
        _print(f"error: {_printable(error)}", file=sys.stderr)
        return _REFUSED if isinstance(error, starfeed.ConfigError | starfeed.DataError) else 1
    except KeyboardInterrupt:
        _print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
