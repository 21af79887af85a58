"""Samples a framework on a regular grid, and writes its surfaces as GeoTIFF."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import tifffile
from scipy.spatial import KDTree

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.errors import InputError
from lithoflow.io.tables.reader import normalise_header
from lithoflow.strata.data.crs import find_crs
from lithoflow.strata.processing.ground_model.surfaces import Framework, GroundColumns

MAX_RASTER_VALUES = 50_000_000
"""The limit on the cell count times the stratum count."""

_DEFAULT_CELLS_PER_SIDE = 250  # along the longer side of the site
_MAX_NAME_LENGTH = 50
_NO_DATA = -9999

_MODEL_PIXEL_SCALE_TAG = 33550
_MODEL_TIEPOINT_TAG = 33922
_GEO_KEY_DIRECTORY_TAG = 34735
_GDAL_NO_DATA_TAG = 42113
_PROJECTED_MODEL_KEY = (1024, 0, 1, 1)
_PIXEL_IS_AREA_KEY = (1025, 0, 1, 1)
_PROJECTED_CRS_KEY_ID = 3072


class Raster(NamedTuple):
    """A grid of square cells, with rows from north to south.

    Attributes:
        west: The easting of the left edge.
        north: The northing of the top edge.
        cell_size: The side of a cell, in the unit of the CRS.
        mask: The cells that are near enough to a hole, with shape (row_count, column_count).
        columns: The prediction for each cell of the mask.
    """

    west: float
    north: float
    cell_size: float
    mask: BoolArray
    columns: GroundColumns

    @classmethod
    def from_framework(cls, framework: Framework, cell_size: float | None = None) -> Self:
        """Sample ``framework`` over the extent of its holes, padded by 4% on each side.

        Raises:
            InputError: If the grid would exceed ``MAX_RASTER_VALUES``.
        """
        coordinates = framework.coordinates
        site_length = np.ptp(coordinates, axis=0).max()
        cell_size = cell_size or float(f"{site_length / _DEFAULT_CELLS_PER_SIDE:.1g}")
        padding = site_length / 25
        first_cells = np.floor((coordinates.min(axis=0) - padding) / cell_size)
        cell_counts = np.ceil((coordinates.max(axis=0) + padding) / cell_size) - first_cells
        if cell_counts.prod() * len(framework.strata) > MAX_RASTER_VALUES:
            raise InputError(
                f"A cell size of {cell_size:g} gives {cell_counts.prod():,.0f} cells for each of "
                f"{len(framework.strata)} strata; expected at most {MAX_RASTER_VALUES:,} values "
                "in total. Increase --cell."
            )

        eastings = (first_cells[0] + np.arange(cell_counts[0]) + 0.5) * cell_size
        northings = (first_cells[1] + np.arange(cell_counts[1]) + 0.5) * cell_size
        centres = np.stack(np.meshgrid(eastings, northings[::-1]), axis=-1)

        tree = KDTree(coordinates)
        hole_spacings = tree.query(coordinates, 2)[0][:, 1]
        max_distance = max(site_length / 8, 2 * np.quantile(hole_spacings, 0.9))
        mask = tree.query(centres)[0] <= max_distance + cell_size
        return cls(
            west=first_cells[0] * cell_size,
            north=northings[-1] + cell_size / 2,
            cell_size=cell_size,
            mask=mask,
            columns=framework.predict(centres[mask]),
        )

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The west, east, south and north edges."""
        height, width = self.cell_size * np.array(self.mask.shape)
        return self.west, self.west + width, self.north - height, self.north

    def to_grid(self, values: Float64Array) -> Float64Array:
        """Scatter one value for each masked cell into the full grid, with NaN elsewhere."""
        grid = np.full(self.mask.shape, np.nan)
        grid[self.mask] = values
        return grid

    def write_geotiffs(self, directory: Path, strata: list[str], crs_name: str | None) -> None:
        """Write elevations and thicknesses in metres. The lowest stratum has only a top."""
        ground_levels, bases, margins, _ = self.columns
        tops = self.columns.tops_m
        values_by_name = {"ground": ground_levels}
        for index, stratum in enumerate(strata):
            stem = f"{index + 1:02}_{normalise_header(stratum)[:_MAX_NAME_LENGTH]}"
            values_by_name[f"{stem}_top"] = ground_levels - tops[:, index]
            if index < len(strata) - 1:
                values_by_name[f"{stem}_base"] = ground_levels - bases[:, index]
                values_by_name[f"{stem}_margin"] = margins[:, index]
                values_by_name[f"{stem}_thickness"] = bases[:, index] - tops[:, index]

        directory.mkdir()
        tags = self._build_geotiff_tags(crs_name)
        for name, values in values_by_name.items():
            pixels = np.nan_to_num(self.to_grid(values), nan=_NO_DATA).astype(np.float32)
            tifffile.imwrite(directory / f"{name}.tif", pixels, extratags=tags, metadata=None)

    def _build_geotiff_tags(self, crs_name: str | None) -> list[Any]:
        """Return the georeferencing tags, in the format of tifffile's ``extratags``."""
        crs = find_crs(crs_name)
        epsg_code = (crs.sub_crs_list or [crs])[0].to_epsg() if crs else None
        keys = [_PIXEL_IS_AREA_KEY]
        if epsg_code:
            keys = [_PROJECTED_MODEL_KEY, *keys, (_PROJECTED_CRS_KEY_ID, 0, 1, epsg_code)]
        directory_header = (1, 1, 0, len(keys))
        key_directory = tuple(value for key in (directory_header, *keys) for value in key)

        return [
            (_MODEL_PIXEL_SCALE_TAG, "d", 3, (self.cell_size, self.cell_size, 0), True),
            (_MODEL_TIEPOINT_TAG, "d", 6, (0, 0, 0, self.west, self.north, 0), True),
            (_GEO_KEY_DIRECTORY_TAG, "H", len(key_directory), key_directory, True),
            (_GDAL_NO_DATA_TAG, "s", 0, str(_NO_DATA), True),
        ]
