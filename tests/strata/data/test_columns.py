import pytest

from lithoflow.io.tables.reader import normalise_header
from lithoflow.strata.data.columns import SCHEMA


@pytest.mark.parametrize(
    ("header", "name", "factor"),
    [
        ("深度", "depth_m", 1),
        ("深度(m)", "depth_m", 1),
        ("深度(cm)", "depth_m", 0.01),
        ("深度h(mm)", "depth_m", 0.001),
        ("层顶深度(ft)", "top_m", 0.3048),
        ("锥尖阻力(kPa)", "qc_mpa", 0.001),
        ("锥尖阻力MPa", "qc_mpa", None),
        ("锥尖阻力qc(MPa)", "qc_mpa", 1),
    ],
)
def test_unit_after_chinese_name_is_applied(header, name, factor):
    match = SCHEMA.parse_header(normalise_header(header))
    assert (match.name, match.factor) == (name, factor)
