import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from stickbreak.data.files import open_text, read_table, table_format
from stickbreak.errors import InputError

CLEAN = "id,region,size,mass\n007,NA,1.5,3750\n012,null,2.25,3800\n100,é,,950\n"
TABLE = pd.DataFrame(
    {
        "id": ["007", "012", "100"],
        "region": ["NA", "null", "é"],
        "size": [1.5, 2.25, np.nan],
        "mass": [3750, 3800, 950],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("3750", "3.750").replace("3800", "3.800"),
    "thousands commas": CLEAN.replace("3750", '"3,750"').replace("3800", '"3,800"'),
    "thousands spaces": EUROPEAN.replace("3750", "3\u00a0750"),
    "separator line": "sep=;\n" + EUROPEAN,
    "blank rows": CLEAN.replace("\n012", "\n\n  \n012") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Birds, by size\n\n" + CLEAN,
    "padded title": "Birds,,,\nExported:,today,,\n" + CLEAN,
    "totals": CLEAN + "Total,,3.75,8500\n",
    "unnamed totals": CLEAN + ",,3.75,8500\n",
    "averages": CLEAN + "Mean,,1.88,2833\n",
    "totals and averages": CLEAN + "Total,,3.75,8500\nMean,,1.88,2833\nMax,,2.25,3800\n",
    "totals first": CLEAN.replace("\n007", "\nAll birds,,3.75,8500\n007"),
    "totals by another name": CLEAN + "Gesamt,,3.75,8500\n",
    "notes below": CLEAN + ",,,\nSource: a survey,,,\nMasses in grams\n",
    "word for a gap": CLEAN.replace("é,,", "é,NA,"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "unnamed ids": CLEAN.removeprefix("id"),
    "row names from R": CLEAN.removeprefix("id,").replace(",", "\t"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content):
    pd.testing.assert_frame_equal(read(content), TABLE)


def test_every_format_gives_the_same_table(tmp_path):
    TABLE.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    TABLE.set_index("id").to_parquet(tmp_path / "t.parquet")
    TABLE.to_json(tmp_path / "t.jsonl.gz", orient="records", lines=True)
    TABLE.to_json(tmp_path / "t.json", orient="records")
    TABLE.to_csv(tmp_path / "t.txt", index=False, sep="|")
    for packing in ("gz", "bz2", "xz", "zip"):
        TABLE.to_csv(tmp_path / f"T.CSV.{packing}", index=False)
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_table(path), TABLE, obj=path.name)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ('a,b\nx,"1,234"\n', "--decimal", {"decimal": ","}, {"a": ["x"], "b": [1.234]}),
        ("a;b\nx;1.234\n", "--decimal", {"decimal": ","}, {"a": ["x"], "b": [1234]}),
        ("a\tb\nx\t3.750\ny\t950\n", "--decimal", {"decimal": ","}, {"b": [3750, 950]}),
        ("a\n1,5\n2,5\n", "--sep", {"sep": ";"}, {"a": [1.5, 2.5]}),
        ('a,b\n3.600,"1,2"\n', "--decimal", {"decimal": "."}, {"a": [3.6], "b": ["1,2"]}),
        ("Birds, 2009x\n\na,b\nx,y\nz,w\n", "--skip", {"skip": 1}, {"a": ["x", "z"]}),
        ("0,1\n5,3\n", "--header", {"header": True}, {"0": [5], "1": [3]}),
        ("land,2020\nx,3\n", "--header", {"header": True}, {"land": ["x"], "2020": [3]}),
        ("Title\n\na\nx\ny\n", "--skip", {"skip": 2}, {"a": ["x", "y"]}),
        ('a\tb\n"Hi," I said\t1\n', "--no-quotes", {"quotes": False}, {"a": ['"Hi," I said']}),
        ("a\né\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, {"a": ["é"]}),
        ("a\né\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, {"a": ["é"]}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    read, content, message, options, expected
):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **options)[list(expected)].to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        ("9172\n9350\n", (2, 1)),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", (2, 3)),
        ("red,100\ngreen,300\n", (2, 2)),
        ("red\ngreen\nred\n", (3, 1)),
        ("colour\nred\ngreen\nred\n", (3, 1)),
        (",0,1\na,5,3\nb,1,1\n", (2, 3)),
        ("sample,4479,1050\na,5,3\n", (1, 3)),
        ("a,b,c\n1,2,3\n", (1, 3)),
        ('"a" "b"\n"x" 1 2.5\n"y" 3 4\n', (2, 3)),
        (" 1.5e+00  2.5e+00\n-3.0e+00  4.0e+00\n", (2, 2)),
        ("my label\nApollo 11\nApollo 12\n", (2, 1)),
        ("name,a,b\nw,1,0\nx,0,1\ny,1,1\nMax,2,2\n", (4, 3)),
        ("name,n\nw,10\nx,20\ny,30\nz,60\n", (4, 2)),
        ("name,a,b\nx,1,2\n\nNew York,,\ny,3,4\n", (3, 3)),
        ("word,n\nthe,9\nof,7\ntotal,2\n", (3, 2)),
    ],
)
def test_no_row_is_lost_to_a_header_or_a_total(read, content, shape):
    assert read(content).shape == shape


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv: It is empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b\n1,2\n3,4\n5\n", "Line 4 .* has a width of 1"),
        ("t.csv", "a,b\n1,2\n3,4,5\n", "Line 3 .* has a width of 3"),
        ("t.csv", "a,a\n1,2\n", "repeat: 'a'"),
        ("t.csv", 'a,b\nx,"open\ny,z\n', "line 2"),
        ("t.csv", "a,b\nx,1\ny,2\nTotal,9\n", "not the sum"),
        ("t.jsonl", '{"a": 1}\n{"a": 2},\n', "Line 2 is not valid JSON"),
        ("t.jsonl", "1\n2\n", "JSON object"),
        ("t.xlsx", "a,b\n", "not an Excel workbook"),
        ("t.xls", "", "Save it as .xlsx"),
        ("t.parquet", "a,b\n1,2\n3,4\n", "Cannot read .*t.parquet"),
        pytest.param("t.csv.gz", gzip.compress(CLEAN.encode())[:-9], "ended before", id="cut gzip"),
    ],
)
def test_a_faulty_file_is_refused_with_cause_and_place(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_paths_and_options_are_checked(tmp_path, read):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="sheet option does not apply"):
        read(CLEAN, sheet="data")
    with pytest.raises(InputError, match="unknown encoding"):
        read(CLEAN, encoding="klingon")
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match="Multiple files"):
        read_table(tmp_path / "two.zip")


def test_notes_ahead_of_the_data_need_a_sheet_name(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    data = book.create_sheet("data")
    for row in (["a", "b"], [1, 2.5], [3, 4]):
        data.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"'data'.*--sheet"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet="data")["b"].tolist() == [2.5, 4]


@pytest.mark.parametrize("name", ["t.xlsx", "t.jsonl", "t.parquet"])
def test_typed_formats_take_the_options_for_numbers_and_gaps(tmp_path, name):
    table = pd.DataFrame(
        {"id": ["007", "8"], "typed": [1.125, -999], "text": ["1.234,5", "2"], "word": ["x", "?"]}
    )
    writers = {"t.xlsx": table.to_excel, "t.parquet": table.to_parquet}
    if name in writers:
        writers[name](tmp_path / name, index=False)
    else:
        table.to_json(tmp_path / name, orient="records", lines=True)
    assert read_table(tmp_path / name)["text"].tolist() == ["1.234,5", "2"]
    found = read_table(tmp_path / name, decimal=",", missing=["-999", "?"])
    expected = table.assign(typed=[1.125, np.nan], text=[1234.5, 2], word=["x", np.nan])
    pd.testing.assert_frame_equal(found, expected)


def test_ids_that_look_like_decimals_stay_text(read):
    table = read("sample_id,size,change\n1.10,1.10,+2\n1.1,2e5,-3\n")
    assert table.to_dict("list") == {
        "sample_id": ["1.10", "1.1"],
        "size": [1.1, 2e5],
        "change": [2, -3],
    }


def test_text_columns_and_long_cells_are_kept_whole(read):
    document = "word, and\n" * 20_000 + "end"
    table = read(f'allele,serial,text\n9.30,{"9" * 25},"{document}"\n', text=["allele"])
    assert table.iloc[0].tolist() == ["9.30", "9" * 25, document]


def test_plain_text_loses_its_byte_order_mark_and_carriage_returns(tmp_path):
    path = tmp_path / "lines.txt.gz"
    path.write_bytes(gzip.compress("\ufeffone\r\ntwo\r".encode()))
    with open_text(path) as stream:
        assert list(stream) == ["one\n", "two\n"]
    assert table_format(path) is None


def test_a_first_row_of_which_some_words_recur_may_be_data(read):
    content = "ham\tGo until noon\nspam\tWin a prize\nham\tSee you\n"
    with pytest.raises(InputError, match="--header or --no-header"):
        read(content)
    assert read(content, header=False).shape == (3, 2)


def test_a_stray_leading_zero_does_not_make_a_code(read):
    table = read("n,id,day,agent\n12,12,12,007\n05,05,05,8\n7,7,07,9\n130,130,30,10\n")
    assert table["n"].tolist() == [12, 5, 7, 130]
    assert table.select_dtypes("number").columns.tolist() == ["n"]
