"""Reading a testing machine's log."""

import numpy as np
import pandas as pd
import pytest

from lithoflow.errors import InputError
from lithoflow.fracture import read_curve


@pytest.mark.parametrize(
    ("header", "factors", "settings"),
    [
        ("Time (s);Stress (N/mm2);Strain 1 (%)", (1, 100), {}),
        ("Test 7\n\nTIME;Axial Stress;Axial Strain\n(s);(kPa);(µε)", (1e3, 1e6), {}),
        (
            "时间(s);试验力(kN);位移(mm)",
            (2, 100),
            {"width": "5cm", "depth": "40mm", "length": "100mm"},
        ),
        (
            "time_s;Force [N];Extension [mm]",
            (-np.pi * 625, -100),
            {"diameter": "50mm", "length": "0.1m"},
        ),
        (
            "time_s;Spannung;Dehnung",
            (1, 1),
            {"columns": {"stress_mpa": "Spannung", "strain": "Dehnung"}},
        ),
    ],
)
def test_read_curve_converts_headers_units_and_signs(
    tmp_path, ideal_curve, header, factors, settings
):
    stress_mpa, strain, time_s, *_ = ideal_curve
    table = pd.DataFrame([time_s, stress_mpa * factors[0], strain * factors[1]]).T
    rows = table.to_csv(sep=";", decimal=",", header=False, index=False)
    path = tmp_path / "a.csv"
    path.write_text(f"{header}\n{rows}", "utf-8")

    assert np.allclose(read_curve(path, **settings)[:3], (stress_mpa, strain, time_s))


@pytest.mark.parametrize(
    ("header", "settings", "message"),
    [
        ("load_kn,displacement_mm", {"length": "1m"}, "diameter, or its width and depth"),
        ("load_kn,displacement_mm", {"width": "50mm"}, "width and depth"),
        ("load_kn,displacement_mm", {"diameter": "50mm"}, "length"),
        ("load,strain", {}, "load states no unit"),
        ("stress_mpa,strain", {}, "columns.strain_pct"),
        ("a,b", {}, "no header"),
    ],
)
def test_read_curve_rejects_missing_unit_or_dimension(
    tmp_path, ideal_curve, header, settings, message
):
    path = tmp_path / "a.csv"
    readings = np.c_[ideal_curve.stress_mpa, 100 * ideal_curve.strain]
    np.savetxt(path, readings, "%.6f", ",", header=header, comments="")

    with pytest.raises(InputError, match=message):
        read_curve(path, **settings)
