"""A PyTorch and a JAX network learn from a daemon's batches, and are scored."""

import inspect
import json

import numpy as np
import pytest

from support.data import write_pairs
from support.models import row_of_balls
from support.processes import output_of

# Each has a process of its own, in which TensorFlow and StarDist cannot be imported.
BEFORE = """
    sys.modules |= dict.fromkeys(["csbdeep", "keras", "stardist", "tensorflow"])
    import json, numpy as np
    from scipy import ndimage
    feed, losses = starfeed.local(sys.argv[1]), []
"""
TORCH = """
    import torch
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = torch.nn.Conv2d(1, 1, 3, padding=1)
    optimizer = torch.optim.SGD(network.parameters(), 1)
    dataset = starfeed.torch.Dataset(feed, 20, device="cpu")
    for batch in (batch for epoch in range(2) for batch in dataset):
        loss = torch.nn.BCEWithLogitsLoss()(network(batch["image"]), (batch["prob"] > 0).float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    def logits(image):
        return network(torch.from_numpy(image)[None])[0].detach()
"""
JAX = """
    import jax, jax.numpy as jnp

    def network(weights, images):
        kernel, bias = weights
        options = (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(images, kernel, *options) + bias

    def loss_of(weights, batch):
        output = network(weights, batch["image"])
        return jnp.mean(jax.nn.softplus(output) - (batch["prob"] > 0) * output)

    @jax.jit
    def step(weights, batch):
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        return jax.tree.map(jnp.subtract, weights, gradients), loss

    weights = np.zeros((3, 3, 1, 1), "f4"), np.zeros(1, "f4")
    for batch in starfeed.jax.batches(feed, count=40):
        weights, loss = step(weights, batch)
        losses.append(float(loss))

    def logits(image):
        return network(weights, image[None, ..., None])[0, ..., 0]
"""
AFTER = """
    def segment(image):
        return ndimage.label(np.asarray(logits(image)) > 0)[0]

    starfeed.save_run("run", feed)
    scores = starfeed.evaluate(segment, feed, run="run")
    feed.close()
    preparation = starfeed.load_run("run").preparation
    found = [segment(starfeed.prepare(preparation, raw)).tolist() for raw in np.load("raw.npy")]
    print(json.dumps([losses, vars(scores), found]))
"""


@pytest.mark.parametrize("training", [TORCH, JAX], ids=["torch", "jax"])
def test_a_network_learns_and_gets_the_score_that_stardist_gives_it(
    tmp_path, monkeypatch, training
):
    from stardist.matching import matching_dataset

    truth = row_of_balls(6)
    # One object is too dim to be found, and one has no label.
    light = np.array([100, 300, 300, 100, 300, 300, 300])[truth]
    raw = np.random.default_rng(0).poisson(light, (4, *truth.shape)).astype("u2")
    masks = [truth * (truth < 6)] * 2
    data = write_pairs(tmp_path / "train", [truth * (truth != 3)] * 2, raw[:2])
    data["validation"] = write_pairs(tmp_path / "held", masks, raw[2:])
    config = {"data": data, "patch_size": [24, 24], "n_rays": 4, "augment": ["flip_rot90"]}
    monkeypatch.chdir(tmp_path)
    np.save("raw.npy", raw[2:])
    (tmp_path / "config.yaml").write_text(json.dumps(config, default=str))
    script = "\n".join(map(inspect.cleandoc, (BEFORE, training, AFTER)))
    losses, scores, found = json.loads(output_of(script, "config.yaml"))
    assert len(losses) == 40
    assert np.mean(losses[-5:]) < losses[0] / 4
    assert (scores["tp"], scores["fp"], scores["fn"]) == (8, 2, 2)
    expected = matching_dataset(masks, list(np.array(found)), show_progress=False)
    for name in scores.keys() & set(expected._fields) - {"by_image"}:
        assert scores[name] == pytest.approx(getattr(expected, name), 1e-5), name
