"""One training, from a feed to a model's folder."""

import contextlib
import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from starfeed._api.feed import Feed, check_feed
from starfeed._base.arguments import check_int
from starfeed._base.errors import ConfigError
from starfeed._evaluation.own_models import tuning_file
from starfeed._export import qupath
from starfeed._inference.model import Model, load_model, segmenter_of
from starfeed._inference.outputs import Layout
from starfeed._inference.segmenter import ONNX_FILE
from starfeed._runs.folder import Folder, claimed_folder, keep_copy, path_of, seen_by_run
from starfeed._runs.record import Run, load_record, new_record, record_file
from starfeed._runs.seen import seen_file, with_training
from starfeed._training.devices import gpus_in_use as gpus_in_use
from starfeed._training.devices import training_device as training_device
from starfeed._training.devices import working_on
from starfeed._training.folder import (
    CHECKPOINT_FILE,
    WEIGHTS_FILE,
    check_is_free,
    describe_network,
    replace_model,
    weights_of,
)
from starfeed._training.loop import Schedule, fit, identity_of, rank_and_world_size
from starfeed._training.network import Network
from starfeed._training.plan import Plan, plan_for
from starfeed._training.selection import Weights, choose

STEPS = {2: 1200, 3: 800}
RATES = {2: 0.005, 3: 0.003}
_WORDS = {"stardist": "star distances", "cellpose": "flows"}


def _say(text: str) -> None:
    if rank_and_world_size()[0] == 0:
        print(text, file=sys.stderr, flush=True)


def _weights(network: Network) -> Weights:
    return {
        name: each.cpu().contiguous().numpy().copy() for name, each in network.state_dict().items()
    }


def _make_room(schedule: Schedule, resume: bool) -> None:
    """An unfinished run's checkpoint is not written over."""
    folder = schedule.checkpoint.parent
    check_is_free(folder)
    if (found := identity_of(schedule.checkpoint)) in (None, schedule.identity):
        return
    if resume:
        raise ConfigError(
            f"{schedule.checkpoint} is of a run with other data, steps, settings or another start: "
            "use the same ones, or do not resume. To train that model further, start from it."
        )
    record = load_record(folder)
    if not (record and record.network and record.network.get("run") == found):
        copy = keep_copy(folder, [schedule.checkpoint], {})
        _say(f"The checkpoint of an unfinished run is kept in {copy}.")
    schedule.checkpoint.unlink()


def _save(
    feed: Feed,
    plan: Plan,
    record: Run,
    base: Model,
    folder: Path,
    trained: Weights,
    first: Weights,
    rays: Any,
    identity: str,
) -> None:
    layout = Layout(feed.dimensions, len(plan.class_weights))
    choice, tuned_on = choose(feed, plan, trained, first, layout, rays)
    settings = {"thresholds": choice.thresholds, "scale": plan.scale, "diameter": plan.diameter}
    model = describe_network(
        record, choice.weights, choice.layout, kept=choice.name, **settings, rays=rays, run=identity
    )
    seen = with_training(seen_by_run(base.folder) if base.folder else [], feed)
    contents = {
        folder / ONNX_FILE: model,
        folder / WEIGHTS_FILE: safetensors.numpy.save(choice.weights),
    }
    contents |= (
        record_file(folder, record) | seen_file(folder, seen) | tuning_file(folder, tuned_on)
    )
    if choice.layout.decoders == ("stardist",) and feed.dimensions == 2 and record.network:
        path = str((folder / ONNX_FILE).absolute())
        contents[folder / qupath.SCRIPT_FILE] = qupath.script(
            path, feed.preparation, record.network
        )
    if copy := replace_model(folder, contents):
        _say(f"The earlier model is kept in {copy}.")
    _say(f"The model is {choice.name}, with {_WORDS[choice.layout.decoders[0]]}.")
    if tuned_on is None:
        _say("No labelled object is held out, so the model was not compared with others.")


def train(
    feed: Feed,
    folder: Folder,
    steps: int | None,
    base: Folder,
    resume: bool,
    device_name: str,
    keys: Mapping[str, Any],
) -> Model:
    count, path, start = check_feed(feed).dimensions, path_of(folder), load_model(base)
    steps = STEPS[count] if steps is None else check_int("steps", steps, 1, 10**9)
    given, device = weights_of(start, count), training_device(device_name)
    plan = plan_for(feed, keys)
    with feed.stream(count=0, **plan.recipe) as stream:
        record = new_record(feed, stream, ["torch"], preparation=feed.preparation)
        rays = stream.rays.tolist() if count == 3 else None
    record.learning_rate, record.steps_per_epoch = RATES[count], steps
    record.epochs = record.epochs_done = 1
    identity = f"{record.fingerprint} {steps} {segmenter_of(start, count).digest}"
    identity = hashlib.sha256(identity.encode()).hexdigest()
    schedule = Schedule(steps, RATES[count], path / CHECKPOINT_FILE, identity)

    with working_on(device), contextlib.ExitStack() as stack:
        rank, world_size = rank_and_world_size()
        if rank == 0:
            stack.enter_context(claimed_folder(path))
            _make_room(schedule, resume)
        network = Network(feed.n_channels, Layout(count, len(plan.class_weights)))
        network.start_from(given)
        first = _weights(network)
        patch = "x".join(map(str, plan.recipe["patch_size"]))
        _say(
            f"The objects are about {plan.diameter:.0f} pixels wide, and their shapes suit "
            f"{_WORDS[plan.decoder]}. The training runs on {device}, with batches of "
            f"{plan.recipe['batch_size']} patches of {patch}."
        )
        fit(network, feed, plan.recipe, schedule, device, plan.class_weights)
        if rank == 0:
            _save(feed, plan, record, start, path, _weights(network), first, rays, identity)
        if world_size > 1:
            torch.distributed.barrier()
    return load_model(path)
