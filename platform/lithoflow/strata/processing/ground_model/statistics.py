"""Summary statistics of the thickness, cone readings and test results of each stratum."""

from collections.abc import Sequence

import pandas as pd

from lithoflow.strata.data.columns import CONE_COLUMNS, TEST_COLUMNS
from lithoflow.strata.data.site import Site, compute_thicknesses, lookup_layer_values

_QUANTILES = {"p05": 0.05, "median": 0.5, "p95": 0.95}


def compute_stratum_statistics(
    site: Site, layers: pd.DataFrame, strata: Sequence[str]
) -> pd.DataFrame:
    """Return one row for each stratum and quantity, in the order of ``strata``.

    The last layer of a hole has no observed base, so it contributes no thickness.
    """
    hole_depths = layers.groupby("hole_id")["base_m"].transform("max")
    complete_layers = layers[layers["base_m"] < hole_depths]
    thicknesses = compute_thicknesses(complete_layers).rename("thickness_m")
    thicknesses = thicknesses.groupby([complete_layers["hole_id"], complete_layers["label"]]).sum()
    tables = [
        thicknesses.reset_index(),
        site.readings.assign(label=lookup_layer_values(site.readings, layers)),
        site.samples.assign(label=lookup_layer_values(site.samples, layers)),
    ]

    summaries = []
    for rows in tables:
        keys = pd.DataFrame(
            {
                "stratum_index": pd.Index(strata).get_indexer(rows["label"]),
                "hole_index": pd.factorize(rows["hole_id"])[0],
            }
        )
        quantities = rows.filter(
            ["thickness_m", *CONE_COLUMNS, *TEST_COLUMNS, *site.extra_features]
        )
        for quantity in quantities:
            observations = keys.assign(value=rows[quantity].to_numpy())
            summaries.append(_summarise_quantity(quantity, observations))

    statistics = pd.concat(summaries).sort_index(kind="stable").round(4)
    return statistics.rename(index=dict(enumerate(strata))).rename_axis("label").reset_index()


def _summarise_quantity(quantity: str, observations: pd.DataFrame) -> pd.DataFrame:
    """Summarise the ``value`` column by ``stratum_index``, which is -1 outside all layers."""
    groups = observations[observations["stratum_index"] >= 0].dropna().groupby("stratum_index")
    values = groups["value"]
    return pd.DataFrame(
        {
            "quantity": quantity,
            "holes": groups["hole_index"].nunique(),
            "count": values.size(),
            "mean": values.mean(),
            "sd": values.std(),
            **{name: values.quantile(level) for name, level in _QUANTILES.items()},
        }
    )
