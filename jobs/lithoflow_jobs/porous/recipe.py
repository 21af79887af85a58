"""The keys of the porous recipes."""

from lithoflow.porous.training.config import PorousDataConfig, PorousTrainingConfig
from lithoflow_jobs.recipe import Recipe


class PorousRecipe(Recipe, PorousTrainingConfig, PorousDataConfig):
    """Train permeability models on scans, measurements or generated packs."""
