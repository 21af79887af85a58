"""The Python interface that every field has: ``read``, ``generate`` and ``learn``."""

from typing import Any

from lithoflow.ml.model import Model
from lithoflow.strata.data.cleaning import clean
from lithoflow.strata.data.reader import read_site as read
from lithoflow.strata.data.site import Site
from lithoflow.strata.synthetic import generated_site

__all__ = ["generate", "learn", "read"]


def generate(seed: int = 0, **settings: Any) -> Site:
    """Generate a synthetic site, in which some of the holes have logged layers.

    Args:
        seed: The random seed.
        **settings: ``strata``, ``soundings`` and ``boreholes`` (counts), ``depth_m``, and
            ``logged`` (the fraction of the holes that have layers).

    Returns:
        The site, as ``read`` would return it.

    Raises:
        InputError: If a setting is unknown or out of range.
    """
    return generated_site(seed=seed, **settings).to_site()


def learn(site: Site, **settings: Any) -> Model:
    """Cross-validate by hole, then train on all logged holes, in this process.

    Args:
        site: A site with at least 3 logged soundings, or 3 logged boreholes with samples.
        **settings: The training keys of the recipes: ``seed``, ``order``, ``thinnest_m``,
            ``folds``, and the dictionaries ``soundings`` and ``samples``.

    Returns:
        The model. Its ``scores`` are the out-of-fold metrics, such as ``soundings_accuracy``.

    Raises:
        InputError: If a setting is invalid, or the site has too few logged holes or strata.
    """
    # Imported here so that read() and generate() do not import torch.
    from lithoflow.ml.local_executor import LocalExecutor
    from lithoflow.ml.recorder import NullRecorder
    from lithoflow.strata.training.config import StrataTrainingConfig
    from lithoflow.strata.training.dataset import StrataSource
    from lithoflow.strata.training.pipeline import train_model

    source = StrataSource("In-memory site", clean(site))
    config = StrataTrainingConfig.parse(settings)
    result = train_model(source, config, LocalExecutor(), NullRecorder())
    return Model(result.predictor, dict(result.evaluation.metrics))
