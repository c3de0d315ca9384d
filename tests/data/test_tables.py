import json
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from archsweep.data import cells, headers, tables
from archsweep.data.cells import require_numeric_column
from archsweep.data.tables import read_table
from archsweep.utils.errors import InputError

EXPECTED = {"model": ["größe", "=1+1"], "size": [15857, 2], "f1": [0.5, 1.234]}
CSV = "model,size,f1\ngröße,15857,0.5\n=1+1,2,1.234\n"


def write_file(directory, text, name="t.csv"):
    (directory / name).write_text(text, "utf-8")
    return directory / name


@pytest.mark.parametrize("columns", [(), ("model", "f1")])
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        "Results, final; all runs\n\n" + CSV.replace(",", ";").replace(".", ","),
        '"model","size","f1"\n"größe","15857","0.5"\n"=1+1","2","1.234"',
        CSV.replace("=1", "'=1"),
        CSV.replace("0.5", "50%"),
        CSV.replace("0.5", "0.50000").replace("15857", '"15,857"'),
        "sep=;\nmodel;size;f1\ngröße;15.857;0,5\n=1+1;2;1,234\n",
        'model,size,f1\ngröße,15 857,"0,5"\n=1+1,2,"1,234"\n',
        "Results, final\n\n" + CSV.replace("\n", "\n,,\n"),
        ",model,size,f1,\n0,größe,15857,0.5,\n1,=1+1,2,1.234,\n",
    ],
)
def test_csv_variants_give_the_same_table(tmp_path, text, columns):
    assert read_table(write_file(tmp_path, text), columns).to_dict("list") == EXPECTED


def test_parquet_json_and_xlsx_give_the_same_table(tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "t.json", orient="records", indent=1)
    workbook = Workbook()
    workbook.active.append(["About", "this", "workbook"])
    sheet = workbook.create_sheet()
    for row in (["Title"], [], ["Model", "size", " F1 "], ["größe", 15857, 0.5]):
        sheet.append(row)
    sheet.append(["'=1+1", "2", 1.234])
    workbook.save(tmp_path / "t.xlsx")
    for path in tmp_path.iterdir():
        assert read_table(path, ["model", "f1"]).to_dict("list") == EXPECTED, path.name
    assert list(read_table(tmp_path / "t.xlsx", ["f1"]).index) == [4, 5]
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="both have the columns"):
        read_table(tmp_path / "t.xlsx", ["f1"])


def test_index_is_the_line_number_and_none_is_a_category(tmp_path):
    table = read_table(
        write_file(tmp_path, 'Title\n\nName, Val F1\n"a\nb",n/a\n\nnone,2\nc,\n'), ["val_f1"]
    )
    assert table["Name"].to_dict() == {4: "a b", 7: "none", 8: "c"}
    assert table["val_f1"].isna().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;f1\nx;1,234\n", r"line 2: '1,234' in column 'f1' may be 1234 or 1.234"),
        ("a;f1\nx;2\ny;1.234\n", "line 3: '1.234'"),
        ("a,f1\nx,0,5\n", "line 2: '5' is beyond"),
        ('a,f1\nx,1\n"y,2\nz,3\n', "line 3: a quote is never closed"),
        ("a;f1\nx;0,5\ny;oops\n", "line 3: 'oops' in 'f1' is not a number"),
        ("a,f11\nx,1\n", "Did you mean 'f11'"),
        ("f1,f1\n1,2\n", "two columns"),
        ("1,2\n3,4\n", "expected column names"),
        ("a,f1\n", "no rows"),
        ("", "no rows|empty"),
        ('a,f1\n"x,1\ny,2\n"z,3\n', "line 2: a quote is never closed"),
        (CSV.replace("f1\n", "f1\n,[count],[%]\n"), r"line 2: '\[%\]' in 'f1' is not a number"),
    ],
)
def test_invalid_csv_is_rejected(tmp_path, text, message):
    path = write_file(tmp_path, text)
    with pytest.raises(InputError, match=rf"t\.csv.*({message})"):
        require_numeric_column(read_table(path, ["f1"]), "f1", path)


@pytest.mark.parametrize("columns", [(), ("f1",)])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV + "Total,15859,1.734\n", "line 4: 'Total' looks like a totals row"),
        (CSV + "Average:,7929,0.867\n", "line 4: 'Average:' looks like a totals row"),
        (CSV + "Subtotal,1,1\nSubtotal,2,2\n", "line 4: 'Subtotal' looks like a totals row"),
        (CSV + "\nExported on Monday,,\n", "line 5: 'Exported on Monday' looks like a comment"),
        (CSV.replace("=1", "# second run\n=1"), "line 3: '# second run' looks like a comment"),
        (f"```csv\n{CSV}```\n", "line 5: '```' looks like a comment"),
        (CSV.replace("=1", "Model,size,F1\n=1"), "line 3: the header is repeated"),
    ],
)
def test_non_data_row_is_rejected_by_line(tmp_path, text, message, columns):
    with pytest.raises(InputError, match=rf"t\.csv, {message}"):
        read_table(write_file(tmp_path, text), columns)


@pytest.mark.parametrize("columns", [(), ("species",), ("setosa",), ("0.2",)])
@pytest.mark.parametrize("prefix", ["", "P{},"])
def test_file_without_a_header_is_rejected(tmp_path, prefix, columns):
    rows = ["5.1,3.5,0.2,setosa", "4.9,3.0,0.3,virginica", "4.7,3.2,0.4,setosa"]
    text = "\n".join(prefix.format(index) + row for index, row in enumerate(rows))
    with pytest.raises(InputError, match=r"line 1: .* has no header"):
        read_table(write_file(tmp_path, text), columns)


@pytest.mark.parametrize("header", ["2019,2020,y", "0,1,spam", "400.5,401.5,y", "a,b,spam"])
def test_header_may_resemble_data(tmp_path, header):
    path = write_file(tmp_path, f"{header}\n1,2,spam\n3,4,ham\n")
    assert list(read_table(path, header.split(",")[-1:])) == header.split(",")


CELLS = ["1", "-2", " 3.5", "0.126", "1.234", "1e3", "+4", "007", "", "NA", "inf", "5%", "1,5"]
CELLS += ["a", " b ", '"c,d"', '"e""f"', '"g"h', 'i"j', '"k\nl"', '"8"', "\u00a0", "1_0", "0x1"]


@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), min_size=2, max_size=3),
    st.sampled_from(",;\t"),
)
@settings(derandomize=True, deadline=None, max_examples=100)
def test_bulk_readers_equal_the_cell_by_cell_reader(tmp_path_factory, columns, delimiter):
    rows = [[cells[index % len(cells)] for cells in columns] for index in range(12)]
    header, first_row = "xyz"[: len(columns)], ["1"] * len(columns)
    text = "\n".join(map(delimiter.join, [header, *[first_row] * 3, *rows]))
    path = write_file(tmp_path_factory.getbasetemp(), text)

    def read_result():
        try:
            table = read_table(path, ["x"])
        except InputError as error:
            return str(error)
        return table.to_csv(), [dtype.kind for dtype in table.dtypes]

    with patch.object(headers, "MAX_HEADER_ROW", 3):
        actual = read_result()
        with (
            patch.object(tables, "_read_clean_csv", return_value=None),
            patch.object(cells, "_parse_plain_numbers", return_value=None),
        ):
            assert actual == read_result()


def test_clean_csv_is_read_in_bulk(tmp_path, monkeypatch):
    frame = pd.DataFrame({"x": [index / 8 for index in range(300)], "y": ["a,b", "c"] * 150})
    frame.to_csv(tmp_path / "t.csv")
    row_counts, build_table = [], headers.build_table
    monkeypatch.setattr(
        headers,
        "build_table",
        lambda rows, *rest: row_counts.append(len(rows)) or build_table(rows, *rest),
    )
    table = read_table(tmp_path / "t.csv", ["y"])
    pd.testing.assert_frame_equal(table, frame.set_axis(range(2, 302)))
    assert row_counts == [headers.MAX_HEADER_ROW + 1]


def test_data_above_the_header_is_rejected(tmp_path):
    with pytest.raises(InputError, match="line 1: this row looks like data"):
        read_table(write_file(tmp_path, "small,3,0.1\n" + CSV), ["f1"])


def test_recurring_label_is_a_category(tmp_path):
    table = read_table(write_file(tmp_path, "pooling,f1\nmax,1\nsum,2\nmax,3\nsum,4\n"), ["f1"])
    assert table["pooling"].tolist() == ["max", "sum", "max", "sum"]


def test_column_name_may_contain_a_comma(tmp_path):
    table = read_table(write_file(tmp_path, "mass, kg;f1\n1,5;0,5\n"), ["mass, kg"])
    assert table.to_dict("list") == {"mass, kg": [1.5], "f1": [0.5]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"f1": 1}\n\n{"f1": \n', "line 3: not valid JSON"),
        ("t.xlsx", "PK\x03\x04broken", "not a readable, unencrypted .xlsx"),
        ("t.parquet", "PAR1broken", "not a readable Parquet"),
        ("t.xls", CSV, "Save it as .xlsx or CSV"),
    ],
)
def test_suffix_selects_the_reader(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_table(write_file(tmp_path, text, name))


def test_cell_limit_is_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        read_table(write_file(tmp_path, CSV))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5))
def test_floats_round_trip_exactly(tmp_path_factory, values):
    values, directory = [*values, 0.5], tmp_path_factory.getbasetemp()
    semicolon_csv = "a;b\n" + "".join(f"x;{value!r}\n".replace(".", ",") for value in values)
    json_lines = "\n".join(json.dumps({"b": value}) for value in values)
    for name, text in (("t.csv", semicolon_csv), ("t.jsonl", json_lines)):
        assert read_table(write_file(directory, text, name), ["b"])["b"].tolist() == values


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text('ab1,;."\n\t #{[-', max_size=25), st.sampled_from([(), ("a",)]))
def test_any_text_is_read_or_rejected(tmp_path_factory, text, columns):
    try:
        table = read_table(write_file(tmp_path_factory.getbasetemp(), text), columns)
    except InputError:
        return
    assert set(columns) <= set(table.columns)
    assert not table.empty
