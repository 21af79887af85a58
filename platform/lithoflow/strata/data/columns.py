"""The standard column names of a site, with their header aliases and unit factors."""

import re
from collections.abc import Mapping

from lithoflow.errors import InputError
from lithoflow.io.tables.reader import normalise_header
from lithoflow.io.tables.schema import HeaderMatch, Quantity, SuffixPolicy, TableSchema

# Each table maps a normalised unit to the factor that converts it to the standard unit.
_LENGTH_UNITS = {
    **dict.fromkeys(("m", "", "米", "mbgl", "m_bgl", "mbsf", "m_bsf"), 1),
    "cm": 0.01,
    "mm": 0.001,
    "ft": 0.3048,
    "feet": 0.3048,
}
_DATUM_UNITS = ("mod", "m_od", "maod", "m_aod", "mpd", "m_nap")  # metres above a height datum
_ELEVATION_UNITS = _LENGTH_UNITS | dict.fromkeys(_DATUM_UNITS, 1)
_KPA_UNITS = {
    **dict.fromkeys(("kpa", "kn_m2", "千帕"), 1),
    **dict.fromkeys(("mpa", "mn_m2", "n_mm2", "兆帕"), 1000),
    **dict.fromkeys(("kg_cm2", "kgf_cm2"), 98.0665),
    "pa": 0.001,
    "bar": 100,
    "tsf": 95.7605,
    "ksf": 47.8803,
    "psf": 0.0478803,
    "psi": 6.89476,
}
_MPA_UNITS = {unit: factor / 1000 for unit, factor in _KPA_UNITS.items()}
_PER_MPA_UNITS = {"per_mpa": 1, "mpa_1": 1, "1_mpa": 1, "m2_mn": 1, "kpa_1": 1000, "1_kpa": 1000}
_COORDINATE_UNITS = dict.fromkeys(("", "m", "ft", "米"), 1)  # coordinates keep their CRS's unit
_DIMENSIONLESS = dict.fromkeys(("", "pct", "percent", "deg", "degrees", "度", "blows", "击"), 1)
_NO_UNIT = {"": 1}


def _define(unit_factors: Mapping[str, float], aliases: str = "") -> Quantity:
    """Build a quantity from its units and its space-separated aliases."""
    return Quantity(aliases.split(), unit_factors)


_CONE_QUANTITIES = {
    "qc_mpa": _define(
        _MPA_UNITS, "qc q_c cone_resistance tip_resistance conusweerstand 锥尖阻力 锥头阻力 端阻"
    ),
    "ps_mpa": _define(_MPA_UNITS, "ps p_s specific_penetration_resistance 比贯入阻力"),
    "qt_mpa": _define(_MPA_UNITS, "qt q_t corrected_cone_resistance"),
    "fs_kpa": _define(_KPA_UNITS, "fs f_s sleeve_friction local_friction 侧壁摩阻力 侧摩阻力 侧阻"),
    "u2_kpa": _define(_KPA_UNITS, "u2 u_2 u pwp2 pore_pressure 孔隙水压力 孔压"),
    "u1_kpa": _define(_KPA_UNITS, "u1 u_1 pwp1"),
}
# Stored models refer to these columns by index, so the order is fixed.
_TEST_QUANTITIES = {
    "water_content_pct": _define(
        _DIMENSIONLESS, "water_content moisture_content w wn mc 含水率 含水量"
    ),
    "liquid_limit_pct": _define(_DIMENSIONLESS, "liquid_limit ll wl 液限"),
    "plastic_limit_pct": _define(_DIMENSIONLESS, "plastic_limit pl wp 塑限"),
    "plasticity_index": _define(_DIMENSIONLESS, "pi ip 塑性指数"),
    "liquidity_index": _define(_DIMENSIONLESS, "li il 液性指数"),
    "gravel_pct": _define(_DIMENSIONLESS, "gravel 砾粒 砾石含量"),
    "sand_pct": _define(_DIMENSIONLESS, "sand 砂粒 砂粒含量"),
    "silt_pct": _define(_DIMENSIONLESS, "silt 粉粒 粉粒含量"),
    "clay_pct": _define(_DIMENSIONLESS, "clay 黏粒 黏粒含量 粘粒含量"),
    "fines_pct": _define(_DIMENSIONLESS, "fines fines_content 细粒含量"),
    "void_ratio": _define(_DIMENSIONLESS, "e0 孔隙比"),
    "cohesion_kpa": _define(_KPA_UNITS, "cohesion c 黏聚力 粘聚力 内聚力"),
    "friction_angle_deg": _define(_DIMENSIONLESS, "friction_angle phi φ 内摩擦角"),
    "compressibility_per_mpa": _define(_PER_MPA_UNITS, "compressibility a1_2 压缩系数"),
    "modulus_mpa": _define(_MPA_UNITS, "modulus es es1_2 压缩模量"),
    "relative_density": _define(_DIMENSIONLESS, "dr 相对密度 相对密实度"),
    "cu_triaxial_kpa": _define(
        _KPA_UNITS, "cu_triaxial cu su undrained_shear_strength 不排水抗剪强度"
    ),
    "cu_lab_vane_kpa": _define(_KPA_UNITS, "cu_lab_vane"),
    "vane_su_kpa": _define(_KPA_UNITS, "vane_su field_vane 十字板强度"),
    "spt_n": _define(_DIMENSIONLESS, "spt n_value spt_n_value nspt 标贯击数 标准贯入击数"),
    "spt_refusal": _define(_DIMENSIONLESS, "spt_refusals"),
}
_HOLE_QUANTITIES = {
    # In Chinese surveys, X is the northing and Y is the easting.
    "easting": _define(_COORDINATE_UNITS, "east x x_coord y坐标 坐标y 东坐标"),
    "northing": _define(_COORDINATE_UNITS, "north y y_coord x坐标 坐标x 北坐标"),
    "ground_level_m": _define(
        _ELEVATION_UNITS,
        "ground_level gl ground_elevation surface_level seabed_level 孔口标高 孔口高程 地面标高 "
        "地面高程",
    ),
    "predrilled_m": _define(_LENGTH_UNITS, "predrilled predrill predrilled_depth"),
}
_DEPTH_QUANTITIES = {
    "depth_m": _define(
        _LENGTH_UNITS, "depth penetration_length sample_depth diepte 深度 贯入深度 取样深度"
    ),
    "top_m": _define(_LENGTH_UNITS, "top from depth_from top_depth depth_top 层顶深度 层顶埋深"),
    "base_m": _define(
        _LENGTH_UNITS,
        "base to bottom depth_to base_depth depth_base bottom_depth 层底深度 层底埋深",
    ),
}
_HOLE_ID_ALIASES = " ".join(
    noun + suffix
    for noun in ("hole", "borehole", "boring", "bh", "sounding", "cpt", "location")
    for suffix in ("", "_id", "_no", "_nr", "_number", "_name")
)
_TEXT_QUANTITIES = {
    "hole_id": _define(
        _NO_UNIT,
        "holeid loca_id point_id test_id 孔号 钻孔号 钻孔编号 勘探点编号 勘探孔编号 "
        + _HOLE_ID_ALIASES,
    ),
    "label": _define(
        _NO_UNIT, "stratum strata formation layer geology 地层 地层编号 层号 土层编号"
    ),
    "colour": _define(_NO_UNIT, "color 颜色"),
    "soil_name": _define(_NO_UNIT, "土名 岩土名称 土层名称 土样名称"),
    "crs": _define(_NO_UNIT),
    "datum": _define(_NO_UNIT),
}

CONE_COLUMNS = tuple(_CONE_QUANTITIES)
RESISTANCE_COLUMNS = ("qc_mpa", "ps_mpa", "qt_mpa")
TEST_COLUMNS = tuple(_TEST_QUANTITIES)
CONTINUOUS_TEST_COLUMNS = tuple(name for name in TEST_COLUMNS if name != "spt_refusal")
HOLE_COLUMNS = tuple(_HOLE_QUANTITIES)
PLAN_COLUMNS = ("easting", "northing")
POSITION_COLUMNS = (*PLAN_COLUMNS, "ground_level_m")
DEPTH_COLUMNS = tuple(_DEPTH_QUANTITIES)
TEXT_COLUMNS = tuple(_TEXT_QUANTITIES)

# A Chinese name, optionally preceded by "natural" and followed by its symbol.
_CHINESE_NAME_PATTERN = re.compile(r"(?:天然)?([\u4e00-\u9fff]+)_?([a-zα-ω0-9_]{0,5})")  # noqa: RUF001


def _resolve_name_with_symbol(stem: str, name_by_alias: Mapping[str, str]) -> str | None:
    """Recognise a name that is followed by its symbol, as in "Cone resistance qc".

    >>> SCHEMA.parse_header("比贯入阻力ps_kpa")
    HeaderMatch(name='ps_mpa', factor=0.001, unit='kpa')
    """
    if chinese_match := _CHINESE_NAME_PATTERN.fullmatch(stem):
        name = name_by_alias.get(chinese_match[1])
        return name if name and not _has_unit_suffix(name, stem, chinese_match[2]) else None

    for separator in re.finditer("_", stem):
        name = name_by_alias.get(stem[: separator.start()])
        if name and name == name_by_alias.get(stem[separator.end() :]):
            return name
    return None


def _has_unit_suffix(name: str, stem: str, symbol: str) -> bool:
    """Return whether a symbol ends in a unit that must not be ignored.

    A unit without a separator cannot be split off. If the quantity requires a unit, such a header
    keeps its name, so that it is rejected for lacking one.
    """
    unit = symbol.rpartition("_")[2]
    unit_factors = SCHEMA.quantities[name].unit_factors
    default_factor = unit_factors.get("")
    if unit_factors.get(unit, default_factor) == default_factor:
        return False
    return stem.endswith(f"_{unit}") or default_factor is not None


SCHEMA: TableSchema = TableSchema(
    {
        **_CONE_QUANTITIES,
        **_TEST_QUANTITIES,
        **_HOLE_QUANTITIES,
        **_DEPTH_QUANTITIES,
        **_TEXT_QUANTITIES,
        "confidence": _define(_DIMENSIONLESS),
    },
    suffix_policy=SuffixPolicy.SCHEMA_UNIT,
    names_are_headers=True,
    extra_units=("kn", "kg"),
    resolve_stem=_resolve_name_with_symbol,
)


def match_columns(headers: list[str], overrides: Mapping[str, str]) -> dict[str, HeaderMatch]:
    """Select one header for each standard column that a table contains.

    Args:
        headers: The table's normalised headers.
        overrides: The user's header for a standard name with its unit, such as
            ``{"qc_kpa": "Spitze"}``. These take precedence over recognised headers.

    Returns:
        The standard name and unit factor of each selected header.

    Raises:
        InputError: If a depth or cone column has no valid unit, or two headers are ambiguous.
    """
    override_matches = {
        normalise_header(header): SCHEMA.parse_header(normalise_header(name))
        for name, header in overrides.items()
    }
    selected = {header: match for header in headers if (match := override_matches.get(header))}
    overridden_names = {match.name for match in selected.values()}

    candidates_by_name: dict[str, list[tuple[str, HeaderMatch]]] = {}
    for header in headers:
        match = SCHEMA.parse_header(header)
        if header not in selected and match and match.name not in overridden_names:
            candidates_by_name.setdefault(match.name, []).append((header, match))

    for name, candidates in candidates_by_name.items():
        header, match = _select_header(name, candidates)
        if match.factor is not None:
            selected[header] = match
        elif name in DEPTH_COLUMNS and header.endswith(_DATUM_UNITS):
            raise InputError(f"column {header} contains elevations; expected depths below ground.")
        elif name in CONE_COLUMNS or name in DEPTH_COLUMNS:
            raise InputError(
                f"column {header} has no valid unit. Add the unit to the header, or specify it "
                f"as in columns.{name}={header}."
            )
    return selected


def _select_header(name: str, candidates: list[tuple[str, HeaderMatch]]) -> tuple[str, HeaderMatch]:
    """Prefer headers with a valid unit, and among those the standard name itself."""
    candidates = [(header, match) for header, match in candidates if match.factor] or candidates
    headers = [header for header, _ in candidates]
    if name in headers:
        return candidates[headers.index(name)]

    if len(candidates) > 1:
        setting = "label" if name == "label" else f"columns.{name}"
        raise InputError(
            f"columns {' and '.join(headers)} both match {name}. Select one, as in "
            f"{setting}={headers[0]}."
        )
    return candidates[0]
