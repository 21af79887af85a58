"""Synthetic sites with known strata, for examples, tests and benchmarks."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.signal import lfilter

from lithoflow.array_types import Float64Array
from lithoflow.io.tables.writer import write_table
from lithoflow.settings import Settings
from lithoflow.strata.data.reader import read_site
from lithoflow.strata.data.site import Site, lookup_layer_indices

_CRS = "EPSG:32631"
_SOUTH_WEST_CORNER = (500_000, 5_700_000)
_HOLE_SPACING_M = 120
_READING_SPACING_M = 0.1
_MIN_THICKNESS_M = 0.4  # a thinner stratum pinches out
_WAVE_COUNT = 24
_MISSING_RESULT_PROBABILITY = 0.25
_SOIL_PROPERTIES = {  # cone resistance in MPa, friction ratio in per cent, plasticity index
    "soft clay": (0.5, 2.5, 26),
    "silty sand": (6, 1.1, 3),
    "clay": (1.4, 3.8, 20),
    "silt": (3, 2, 8),
    "sand": (13, 0.7, 0),
    "silty clay": (1.9, 3, 14),
}


class SyntheticSiteConfig(Settings):
    """The size of a synthetic site.

    The names, order and values of the fields are part of a run's ``inputs_digest``.
    """

    strata: int = Field(6, ge=2, le=100)
    """The number of strata."""

    soundings: int = Field(40, ge=0, le=40_000)
    """The number of cone soundings."""

    boreholes: int = Field(24, ge=0, le=40_000)
    """The number of boreholes with samples."""

    depth_m: float = Field(24, ge=5, le=200)
    """The maximum depth. Each hole reaches 55% to 100% of it."""

    logged: float = Field(0.6, ge=0, le=1)
    """The fraction of the holes whose layers are provided."""

    seed: int = Field(0, ge=0)
    """The random seed."""


class SyntheticSite(NamedTuple):
    """A synthetic site and its ground truth.

    Attributes:
        tables: The tables that a user would have: ``holes``, ``soundings``, ``samples`` and the
            ``layers`` of the logged holes.
        truth: The layers of every hole.
    """

    tables: dict[str, pd.DataFrame]
    truth: pd.DataFrame

    @property
    def non_empty_tables(self) -> list[pd.DataFrame]:
        """The tables that have rows."""
        return [table for table in self.tables.values() if len(table)]

    def to_site(self) -> Site:
        """Read the tables as a site."""
        return read_site(*self.non_empty_tables)

    def write(self, directory: Path) -> None:
        """Write each table to ``directory`` as CSV, and the truth to ``truth/layers.csv``."""
        (directory / "truth").mkdir(parents=True)
        for name, table in (self.tables | {"truth/layers": self.truth}).items():
            if len(table):
                write_table(directory / f"{name}.csv", table)


def generated_site(**settings: object) -> SyntheticSite:
    """Generate a site whose strata vary laterally in thickness and properties, and pinch out.

    Args:
        **settings: The keys of ``SyntheticSiteConfig``: ``strata``, ``soundings``, ``boreholes``,
            ``depth_m``, ``logged`` and ``seed``.

    Returns:
        The tables, and the true layers of every hole.

    Raises:
        InputError: If a setting is invalid.
    """
    config = SyntheticSiteConfig.parse(settings)
    rng = np.random.default_rng(config.seed)
    hole_count = config.soundings + config.boreholes
    hole_ids = [f"CPT{index + 1:02}" for index in range(config.soundings)]
    hole_ids += [f"BH{index + 1:02}" for index in range(config.boreholes)]

    coordinates = rng.uniform(0, _HOLE_SPACING_M * hole_count**0.5, (hole_count, 2))
    holes = pd.DataFrame(
        (coordinates + _SOUTH_WEST_CORNER).round(1), columns=["easting", "northing"]
    )
    holes.insert(0, "hole_id", hole_ids)
    ground_levels = 4 + _generate_random_fields(coordinates, 1, rng)[:, 0]
    holes = holes.assign(ground_level_m=ground_levels.round(2), crs=_CRS)

    bases = _generate_base_depths(config, coordinates, rng)
    tops = np.column_stack([np.zeros(hole_count), bases[:, :-1]])
    hole_indices, stratum_indices = np.nonzero(bases > tops)
    soils = (list(_SOIL_PROPERTIES) * config.strata)[: config.strata]
    labels = np.array([f"{number} {soil}" for number, soil in enumerate(soils, 1)])
    truth = pd.DataFrame(
        {
            "hole_id": np.array(hole_ids)[hole_indices],
            "top_m": tops[hole_indices, stratum_indices],
            "base_m": bases[hole_indices, stratum_indices],
            "label": labels[stratum_indices],
        }
    )

    stratum_properties = np.array([_SOIL_PROPERTIES[soil] for soil in soils])
    stratum_properties *= rng.lognormal(0, 0.15, stratum_properties.shape)
    lateral_fields = _generate_random_fields(coordinates, config.strata, rng)
    lateral_variation = 0.15 * lateral_fields[hole_indices, stratum_indices, None]
    layer_variation = rng.normal(0, 0.1, (len(truth), stratum_properties.shape[1]))
    layer_properties = stratum_properties[stratum_indices] * np.exp(
        lateral_variation + layer_variation
    )

    def sample_holes(selection: slice, spacing_m: float) -> tuple[pd.DataFrame, Float64Array]:
        """Return evenly spaced rows, and their soil properties with shape (3, row_count)."""
        rows = _build_depth_rows(hole_ids[selection], bases[selection, -1], spacing_m)
        return rows, layer_properties[lookup_layer_indices(rows, truth).astype(int)].T

    sample_spacing_m = config.depth_m**0.5 / 4
    soundings = _generate_readings(*sample_holes(slice(config.soundings), _READING_SPACING_M), rng)
    samples = _generate_samples(*sample_holes(slice(config.soundings, None), sample_spacing_m), rng)

    is_logged = np.diff(np.ceil(np.arange(hole_count + 1) * config.logged)) > 0
    logged_layers = truth[truth["hole_id"].isin(holes["hole_id"][is_logged])]
    tables = {"holes": holes, "soundings": soundings, "samples": samples, "layers": logged_layers}
    return SyntheticSite(tables, truth)


def _generate_base_depths(
    config: SyntheticSiteConfig, coordinates: Float64Array, rng: np.random.Generator
) -> Float64Array:
    """Return each base, limited to the depth of its hole, as (hole_count, stratum_count)."""
    mean_thicknesses = rng.uniform(0.6, 1.4, config.strata) * 0.85 * config.depth_m / config.strata
    amplitudes = rng.uniform(0.3, 0.8, config.strata)
    factors = 1 + amplitudes * _generate_random_fields(coordinates, config.strata, rng)
    thicknesses = mean_thicknesses * (factors + rng.normal(0, 0.06, factors.shape))
    thicknesses[:, -1] = config.depth_m

    hole_depths = rng.uniform(0.55, 1, (len(coordinates), 1)) * config.depth_m
    bases = np.where(thicknesses > _MIN_THICKNESS_M, thicknesses, 0).cumsum(axis=1)
    return np.minimum(bases, hole_depths).round(1)


def _generate_random_fields(
    coordinates: Float64Array, field_count: int, rng: np.random.Generator
) -> Float64Array:
    """Return smooth random fields of unit variance, with shape (hole_count, field_count)."""
    wave_vectors = rng.normal(0, 1 / (2.5 * _HOLE_SPACING_M), (field_count, 2, _WAVE_COUNT))
    fields = []
    for field_wave_vectors in wave_vectors:
        phases = rng.uniform(0, 2 * np.pi, _WAVE_COUNT)
        fields.append(np.cos(coordinates @ field_wave_vectors + phases).sum(axis=1))
    return np.transpose(fields) / (_WAVE_COUNT / 2) ** 0.5


def _build_depth_rows(
    hole_ids: list[str], hole_depths_m: Float64Array, spacing_m: float
) -> pd.DataFrame:
    """Return ``hole_id`` and ``depth_m`` at the middle of each interval of ``spacing_m``."""
    row_counts = np.maximum(hole_depths_m / spacing_m, 1).astype(int)
    first_rows = np.repeat(row_counts.cumsum() - row_counts, row_counts)
    depths = (np.arange(row_counts.sum()) - first_rows + 0.5) * spacing_m
    return pd.DataFrame({"hole_id": np.repeat(hole_ids, row_counts), "depth_m": depths.round(2)})


def _generate_readings(
    rows: pd.DataFrame, properties: Float64Array, rng: np.random.Generator
) -> pd.DataFrame:
    """Add cone readings, with a lagged response to boundaries and autocorrelated noise."""
    noise = lfilter([0.13], [1, -0.8], rng.normal(size=(2, len(rows))))
    qc_mpa, friction_ratio_pct = np.exp(lfilter([0.6], [1, -0.4], np.log(properties[:2])) + noise)
    qc_mpa *= _compute_depth_factors(rows)
    return rows.assign(qc_mpa=qc_mpa.round(3), fs_kpa=(10 * qc_mpa * friction_ratio_pct).round(1))


def _generate_samples(
    rows: pd.DataFrame, properties: Float64Array, rng: np.random.Generator
) -> pd.DataFrame:
    """Add noisy laboratory results, some of which are missing."""
    qc_mpa = properties[0] * _compute_depth_factors(rows)
    plasticity = properties[2]
    results = pd.DataFrame(
        {
            "water_content_pct": 20 + plasticity / np.sqrt(qc_mpa),
            "plasticity_index": np.where(plasticity > 5, plasticity, np.nan),
            "cohesion_kpa": 2 + plasticity * np.sqrt(qc_mpa),
            "friction_angle_deg": (35 - 0.8 * plasticity).clip(5),
            "modulus_mpa": 2 + 2.5 * qc_mpa,
        }
    )
    results *= rng.lognormal(0, 0.12, results.shape)
    is_missing = rng.random(results.shape) < _MISSING_RESULT_PROBABILITY
    return rows.join(results.round(1).mask(is_missing))


def _compute_depth_factors(rows: pd.DataFrame) -> Float64Array:
    """Return the increase of cone resistance with depth, which doubles it at 40 m."""
    return 1 + rows["depth_m"].to_numpy() / 40
