"""The losses of all the network's heads. What is not labelled adds nothing to them."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from starfeed._inference.outputs import GRID
from starfeed._training.network import GAINS

_DISTANCE_WEIGHT = 1.0
_FLOW_WEIGHT = 0.25
_FOREGROUND_WEIGHT = 0.5
_BACKGROUND_CLASS_WEIGHT = 0.1


def _folded(array: Tensor) -> Tensor:
    """Puts the pixels of each point of the grid among its channels, as the network has them."""
    samples, *shape, _ = array.shape
    halves = [side for whole in shape for side in (whole // GRID, GRID)]
    order = 0, *range(1, len(halves), 2), *range(2, len(halves) + 1, 2), -1
    return array.reshape(samples, *halves, -1).permute(order).reshape(samples, *halves[::2], -1)


def _cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, truth.clamp(min=0), (truth >= 0).float()
    )


def _distance_loss(predicted: Tensor, dist: Tensor, mask: Tensor) -> Tensor:
    """Relative to the objects' size, so that small ones count too."""
    rows = mask.flatten().nonzero()[:, 0]
    predicted, dist, mask = (
        each.flatten(0, -2).index_select(0, rows) for each in (predicted, dist, mask)
    )
    errors = (GAINS["dist"] * predicted - dist).abs().sum(1) / (dist + 2).sum(1)
    return errors @ mask[:, 0] / (mask.sum() + 1)


def _class_loss(logits: Tensor, truth: Tensor, class_weights: Tensor) -> Tensor:
    """A pixel of unknown class has -1 or 0 in all channels."""
    weights = torch.cat([class_weights.new_tensor([_BACKGROUND_CLASS_WEIGHT]), class_weights])
    weighted = truth.clamp(min=0) * weights
    return -(weighted * logits.log_softmax(-1)).sum() / (weighted.sum() + 1)


def loss_of(
    output: Mapping[str, Tensor], batch: Mapping[str, Tensor], class_weights: Tensor
) -> Tensor:
    batch = {name: batch[name].movedim(1, -1) for name in (*output, "dist_mask")}
    inside = _folded(batch["foreground"])
    is_known = _folded((batch["foreground"] >= 0).expand_as(batch["flows"]))
    flow_errors = (output["flows"] - _folded(batch["flows"]) / GAINS["flows"]).square()
    loss = (
        _cross_entropy(output["prob"], batch["prob"])
        + _DISTANCE_WEIGHT * _distance_loss(output["dist"], batch["dist"], batch["dist_mask"])
        + _FOREGROUND_WEIGHT * _cross_entropy(output["foreground"], inside)
        + _FLOW_WEIGHT * (flow_errors * is_known).mean()
    )
    if "prob_class" in output:
        loss = loss + _class_loss(output["prob_class"], batch["prob_class"], class_weights)
    return loss
