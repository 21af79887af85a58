"""The data-set row of a sample: its model inputs and, for training, its label."""

import hashlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lithoflow.array_types import BoolArray
from lithoflow.errors import NotConvergedError
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.data.scans import PackedPoreSpace
from lithoflow.porous.processing.lbm.connectivity import Sides
from lithoflow.porous.processing.morphology import features
from lithoflow.porous.processing.pore_network.estimator import estimate

if TYPE_CHECKING:
    from lithoflow.porous.data.sampling import Sample

SampleRow = dict[str, Any]
"""A row of a Parquet data set. Its keys are stored, and hashed into ``data_digest``."""

SAMPLE_STATUSES = ("flowing", "sealed", "unconverged")

# The shape of the volumes from which the maps in DeePore's compact file were computed.
_DEEPORE_VOLUME_SHAPE = (256, 256, 256)


def measure_sample(
    pore: BoolArray, axis: int | None, sides: Sides, threads: int | None = None
) -> SampleRow:
    """Compute the model inputs of an image.

    Args:
        pore: A 3-D boolean image in which True is pore.
        axis: The flow axis. With None, the estimate is the mean over the three axes, and the
            sequences run along axis 0.
        sides: The lateral boundary condition of the estimate.
        threads: The number of threads. By default, one for each core.

    Returns:
        A row with ``shape`` (flow axis first), ``porosity``, ``specific_surface``, a
        ``<name>_sequence`` for each of ``SEQUENCE_NAMES``, ``estimate_voxel2`` and ``traits``.
    """
    pore = move_flow_axis_first(pore, axis or 0)
    morphology = features(pore, threads=threads)

    flow_axes = (0, 1, 2) if axis is None else (0,)
    estimates = [estimate(pore, flow_axis, sides=sides, threads=threads) for flow_axis in flow_axes]
    k_by_axis = [result.k_voxel2 for result in estimates]
    traits_by_axis = [result.traits for result in estimates]
    trait_weights = k_by_axis if any(k_by_axis) else None

    row: SampleRow = {
        "shape": pore.shape,
        "porosity": morphology.porosity,
        "specific_surface": morphology.specific_surface,
    }
    for name, values in morphology.sequences.items():
        row[f"{name}_sequence"] = values.tolist()
    row["estimate_voxel2"] = float(np.mean(k_by_axis))
    row["traits"] = np.average(traits_by_axis, axis=0, weights=trait_weights).tolist()
    return row


def label_sample(
    sample: Sample,
    scans: Sequence[PackedPoreSpace],
    threads: int,
    sides: Sides,
    **solver_arguments: Any,
) -> SampleRow:
    """Measure a sample, and simulate its flow unless its permeability is known.

    Args:
        sample: The sample to load.
        scans: The scans that sub-volume samples refer to.
        threads: The number of threads.
        sides: The lateral boundary condition of the estimate and the simulation.
        **solver_arguments: Further arguments of ``permeability``.

    Returns:
        The sample's metadata and the result of ``measure_sample``, with ``k_voxel2``,
        ``image_digest`` and a ``status`` from ``SAMPLE_STATUSES``. ``k_voxel2`` is NaN if the
        simulation did not converge.
    """
    # Prediction only measures samples, so it need not load the solver.
    from lithoflow.porous.processing.lbm.solver import permeability

    image = sample.load_image(scans)
    if image.dtype != bool:
        # Mid-plane maps have no pore space to measure.
        return sample.get_metadata() | {
            "shape": _DEEPORE_VOLUME_SHAPE,
            "status": "flowing",
            "image_digest": compute_image_digest(image, ()),
        }

    row = sample.get_metadata() | measure_sample(image, sample.axis, sides, threads)
    status = "flowing" if row["estimate_voxel2"] else "sealed"
    if "k_voxel2" not in row:
        try:
            result = permeability(
                image, row["axis"], sides=sides, threads=threads, **solver_arguments
            )
            row["k_voxel2"] = result.k_voxel2
        except NotConvergedError:
            status = "unconverged"
            row["k_voxel2"] = math.nan

    row["status"] = status
    row["image_digest"] = compute_image_digest(np.packbits(image, axis=2), image.shape)
    return row


def compute_image_digest(data: NDArray[Any], shape: tuple[int, ...]) -> str:
    """Return a SHA-256 of an image's ``data`` and ``shape``, independent of its file format."""
    data_digest = hashlib.sha256(np.ascontiguousarray(data).data).hexdigest()
    return hashlib.sha256(f"{shape}{data_digest}".encode()).hexdigest()
