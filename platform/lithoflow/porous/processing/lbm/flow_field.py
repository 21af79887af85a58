"""The velocity and pressure fields of a converged simulation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lithoflow.array_types import BoolArray, Float32Array, Float64Array
from lithoflow.porous.processing.lbm.cells import LANES
from lithoflow.porous.processing.lbm.lattice import DIRECTIONS, Populations, Q


@dataclass(frozen=True)
class FlowField:
    """The flow at unit viscosity and unit mean pressure gradient, with lengths in voxels.

    Attributes:
        axis: The flow axis of the input image.
        flowing: The mask of the voxels that carry flow, with the flow axis first.
        moments: A row for each flowing voxel, in C order, with shape (cell_count, 4). Column 0 is
            the deviation of the pressure from the mean gradient. Columns 1 to 3 are the velocity
            along the axes of ``flowing``.
    """

    axis: int
    flowing: BoolArray
    moments: Float32Array

    @classmethod
    def from_populations(
        cls, populations: Populations, viscosity: float, axis: int, flowing: BoolArray
    ) -> FlowField:
        """Compute the moments of the populations of the cells of ``flowing``."""
        # The slots hold reversed post-collision populations, which include the whole force.
        projection = np.column_stack([np.full(Q, 1 / (3 * viscosity)), -DIRECTIONS])
        grouped_populations = populations.reshape(-1, Q, LANES)
        grouped_moments = np.matmul(projection.T, grouped_populations, dtype=np.float32)
        moments: Float32Array = grouped_moments.transpose(1, 0, 2).reshape(4, -1).T
        moments[:, 1] -= viscosity / 2
        return cls(axis, flowing, moments[: np.count_nonzero(flowing)])

    def velocity(self) -> Float32Array:
        """Return the velocity field.

        Returns:
            An array of shape (*image_shape, 3), in voxel^2. The voxels and the vector components
            follow the axes of the input image. The velocity is 0 in voxels without flow.
        """
        image = np.zeros((*self.flowing.shape, 3), np.float32)
        image[self.flowing] = self.moments[:, 1 + self._component_order]
        return np.moveaxis(image, 0, self.axis)

    def pressure(self) -> Float32Array:
        """Return the pressure field.

        Returns:
            An array with the shape of the input image, in voxels. The pressure is 0 at an open
            outlet, and NaN in voxels without flow.
        """
        image = np.full(self.flowing.shape, np.nan, np.float32)
        image[self.flowing] = self.moments[:, 0]
        distance_to_outlet = np.arange(len(image) - 0.5, 0, -1, dtype=np.float32)
        image += distance_to_outlet[:, None, None]
        return np.moveaxis(image, 0, self.axis)

    def compute_superficial_velocity(self) -> Float64Array:
        """Return the mean velocity over all voxels, along the three axes of the input image."""
        total_velocity = self.moments[:, 1:].sum(axis=0, dtype=float)
        return total_velocity[self._component_order] / self.flowing.size

    def compute_speed(self) -> Float32Array:
        """Return the speed in each flowing voxel, with shape (cell_count,)."""
        velocities = self.moments[:, 1:]
        return np.sqrt(np.einsum("ij,ij->i", velocities, velocities))

    def compute_tortuosity(self) -> float:
        """Return the hydraulic tortuosity: the mean speed over the mean velocity along the flow."""
        return float(self.compute_speed().sum(dtype=float) / self.moments[:, 1].sum(dtype=float))

    @property
    def _component_order(self) -> NDArray[np.intp]:
        """For each axis of the input image, the corresponding axis of ``flowing``."""
        return np.insert([1, 2], self.axis, 0)
