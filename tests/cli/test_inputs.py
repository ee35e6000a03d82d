import pandas as pd
import pytest

from stickbreak.cli.count_tables import load_counts
from stickbreak.cli.documents import load_documents
from stickbreak.cli.inputs import load_rows
from stickbreak.cli.outputs import require_outputs
from stickbreak.cli.parser import build_parser
from stickbreak.data.answers import Answers, as_answers
from stickbreak.data.measurements import Measurements, as_measurements
from stickbreak.errors import InputError


@pytest.fixture
def options(tmp_path):
    def options(command, content, flags="", name="table.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return build_parser().parse_args([*command.split(), str(tmp_path / name), *flags.split()])

    return options


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("NA,null\n2,1\n", ""),
        ("word,n\nNA,2\nnull,1\n", ""),
        ("NA,2\nnull,1\n", ""),
        ("word\nNA\nnull\nNA\n", ""),
        ("NA\nnull\nNA\n", ""),
        ("id,word\n1,NA\n2,null\n3,NA\n", ""),
        ("word,colour\nNA,red\nnull,red\nNA,red\n", "--category word"),
        ("word,count,percent,note\nNA,2,66.7,\nnull,1,33.3,rare\n", ""),
        ("word,x,n\nNA,07,2\nnull,07,1\nNA,7,9\n", "--where x=07"),
        ("word,x,n\nNA,a,1\nnull,a,1\nNA,b,1\n", "--category word --count n"),
    ],
)
def test_one_sample_in_every_layout(options, content, flags):
    counts = load_counts(options("counts", content, flags))[0]
    assert counts.to_frame().to_dict("records") == [{"NA": 2, "null": 1}]


def test_numbered_categories_are_not_taken_for_counts(options):
    counts = load_counts(options("counts", "heads,count\n0,30\n1,70\n"))[0]
    assert counts.to_frame().to_dict("records") == [{"0": 30, "1": 70}]


def test_a_rare_first_label_is_not_taken_for_a_header(options):
    counts = load_counts(options("counts", "b\n" + "a\n" * 200 + "b\n"))[0]
    assert counts.to_frame().to_dict("records") == [{"a": 200, "b": 2}]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("sample,site,a,b,Total\n007,x,5,1,6\n008,y,0,2,2\n", ""),
        ("taxon,007,008\na,5,0\nb,1,2\n", "--transpose"),
        ("s,t,n\n007,a,5\n007,b,1\n008,b,2\n", "--row s --category t --count n"),
        ("key,a,b,age\n007,5,1,30\n008,0,2,41\n", "--exclude age"),
        ("key,a,b,age\n007,5,1,30\n008,0,2,41\n", "--columns a,b"),
    ],
)
def test_a_table_in_every_layout(options, content, flags):
    counts = load_counts(options("counts", content, flags))[0]
    assert counts.to_frame().to_dict("index") == {"007": {"a": 5, "b": 1}, "008": {"a": 0, "b": 2}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("s,t,n\nx,a,5\nx,b,1\ny,b,2\n", "long form.*--category"),
        ("plate,allele,count\n1,12,5\n1,13,1\n2,12,2\n", "long form"),
        ("site,allele,count\nx,<12,5\nx,13,1\ny,13,2\n", "long form"),
        ("word,n\na,5\nTotal,7\nb,2\n", "'Total' is the sum"),
        ("word,colour\na,red\nb,red\n", "--category"),
        ("colour,n\nred,5\nblue,many\ngreen,2\n", "'many' at row 2, column 'n'"),
        ("a:b\n1:2\n3:4\n", "--sep"),
        ("s,a,b\nx,0.5,0.5\ny,1,0\n", "row 'x', column 'a' is fractional"),
    ],
)
def test_unclear_counts_are_refused(options, content, message):
    with pytest.raises(InputError, match=message):
        load_counts(options("counts", content))


def test_lines_that_are_added_up_or_look_alike_are_pointed_out(options):
    content = "locus,taxon,n\nx,oak,1\ny,oak,2\ny,OAK,4\n"
    counts, _, account = load_counts(options("counts", content, "--category taxon --count n"))
    assert counts.to_frame().to_dict("records") == [{"oak": 3, "OAK": 4}]
    assert "--where" in account.notes[0]
    assert "look alike: 'oak', 'OAK'" in account.notes[1]
    with pytest.raises(InputError, match="No row has 'z' in 'locus', only 'x', 'y'"):
        load_counts(options("counts", content, "--where locus=z"))


def test_new_counts_forgive_the_case_of_a_name_unless_it_matters(options):
    new = options("predict fit.nc", "id,OAK,A\nx,5,1\ny,0,2\n")
    counts = load_counts(new, categories=pd.Index(["oak", "a", "A"]))[0]
    assert counts.to_frame().loc["x"].to_dict() == {"oak": 5, "A": 1}


def test_numbers_stored_as_text_name_the_option_that_reads_them(options):
    content = '{"id": "x", "a": "5", "b": "1"}\n{"id": "y", "a": "0", "b": "2"}\n'
    for categories in (None, pd.Index(["a", "b"])):
        with pytest.raises(InputError, match=r"stored as text.*--decimal"):
            load_counts(options("counts", content, name="t.jsonl"), categories=categories)
    counts = load_counts(options("counts", content, "--decimal .", "t.jsonl"))[0]
    assert counts.matrix.toarray().tolist() == [[5, 1], [0, 2]]


@pytest.mark.parametrize(
    ("lines", "kind"),
    [("0,1 1,1 1, 0,0", Answers), ("y,n n,n y,y n,y", Answers), ("0,1 1,2 1,3 0,1", Measurements)],
)
def test_choices_are_told_from_measurements(options, lines, kind):
    content = "id,a,b\n" + "".join(f"{i},{line}\n" for i, line in enumerate(lines.split()))
    data, _ = load_rows(options("cluster", content), None)
    assert (type(data), list(data.columns)) == (kind, ["a", "b"])


def test_what_may_be_an_id_or_a_label_is_pointed_out(options):
    lines = ["1021,0,3,1", "3101,1,0,2", "3601,1,1,5", "4000,0,2,2", "4007,1,0,1"]
    content = "\n".join(["student,label,cat,dog", *lines])
    assert "'student' rises in every row" in str(load_counts(options("counts", content))[2])
    flags = "--topics 2 --id student"
    assert "Counted as words: 'label'" in str(load_documents(options("topics", content, flags))[1])
    corpus, _ = load_documents(options("topics", content, f"{flags} --exclude label"))
    assert list(corpus.vocabulary) == ["cat", "dog"]


def test_covariates_come_from_the_same_file_or_another(options, tmp_path):
    (tmp_path / "ages.csv").write_text("age,who\n41,y\n30,x\n9,z\n")
    for content, flags in [
        ("s,a,b,age\nx,5,1,30\ny,0,2,41\n", ""),
        ("s,t,n,age\nx,a,5,30\nx,b,1,30\ny,b,2,41\n", "--row s --category t --count n"),
        ("s,a,b\nx,5,1\ny,0,2\n", f"--covariates {tmp_path / 'ages.csv'}"),
    ]:
        counts, covariates, _ = load_counts(options("counts", content, flags), ("age",))
        assert list(counts.categories) == ["a", "b"]
        assert covariates["age"].to_dict() == {"x": 30, "y": 41}


def test_the_account_says_what_was_used(options):
    content = "Birds\n\nid,kind,size,mass\n007,a,1.5,-999\n008,b,2.5,4\n009,b,3,5\n"
    rows, account = load_rows(options("cluster", content, "--missing -999"), "measurements")
    assert rows.to_frame().count().to_dict() == {"size": 3, "mass": 2}
    assert str(account).splitlines()[1:] == [
        "Skipped the title above the header on line 3.",
        "Rows are named by 'id'.",
        "Columns used: 'size', 'mass'.",
        "Left out: 'kind' (not numbers).",
    ]


def test_new_rows_match_a_fit_whatever_types_it_had(options):
    new = options("predict fit.nc", "B,label,a\n2,x,1\n4,y,3\n")
    fitted = as_measurements(pd.DataFrame({"a": [0.0], "b": [0.0]}))
    assert load_rows(new, "measurements", fitted)[0].values.tolist() == [[1, 2], [3, 4]]
    fitted = as_answers(pd.DataFrame({"a": ["1", "3", "other"]}))
    assert load_rows(new, "answers", fitted)[0].codes.tolist() == [[0], [1]]
    faces = options("predict fit.nc", "face\n6\n1\n6\n", "--category face")
    counts = load_counts(faces, categories=pd.Index([6, 1]))[0]
    assert counts.to_frame().to_dict("records") == [{1: 1, 6: 2}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("posts.txt", "null cats\r\n\r\ncats cats\r\n"),
        ("posts.csv", "year;body\n1999;null cats\n2000;cats cats\n"),
        ("posts.jsonl", '{"tokens": ["null", "cats"]}\n{"tokens": ["cats", "cats"]}\n'),
        ("counts.csv", "cats,null\n1,1\n2,0\n"),
    ],
)
def test_documents_in_every_layout(options, name, content):
    corpus, _ = load_documents(options("topics", content, "--topics 2 --stop-words none", name))
    assert list(corpus.vocabulary) == ["cats", "null"]
    assert corpus.matrix.toarray().tolist() == [[1, 1], [2, 0]]
    new, _ = load_documents(options("predict fit.nc", content, name=name), corpus)
    assert (new.matrix != corpus.matrix).nnz == 0


@pytest.mark.parametrize("content", ["a,b\n1.5,2\n,\n2.5,4\n\n", 'a\n1.5\n""\n2.5\n'])
def test_skipped_lines_of_empty_cells_are_pointed_out(options, content):
    rows, account = load_rows(options("cluster", content), "measurements")
    assert rows.to_frame()["a"].to_dict() == {1: 1.5, 2: 2.5}
    assert "Skipped 1 empty line (3). Row numbers skip" in account.notes[0]


def test_words_for_gaps_apply_to_the_file_of_covariates(options, tmp_path):
    (tmp_path / "ages.csv").write_text("s,age\nx,30\ny,-999\n")
    flags = f"--covariates {tmp_path / 'ages.csv'} --missing -999"
    covariates = load_counts(options("counts", "s,a,b\nx,5,1\ny,0,2\n", flags), ("age",))[1]
    assert covariates["age"].isna().tolist() == [False, True]


def test_only_an_unlabelled_fit_is_matched_by_position(options):
    new = options("predict fit.nc", "id,8,9,11\nx,5,1,2\ny,0,2,7\n")
    known, positions = pd.Index([8, 9, 10]), pd.RangeIndex(3)
    with pytest.raises(InputError, match="Unknown categories: '11'"):
        load_counts(new, categories=known)[0].align(known)
    with pytest.raises(InputError, match="no column 10"):
        load_rows(new, "measurements", as_measurements(pd.DataFrame([[0, 0, 0]], columns=known)))
    counts = load_counts(new, categories=positions)[0].align(positions)
    rows = load_rows(new, "measurements", as_measurements([[0, 0, 0]]))[0]
    assert counts.matrix.toarray().tolist() == rows.values.tolist() == [[5, 1, 2], [0, 2, 7]]


def test_counts_with_a_stray_zero_are_not_taken_for_ids(options):
    counts = load_counts(options("counts", "a,b,c\n12,1,4\n05,0,4\n7,3,1\n130,1,9\n"))[0]
    assert counts.to_frame()["a"].tolist() == [12, 5, 7, 130]
    content = "".join(f'{{"a": "{a}", "b": 1, "c": 2}}\n' for a in ("12", "05", "7", "130"))
    with pytest.raises(InputError, match="stored as text"):
        load_counts(options("counts", content, name="t.jsonl"))


def test_only_a_fit_may_replace_the_one_that_is_resumed(options, tmp_path):
    endings, fit = {"out": (), "report": ()}, tmp_path / "fit.nc"
    require_outputs(options("resume", "", f"--out {fit}", "fit.nc"), endings)
    with pytest.raises(InputError, match="would overwrite an input"):
        require_outputs(options("resume", "", f"--report {fit}", "fit.nc"), endings)
