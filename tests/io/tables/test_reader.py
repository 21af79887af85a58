import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoflow.errors import InputError
from lithoflow.io.tables.reader import ENCODINGS, read_table, read_text

EXPECTED = (["007", "Grès, fin"], [1250.5, 0.125])


def read_columns(path):
    table = read_table(path, ["name", "k_md"])
    return table.get_text("name"), table.parse_numbers("k_md", ["x"]).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'name,k_md\n007,1250.5\n"Grès, fin",0.125\n',
        'Name, K (mD),\r\n007, "1,250.5",\r\n\r\n"Grès, fin", .125,\r\n,,\r\n',
        "Name;core plugs, 2026\n\nNAME;k [mD]\n007;1.250,5\nGrès, fin;0,125",
        "k_md\tname\tnote\r1 250,5\t007\r1,25E-1\tGrès, fin\tcracked\r",
    ],
)
def test_read_table_by_dialect_and_encoding(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_columns(tmp_path / "a.csv") == EXPECTED


def test_workbook_sheet_is_selected_by_header(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in ["Plugs"], [], ["Name", "k (mD)"], ["007", 1250.5], ["Grès, fin", "0,125"]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_columns(tmp_path / "a.xlsx") == EXPECTED


@given(st.lists(st.floats(-1e9, 1e9), min_size=1), st.sampled_from([",.", ",,", "..", "._"]))
def test_numbers_round_trip_with_either_decimal_mark(tmp_path_factory, values, style):
    cells = [f"{value:,.2f}" if style[1] == "." else f"{value:.2f}" for value in values]
    marks = str.maketrans(",.", ".,") if style[0] == "," else {}
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text("name;k_md\n" + "".join(f"a;{cell.translate(marks)}\n" for cell in cells))
    assert read_columns(path)[1] == [round(value, 2) for value in values]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,k_md\na,1.250", 1.25),
        ("name;k_md\na;1.250\nb;2,5", 1250),
        ("name;k_md;x\na;1,250;0,5", 1.25),
    ],
)
def test_ambiguous_number_uses_decimal_mark_of_file(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text)
    assert read_columns(tmp_path / "a.csv")[1][0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;k_md\na;1.250", "row 2, column k_md: 1.250 may mean 1.25 or 1250"),
        ('name,k_md\na,"1,250"', "may mean 1250 or 1.25"),
        ("name,k_md\na,1,5", "row 2 has more cells than the header"),
        ("name;k_md\n1.1;5,345", "may mean"),
        ('name,k_md,note\na,1,"2 inch\nb,2,ok', "row 2 opens a quote"),
        ("name,k_md\na,nan", "not a number"),
        ("name,k_md,K (mD)\na,1,2", "column k_md twice"),
        ("name,k_md\n", "no rows"),
        ("", "no header row with a column name"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path / "a.csv")


def test_read_text_prefers_utf8_to_gb18030(tmp_path):
    (tmp_path / "a.csv").write_text(text := "name\n" + "Saë Rümé-Façrôtä\n" * 9, "utf-8")
    assert read_text(tmp_path / "a.csv", ENCODINGS) == text
