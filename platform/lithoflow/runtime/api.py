"""The public Python interface to the model registry. It does not start Ray."""

from lithoflow.ml.model import Model
from lithoflow.runtime.tracking.registry import Registry
from lithoflow.runtime.tracking.run import open_run
from lithoflow.settings import validate_model_name


def load(reference: str) -> Model:
    """Load a version of a registered model.

    Args:
        reference: ``name`` for the model's champion, ``name/3`` or ``name@alias``.

    Returns:
        The model. Its ``scores`` are the metrics of the run that created it.

    Raises:
        InputError: If the version does not exist, or the tracking store cannot be reached.
    """
    registry = Registry()
    version = registry.find_version(reference)
    return Model(registry.load_predictor(version), version.metrics)


def register(model: Model, name: str) -> str:
    """Register a model as a new version, for use by the command line and the server.

    Args:
        model: The result of ``learn``, ``Model.open`` or ``load``.
        name: The name of the registered model. Its first version becomes the champion.

    Returns:
        The URI of the version, such as ``models:/my-rock/1``.

    Raises:
        InputError: If ``name`` is invalid, or the tracking store cannot be reached.
    """
    field = model.predictor.field_name
    with open_run(field, validate_model_name(name), {}) as run:
        run.log({"field": field}, model.scores)
        return Registry(run.client).register_version(model.predictor, name, run, {}).uri
