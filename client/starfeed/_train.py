"""The way into `_training`, which needs PyTorch."""

from typing import Any

from starfeed._api.feed import Feed
from starfeed._base.errors import ConfigError
from starfeed._inference.model import Model
from starfeed._runs.folder import Folder


def training() -> Any:
    try:
        from starfeed._training import run
    except ImportError as error:
        raise ConfigError(
            f'training needs the package {error.name}: pip install "starfeed[train]".'
        ) from None
    return run


def train(
    feed: Feed,
    folder: Folder,
    *,
    steps: int | None = None,
    base: Folder = "base",
    resume: bool = False,
    device: str = "auto",
    **recipe: Any,
) -> Model:
    """Trains Starfeed's own network on a feed's labelled images, and on generated cells.

    A run that was killed goes on when it is started again. A model that the folder holds stays
    there until the new one is whole, and is then kept in previous/.

    Args:
        feed: The feed. Its validation split chooses the thresholds, and among the candidates.
        folder: Where the model is written.
        steps: By default, as many as two cores take in a few minutes.
        base: The folder of the model to start from, or "base".
        resume: Refuse to start anew if the folder has the checkpoint of another run.
        device: "cpu", "cuda" or "cuda:1". "auto" takes a GPU if there is one.
        **recipe: Keys that replace those that the trainer chooses, such as `batch_size`.

    Returns:
        The model.

    Raises:
        Error: As `Feed.stream` does, and a ConfigError if PyTorch is missing, or the folder is in
            use or holds another kind of model.
    """
    model: Model = training().train(feed, folder, steps, base, resume, device, recipe)
    return model
