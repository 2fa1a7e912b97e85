"""A small U-Net with StarDist's losses, in plain JAX. Each batch is split over the devices."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries.optimizers import adam
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from nuclei import AUGMENT, command_line, data_in

import starfeed

EPOCHS = 3
Layers = list[tuple[jax.Array, jax.Array]]


def make_layers(channels: int, rays: int) -> Layers:
    widths = [(channels, 8), (8, 16), (16, 32), (32, 32), (48, 32), (32, 1 + rays)]
    he = jax.nn.initializers.he_normal()
    return [(he(jax.random.key(i), (3, 3, *io)), jnp.zeros(io[1])) for i, io in enumerate(widths)]


def unet(layers: Layers, image: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Predicts at every second pixel: the probability's logit, and the distances."""

    def convolve(layer: int, x: jax.Array, stride: int = 1) -> jax.Array:
        weights, bias = layers[layer]
        layout = ("NHWC", "HWIO", "NHWC")
        return (
            jax.lax.conv_general_dilated(
                x, weights, (stride, stride), "SAME", dimension_numbers=layout
            )
            + bias
        )

    relu = jax.nn.relu
    fine = relu(convolve(1, relu(convolve(0, image)), stride=2))
    deep = relu(convolve(3, relu(convolve(2, fine, stride=2)))).repeat(2, axis=1).repeat(2, axis=2)
    output = convolve(5, relu(convolve(4, jnp.concatenate([fine, deep], axis=-1))))
    return output[..., :1], output[..., 1:]


def stardist_loss(layers: Layers, batch: dict[str, jax.Array]) -> jax.Array:
    logit, dist = unet(layers, batch["image"])
    prob, mask = batch["prob"], batch["dist_mask"]
    prob_loss = jnp.mean(jax.nn.softplus(logit) - prob * logit, where=prob >= 0)
    dist_loss = jnp.mean(mask * abs(dist - batch["dist"])) / (mask.mean() + 1e-7)
    background = jnp.mean((1 - mask) * abs(dist))
    return prob_loss + 0.2 * (dist_loss + 1e-4 * background)


def train(feed: starfeed.Feed, steps: int) -> None:
    sharding = NamedSharding(Mesh(np.array(jax.devices()), "batch"), PartitionSpec("batch"))
    batches = starfeed.jax.batches(feed, sharding=sharding, batch_size=4 * jax.local_device_count())
    start, update, layers_of = adam(0.002)
    state = start(make_layers(feed.n_channels, batches.stream.recipe["n_rays"]))

    def learn(step: int, state: Any, batch: dict[str, jax.Array]) -> tuple[Any, jax.Array]:
        loss, gradients = jax.value_and_grad(stardist_loss)(layers_of(state), batch)
        return update(step, gradients, state), loss

    compiled = jax.jit(learn)
    per_epoch = max(steps // EPOCHS, 1)
    for epoch in range(EPOCHS):
        losses = []
        for step in range(epoch * per_epoch, (epoch + 1) * per_epoch):
            state, loss = compiled(step, state, next(batches))
            losses.append(loss)
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.3f}")


def main() -> None:
    arguments = command_line(__doc__, steps=300).parse_args()
    keys = {"patch_size": [128, 128], "grid": [2, 2], "augment": AUGMENT}
    with data_in(arguments.data_dir) as data, starfeed.local({"data": data, **keys}) as feed:
        train(feed, arguments.steps)


if __name__ == "__main__":
    main()
