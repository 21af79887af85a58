"""A reader for tables of images and their measured permeabilities."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.paths import StoredRepr
from lithoflow.io.tables.reader import Table, normalise_header, read_table
from lithoflow.io.tables.schema import HeaderMatch, Quantity, TableSchema
from lithoflow.io.volumes import parse_region
from lithoflow.porous.data.scans import PermeabilityRequest
from lithoflow.porous.data.units import UM2_PER_DARCY
from lithoflow.porous.processing.plug import check_no_unmasked_plug
from lithoflow.units import parse_length_um

# The factors convert to um^2 and to um. A permeability in voxel^2 is used without conversion.
_SCHEMA = TableSchema(
    {
        "image": Quantity(("image", "file", "path", "scan"), {"": 1}),
        "permeability": Quantity(
            ("k", "permeability"),
            {
                "md": UM2_PER_DARCY / 1000,
                "d": UM2_PER_DARCY,
                "darcy": UM2_PER_DARCY,
                "um2": 1.0,
                "m2": 1e12,
                "voxel2": 1.0,
            },
        ),
        "voxel_size": Quantity(("voxel_size",), {"nm": 1e-3, "um": 1.0, "mm": 1e3}),
    }
)
_IMAGE_HEADERS = _SCHEMA.list_headers("image")
_PERMEABILITY_HEADERS = _SCHEMA.list_headers("permeability")
_VOXEL_SIZE_HEADERS = _SCHEMA.list_headers("voxel_size")


@dataclass(frozen=True)
class MeasuredSample:
    """An image whose permeability along one axis was measured.

    Attributes:
        path: The absolute path of the image.
        request: How to read the image, and the axis of the measurement.
        group: The rock or well, or the image path if the table names none.
        k_voxel2: The measured permeability, converted to voxel^2.
    """

    path: Path
    request: PermeabilityRequest
    group: str
    k_voxel2: float

    @property
    def axis(self) -> int:
        return self.request.axis

    def get_metadata(self) -> dict[str, Any]:
        return {
            "image": str(self.path),
            "group": self.group,
            "axis": self.axis,
            "k_voxel2": self.k_voxel2,
        }

    def load_image(self, scans: object = None) -> BoolArray:
        """Read the pore space, and check that it shows no unmasked plug."""
        pore = self.request.read_pore_space(self.path)
        with prefix_errors(self.path):
            check_no_unmasked_plug(pore)
        return pore

    def to_stored_repr(self) -> StoredRepr:
        request = StoredRepr(
            "Request",
            pore=self.request.pore,
            voxel_size=self.request.voxel_size,
            shape=self.request.shape,
            dtype=self.request.dtype,
            dataset=self.request.dataset,
            region=self.request.region,
            axis=self.request.axis,
        )
        return StoredRepr(
            "Measured", path=self.path, request=request, group=self.group, k_voxel2=self.k_voxel2
        )


def read_measurements(
    path: Path, defaults: Mapping[str, Any], group_column: str | None
) -> list[MeasuredSample]:
    """Read a table with a row for each measurement.

    Args:
        path: The table. Image paths in it are relative to its directory.
        defaults: Settings of ``PermeabilityRequest``. A non-empty cell in a column of the same
            name overrides one for its row.
        group_column: The header of the group column. By default, ``group`` if the table has it;
            otherwise each image file is a group.

    Returns:
        A sample for each row.

    Raises:
        InputError: If a column is missing or ambiguous, or a row is invalid.
    """
    table = read_table(path, [*_IMAGE_HEADERS, *_PERMEABILITY_HEADERS])
    with prefix_errors(path):
        image_names = table.get_text(table.find_column(_IMAGE_HEADERS))
        k_column = table.find_column(_PERMEABILITY_HEADERS)
        group_names = None
        if group_column or "group" in table.keys:
            group_header = normalise_header(group_column or "group")
            group_names = table.get_text(table.find_column([group_header]))
        _check_misnamed_columns(table, k_column, group_column)
        row_settings = _read_row_settings(table)
        k_values = table.parse_numbers(k_column, _VOXEL_SIZE_HEADERS).tolist()

        samples = []
        for index, k_value in enumerate(k_values):
            with prefix_errors(f"row {table.row_numbers[index]}"):
                request = PermeabilityRequest.parse({**defaults, **row_settings[index]})
                image_path = _resolve_image_path(image_names[index], path.parent)
                group = group_names[index].casefold() if group_names else str(image_path)
                if not group:
                    raise InputError("the group is empty; expected the name of a rock or a well.")
                k_voxel2 = _convert_to_voxel2(k_value, k_column, request.voxel_size)
            samples.append(MeasuredSample(image_path, request, group, k_voxel2))
    return samples


def list_table_images(path: Path) -> list[str]:
    """List the distinct image paths in a measurement table, or none for any other file."""
    try:
        table = read_table(path, [*_IMAGE_HEADERS, *_PERMEABILITY_HEADERS])
        table.find_column(_PERMEABILITY_HEADERS)
        names = table.get_text(table.find_column(_IMAGE_HEADERS))
    except InputError:
        return []
    return [PureWindowsPath(name).as_posix() for name in dict.fromkeys(names) if name]


def check_group_overlap(samples: Sequence[MeasuredSample]) -> None:
    """Raise an InputError if samples of different groups contain the same voxels of a file."""
    samples_by_volume = defaultdict(list)
    for sample in samples:
        samples_by_volume[sample.path, sample.request.dataset].append(sample)

    for volume_samples in samples_by_volume.values():
        if len({sample.group for sample in volume_samples}) > 1:
            _check_volume_overlap(volume_samples)


def _check_volume_overlap(samples: Sequence[MeasuredSample]) -> None:
    """Compare the regions of samples that all refer to one volume."""
    path = samples[0].path
    volume_shape = samples[0].request.model_copy(update={"region": None}).read_shape(path)
    groups = np.array([sample.group for sample in samples])

    starts = np.empty((len(samples), 3), np.int64)
    stops = np.empty_like(starts)
    for index, sample in enumerate(samples):
        region = parse_region(sample.request.region, volume_shape)
        starts[index] = [interval.start for interval in region]
        stops[index] = [interval.stop for interval in region]

    for start, stop, group in zip(starts, stops, groups, strict=True):
        is_overlapping = ((starts < stop) & (stops > start)).all(axis=1)
        other_groups = set(groups[is_overlapping]) - {group}
        if other_groups:
            raise InputError(
                f"The groups {group} and {min(other_groups)} share voxels of {path}, so training "
                "data could leak into the test split. Assign those rows to one group."
            )


def _check_misnamed_columns(table: Table, k_column: str, group_column: str | None) -> None:
    """Reject a column that resembles a setting, so that a default does not silently replace it."""
    headers_by_keyword = {
        "voxel": [*_VOXEL_SIZE_HEADERS, "voxel_size"],
        "axis": ["axis"],
        "group": [group_column or "group"],
    }
    for keyword, expected_headers in headers_by_keyword.items():
        if any(normalise_header(header) in table.keys for header in expected_headers):
            continue
        similar_columns = [key for key in table.keys if keyword in key and key != k_column]
        if similar_columns:
            raise InputError(
                f"the column {similar_columns[0]} is not recognised; expected "
                f"{' or '.join(expected_headers)}. Rename it, without {keyword!r} in its name if "
                "it has another meaning."
            )


def _read_row_settings(table: Table) -> list[dict[str, str]]:
    """Return, for each row, the settings of ``PermeabilityRequest`` whose cells are not empty."""
    cells_by_key = {
        key: table.get_text(key) for key in PermeabilityRequest.model_fields if key in table.keys
    }
    if any(header in table.keys for header in _VOXEL_SIZE_HEADERS):
        # A plain voxel_size column is listed so that having both is an error.
        column = table.find_column(["voxel_size", *_VOXEL_SIZE_HEADERS])
        sizes = table.parse_numbers(column, _PERMEABILITY_HEADERS)
        unit = _parse_listed_header(column).unit
        cells_by_key["voxel_size"] = ["" if np.isnan(size) else f"{size}{unit}" for size in sizes]

    row_settings = []
    for index in range(len(table.row_numbers)):
        row_settings.append(
            {key: cells[index] for key, cells in cells_by_key.items() if cells[index]}
        )
    return row_settings


def _parse_listed_header(header: str) -> HeaderMatch:
    """Parse a header that ``_SCHEMA.list_headers`` returned."""
    match = _SCHEMA.parse_header(header)
    assert match is not None
    return match


def _resolve_image_path(name: str, table_directory: Path) -> Path:
    """Resolve a path from a table, which may use Windows separators."""
    path = (table_directory / Path(PureWindowsPath(name).as_posix()).expanduser()).absolute()
    if not name or not path.exists():
        raise InputError(
            f"the image {name!r} does not exist; expected a path relative to the table's directory."
        )
    return path.resolve()


def _convert_to_voxel2(k_value: float, k_column: str, voxel_size: str | None) -> float:
    """Convert a permeability from the unit in the header ``k_column`` to voxel^2."""
    if not k_value > 0:
        value = "empty" if np.isnan(k_value) else k_value
        raise InputError(f"{k_column} is {value}; expected a positive number.")

    _, um2_per_unit, unit = _parse_listed_header(k_column)
    assert um2_per_unit is not None
    if unit == "voxel2":
        return k_value
    if not voxel_size:
        raise InputError(
            f"{k_column} requires the voxel size of the image. Add a column voxel_size_um, or set "
            "voxel_size= for all rows."
        )
    return k_value * um2_per_unit / parse_length_um(voxel_size) ** 2
