"""Recognition of column headers and units."""

import pytest

from lithoflow.io.tables.schema import HeaderMatch, Quantity, SuffixPolicy, TableSchema

QUANTITIES = {
    "depth_m": Quantity(["depth", "sample_depth"], {"": 1, "cm": 0.01, "m_bgl": 1}),
    "u2_kpa": Quantity(["u", "u_2"], {"kpa": 1, "mpa": 1000}),
    "u1_kpa": Quantity(["u_1"], {"kpa": 1, "mpa": 1000}),
    "compressibility": Quantity(["a"], {"1_mpa": 1}),
}


@pytest.mark.parametrize("suffix_policy", SuffixPolicy)
@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("sample_depth_cm", HeaderMatch("depth_m", 0.01, "cm")),
        ("depth_m_bgl", HeaderMatch("depth_m", 1, "m_bgl")),
        ("depth", HeaderMatch("depth_m", 1)),
        ("u", HeaderMatch("u2_kpa", None)),
        ("u_1_mpa", HeaderMatch("u1_kpa", 1000, "mpa")),
        ("depths", None),
        ("cm", None),
        ("", None),
    ],
)
def test_parse_header_splits_longest_alias_and_unit(suffix_policy, header, expected):
    schema = TableSchema(QUANTITIES, suffix_policy=suffix_policy)
    assert schema.parse_header(header) == expected


@pytest.mark.parametrize(
    ("suffix_policy", "expected_headers"),
    [
        (SuffixPolicy.QUANTITY_UNIT, []),
        (SuffixPolicy.SCHEMA_UNIT, ["depth_kpa", "depth_kg"]),
        (SuffixPolicy.ANY, ["depth_kpa", "depth_kg", "depth_of_the_tip"]),
    ],
)
def test_suffix_policy_selects_recognised_headers(suffix_policy, expected_headers):
    schema = TableSchema(QUANTITIES, suffix_policy=suffix_policy, extra_units=["kg"])
    headers = ["depth_kpa", "depth_kg", "depth_of_the_tip", "depth_1.5"]

    assert list(filter(schema.parse_header, headers)) == expected_headers
    assert all(schema.parse_header(header).factor is None for header in expected_headers)


def test_quantity_name_is_header_only_on_request():
    assert TableSchema(QUANTITIES).parse_header("u2_kpa") is None
    schema = TableSchema(QUANTITIES, names_are_headers=True)
    assert schema.parse_header("u2_kpa") == HeaderMatch("u2_kpa", 1)


def test_resolve_stem_handles_unlisted_aliases():
    schema = TableSchema(
        QUANTITIES, resolve_stem=lambda stem, names: names.get(stem.removeprefix("total_"))
    )
    assert schema.parse_header("total_depth_cm") == HeaderMatch("depth_m", 0.01, "cm")
    assert schema.parse_header("total_width_cm") is None


def test_is_unit_accepts_extra_units_and_rejects_empty_text():
    schema = TableSchema(QUANTITIES, extra_units=["kg"])
    assert list(filter(schema.is_unit, ["cm", "kg", "", "depth"])) == ["cm", "kg"]


def test_list_headers_keeps_table_order():
    schema = TableSchema(QUANTITIES)
    assert schema.list_headers("u2_kpa") == ["u_kpa", "u_mpa", "u_2_kpa", "u_2_mpa"]
    assert schema.list_headers("depth_m")[0] == "depth"


def test_find_unit_factor_ignores_stem():
    schema = TableSchema(QUANTITIES)
    assert schema.find_unit_factor("depth_m", "top_chalk_cm") == 0.01
    assert schema.find_unit_factor("depth_m", "top_chalk") is None
    assert schema.find_unit_factor("depth_m", "cm") is None
