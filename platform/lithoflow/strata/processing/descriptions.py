"""Ordinal encoding of the logged colour and soil name. Only the published classifiers use it."""

import re

import numpy as np
import pandas as pd

from lithoflow.array_types import Float64Array

# Each entry is the regular expression of one ordinal code.
_VOCABULARIES = {
    "colour": (  # from dark to light
        "black|黑",
        "grey|gray|灰",
        "blue|蓝|青",
        "green|绿",
        "brown|褐|棕",
        "red|红",
        "pink",
        "orange",
        "yellow|黄",
        "white|白",
    ),
    "soil_name": (  # from fine-grained to rock
        "peat|泥炭",
        "mud|淤泥",
        "clay|黏土|粘土",
        "silt|粉土",
        "sand|砂",
        "gravel|砾",
        "cobble|boulder|卵石|碎石",
        "stone|ite|basalt|岩",
    ),
}
DESCRIPTION_COLUMNS = tuple(_VOCABULARIES)


def encode_descriptions(rows: pd.DataFrame) -> dict[str, Float64Array]:
    """Encode ``colour`` and ``soil_name`` by the last term that matches, or NaN if none does.

    >>> encode_descriptions(pd.DataFrame({"colour": ["greyish brown"], "soil_name": ["粉质黏土"]}))
    {'colour': array([4.]), 'soil_name': array([2.])}
    """
    codes = {}
    for column, vocabulary in _VOCABULARIES.items():
        pattern = re.compile("|".join(f"({term})" for term in vocabulary), re.IGNORECASE)
        texts = rows[column].fillna("") if column in rows else pd.Series("", rows.index)
        code_by_text = {text: _find_last_term(pattern, text) for text in texts.unique()}
        codes[column] = texts.map(code_by_text).to_numpy(float)
    return codes


def _find_last_term(pattern: re.Pattern[str], text: str) -> float:
    """Return the zero-based index of the group that matches last in ``text``, or NaN."""
    matches = list(pattern.finditer(text))
    if not matches:
        return np.nan
    return (matches[-1].lastindex or 1) - 1
