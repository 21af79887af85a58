"""The ground model of a site: one base surface for each stratum, with no two crossing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError
from lithoflow.ml.selection.splits import assign_folds_by_group
from lithoflow.strata.data.cleaning import clean
from lithoflow.strata.data.columns import PLAN_COLUMNS
from lithoflow.strata.data.crs import find_crs
from lithoflow.strata.data.site import Site, compute_thicknesses
from lithoflow.strata.processing.ground_model.base_surface import (
    BOUND_TOLERANCE_M,
    MIN_HOLES,
    BaseSurface,
)
from lithoflow.strata.processing.ground_model.contacts import Contacts
from lithoflow.strata.processing.ground_model.kriging import Kriging
from lithoflow.strata.processing.layers import extract_logged_layers, order_strata

_PINCH_OUT_PRESENCE = (0.35, 0.65)  # a stratum grows from zero to full thickness in this range
_MIN_LISTED_PRESENCE = 0.1  # for a stratum of zero thickness in a predicted column
_MAX_DISTANCE_TO_MEDIAN_RATIO = 200  # a hole beyond this probably has wrong coordinates


class GroundColumns(NamedTuple):
    """The predicted strata at several points. 2-D arrays have shape (point_count, stratum_count).

    Attributes:
        ground_levels_m: The ground level at each point.
        bases_m: The depth of each base. For the lowest stratum, it is the depth that nearby holes
            reached.
        margins_m: The half-width of each base's 90% interval, or NaN if too few holes observe it.
        presence: The distance-weighted fraction of nearby holes that contain the stratum.
    """

    ground_levels_m: Float64Array
    bases_m: Float64Array
    margins_m: Float64Array
    presence: Float64Array

    @property
    def tops_m(self) -> Float64Array:
        """The depth of the top of each stratum."""
        return np.column_stack([np.zeros(len(self.bases_m)), self.bases_m[:, :-1]])


@dataclass(frozen=True)
class Framework:
    """A stratigraphic framework, interpolated between the holes that have coordinates and layers.

    Build one with ``Framework.from_site``.

    Attributes:
        strata: The strata from top to bottom.
        holes: The holes used. ``level_m`` is the ground level, interpolated where it is missing.
        layers: Their layers, sorted by depth.
        out_of_order_fraction: The fraction of the logged length that contradicts ``strata``.
        ground: Interpolates the ground level.
        surfaces: The base of each stratum.
        presence: Interpolates whether each stratum is present.
    """

    strata: list[str]
    holes: pd.DataFrame
    layers: pd.DataFrame
    out_of_order_fraction: float
    ground: Kriging
    surfaces: list[BaseSurface]
    presence: list[Kriging]

    @classmethod
    def from_site(
        cls, site: Site, layers: pd.DataFrame | None = None, order: Sequence[str] = ()
    ) -> Self:
        """Fit a framework.

        Args:
            site: Supplies the hole coordinates and ground levels.
            layers: The layers to interpolate. The default is the site's logged layers.
            order: The strata from top to bottom. The default is the order of most holes.

        Returns:
            The fitted framework.

        Raises:
            InputError: If there are fewer than 3 holes or 2 strata, the coordinates are in
                degrees, or one hole is far from all others.
        """
        if layers is None:
            layers = extract_logged_layers(clean(site))
        holes = site.holes.loc[layers["hole_id"].unique()].dropna(subset=list(PLAN_COLUMNS))
        location_count = len(holes.drop_duplicates(list(PLAN_COLUMNS)))
        if location_count < MIN_HOLES:
            raise InputError(
                f"A ground model requires {MIN_HOLES} holes with layers and distinct coordinates; "
                f"got {location_count}. Add a hole table with easting and northing."
            )
        _check_coordinates(holes[list(PLAN_COLUMNS)], site.crs)

        layers = layers[layers["hole_id"].isin(holes.index)]
        strata = order_strata(layers, order)
        if len(strata) < 2:
            raise InputError(f"A ground model requires at least 2 strata; got {len(strata)}.")
        return cls._fit(holes, layers.sort_values("top_m", kind="stable"), strata)

    @property
    def coordinates(self) -> Float64Array:
        """The easting and northing of each hole, with shape (hole_count, 2)."""
        return _get_coordinates(self.holes)

    def predict(self, points: Float64Array) -> GroundColumns:
        """Predict the strata at many points.

        Args:
            points: Eastings and northings, with shape (point_count, 2).

        Returns:
            The ground level, and the depth, interval and presence of every stratum.
        """
        points = np.ascontiguousarray(points, float)
        ground_levels = self.ground.predict(points)[0]
        bases, margins, presence = np.empty((3, len(self.strata), len(points)))

        tops = np.zeros(len(points))
        for index, surface in enumerate(self.surfaces):
            depths, margins[index] = surface.predict(points, ground_levels)
            presence[index] = self.presence[index].predict_inverse_distance(points)
            thickness_factors = np.interp(presence[index], _PINCH_OUT_PRESENCE, (0, 1))
            bases[index] = tops + (depths - tops).clip(0) * thickness_factors
            tops = bases[index]
        return GroundColumns(ground_levels, bases.T, margins.T, presence.T)

    def predict_column(self, easting: float, northing: float) -> pd.DataFrame:
        """Predict the strata at one point.

        Args:
            easting: In the unit of the site's CRS.
            northing: In the unit of the site's CRS.

        Returns:
            A row for each stratum that is or may be present, with depths and elevations in metres,
            the 90% interval of its base, and its presence. The lowest stratum has no base.

        Raises:
            InputError: If the point is far from the holes.
        """
        points = np.array([[easting, northing]])
        self.check_points(points)
        prediction = self.predict(points)

        has_ground_levels = self.holes["ground_level_m"].notna().any()
        ground_level = prediction.ground_levels_m[0] if has_ground_levels else np.nan
        tops = prediction.tops_m[0]
        bases = np.r_[prediction.bases_m[0, :-1], np.nan]
        margins = prediction.margins_m[0]
        table = pd.DataFrame(
            {
                "label": self.strata,
                "top_m": tops,
                "base_m": bases,
                "base_low_m": (bases - margins).clip(0),
                "base_high_m": bases + margins,
                "top_elevation_m": ground_level - tops,
                "base_elevation_m": ground_level - bases,
                "presence": prediction.presence[0],
            }
        ).round(2)

        has_thickness = table["top_m"] != table["base_m"]
        may_be_present = table["presence"] >= _MIN_LISTED_PRESENCE
        return table[has_thickness | may_be_present].reset_index(drop=True)

    def check_points(self, points: Float64Array) -> None:
        """Check that no point is further from the nearest hole than the site's diagonal.

        Args:
            points: Eastings and northings, with shape (point_count, 2).

        Raises:
            InputError: If a point is too far away, or is not finite.
        """
        coordinates = self.coordinates
        site_diagonal = np.hypot(*np.ptp(coordinates, axis=0))
        distances = KDTree(coordinates).query(np.nan_to_num(points))[0]
        distances = np.where(np.isfinite(points).all(axis=1), distances, np.inf)

        distant_points = points[distances > site_diagonal]
        if len(distant_points):
            easting, northing = distant_points[0]
            west, south = coordinates.min(axis=0)
            east, north = coordinates.max(axis=0)
            raise InputError(
                f"The point {easting:.10g},{northing:.10g} is far from the holes, which span "
                f"eastings {west:.0f} to {east:.0f} and northings {south:.0f} to {north:.0f}."
            )

    def cross_validate(self, folds: int = 5) -> dict[str, float]:
        """Predict the holes of each fold from a framework fitted to the other folds.

        Args:
            folds: The number of folds.

        Returns:
            ``accuracy`` and ``majority_accuracy`` as fractions of the logged length, the median
            ``boundary_error_m``, and the ``interval_coverage`` of the 90% intervals.
        """
        groups = np.random.default_rng(0).permutation(len(self.holes))
        hole_folds = assign_folds_by_group(groups, folds)

        correct_length_m = 0.0
        fold_errors = []
        fold_margins = []
        for fold in np.unique(hole_folds):
            test_holes = self.holes[hole_folds == fold]
            is_test_layer = self.layers["hole_id"].isin(test_holes.index)
            test_layers = self.layers[is_test_layer]
            framework = self._fit(
                self.holes[hole_folds != fold], self.layers[~is_test_layer], self.strata
            )
            prediction = framework.predict(_get_coordinates(test_holes))
            correct_length_m += self._measure_correct_length(prediction, test_holes, test_layers)

            contacts = Contacts.from_layers(test_layers, list(test_holes.index), self.strata)
            is_scored = contacts.is_observed & (contacts.presence == 1)
            fold_errors.append(np.abs(prediction.bases_m - contacts.min_depths_m)[is_scored])
            fold_margins.append(prediction.margins_m[is_scored])

        stratum_lengths = compute_thicknesses(self.layers).groupby(self.layers["label"]).sum()
        bases = pd.DataFrame({"error": np.hstack(fold_errors), "margin": np.hstack(fold_margins)})
        with_interval = bases.dropna()
        is_covered = with_interval["error"] <= with_interval["margin"] + BOUND_TOLERANCE_M
        return {
            "accuracy": float(correct_length_m / stratum_lengths.sum()),
            "majority_accuracy": float(stratum_lengths.max() / stratum_lengths.sum()),
            "boundary_error_m": float(bases["error"].median()),
            "interval_coverage": float(is_covered.mean()),
        }

    @classmethod
    def _fit(cls, holes: pd.DataFrame, layers: pd.DataFrame, strata: list[str]) -> Self:
        """Fit the surfaces to validated holes, and to layers that are sorted by depth."""
        coordinates = _get_coordinates(holes)
        ground_levels = holes["ground_level_m"].to_numpy()
        has_ground_level = np.isfinite(ground_levels)
        if has_ground_level.any():
            ground = Kriging(coordinates[has_ground_level], ground_levels[has_ground_level])
        else:
            ground = Kriging(coordinates, np.zeros(len(coordinates)))
        ground_levels = np.where(has_ground_level, ground_levels, ground.predict(coordinates)[0])

        contacts = Contacts.from_layers(layers, list(holes.index), strata)
        surfaces = []
        presence = []
        for index in range(len(strata)):
            bounds = contacts.min_depths_m[:, index], contacts.max_depths_m[:, index]
            surfaces.append(BaseSurface.fit(coordinates, ground_levels, *bounds))

            # A stratum on which no hole gives evidence is absent everywhere.
            evidence = contacts.presence[:, index]
            is_used = np.isfinite(evidence) | np.isnan(evidence).all()
            presence.append(Kriging(coordinates[is_used], np.nan_to_num(evidence[is_used])))

        return cls(
            strata=strata,
            holes=holes.assign(level_m=ground_levels),
            layers=layers,
            out_of_order_fraction=contacts.out_of_order_fraction,
            ground=ground,
            surfaces=surfaces,
            presence=presence,
        )

    def _measure_correct_length(
        self, prediction: GroundColumns, holes: pd.DataFrame, layers: pd.DataFrame
    ) -> float:
        """Return the length of ``layers``, in metres, that lies within the predicted stratum."""
        hole_indices = holes.index.get_indexer(layers["hole_id"])
        stratum_indices = pd.Index(self.strata).get_indexer(layers["label"])
        is_lowest = stratum_indices == len(self.strata) - 1
        tops = prediction.tops_m[hole_indices, stratum_indices]
        bases = np.where(is_lowest, np.inf, prediction.bases_m[hole_indices, stratum_indices])
        overlaps = np.minimum(bases, layers["base_m"]) - np.maximum(tops, layers["top_m"])
        return overlaps.clip(0).sum()


def _get_coordinates(holes: pd.DataFrame) -> Float64Array:
    return holes[list(PLAN_COLUMNS)].to_numpy()


def _check_coordinates(coordinates: pd.DataFrame, crs_name: str | None) -> None:
    """Raise an InputError if the coordinates are in degrees, or one hole is an extreme outlier."""
    distances = np.hypot(*(coordinates - coordinates.median()).to_numpy().T)
    if crs := find_crs(crs_name):
        is_geographic = crs.is_geographic
    else:
        is_geographic = distances.max() < 1 and coordinates.abs().max(axis=None) <= 180
    if is_geographic:
        raise InputError("The coordinates are in degrees. Convert them to a projected CRS.")

    if distances.max() > _MAX_DISTANCE_TO_MEDIAN_RATIO * np.median(distances[distances > 0]):
        outlier = coordinates.iloc[distances.argmax()]
        raise InputError(
            f"Hole {outlier.name}, at {outlier['easting']:.10g},{outlier['northing']:.10g}, is far "
            "from all other holes. Correct its coordinates, or leave them empty."
        )
