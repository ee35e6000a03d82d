import csv
import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pandas as pd
import pytest
from openpyxl import load_workbook

import stickbreak as sb
from stickbreak.cli.main import main
from stickbreak.cli.outputs import write_table


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = main(list(map(str, words)))
    return Result(code, out.getvalue(), err.getvalue())


def run_json(*words):
    result = run(*words, "--json")
    assert result.code in (0, 3), result.err
    return json.loads(result.out)


@pytest.fixture(autouse=True)
def _in_a_folder_of_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "colours.csv").write_text("colour,count\nred,100\ngreen,300\nblue,200\n")
    eruptions = sb.datasets.faithful()[:80]
    eruptions.insert(0, "id", [f"{number:03d}" for number in range(80)])
    eruptions.to_csv("geyser.csv", index=False, sep=";", decimal=",")
    sb.datasets.florida().iloc[:20, :3].assign(coast=["east", "west"] * 10).to_csv("votes.csv")


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from stickbreak.cli.main import main; main([]);"
        "sys.exit(any(name in sys.modules for name in ('numpy', 'pandas')))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "stickbreak demo" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    "command", ["demo", "counts", "cluster", "topics", "report", "predict", "resume"]
)
def test_every_command_has_help_with_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"Example: stickbreak {command}" in " ".join(capsys.readouterr().out.split())


def test_counts_gives_the_library_s_fit(tmp_path):
    result = run("counts", "colours.csv", "--alpha", 3, 2, 2, "--seed", 1, "--out", "fit.nc")
    assert result.code == 0
    assert "Columns used: 'colour', 'count'." in result.out
    assert "OK:" in result.out
    assert sb.load("fit.nc").exact_posterior.to_dict() == {"red": 103, "green": 302, "blue": 202}
    assert run("report", "fit.nc").code == 0
    assert "green" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    (row,) = run_json("predict", "fit.nc", "colours.csv")["rows"]
    assert row["green"] == pytest.approx(302 / 607)


def test_a_named_prior_can_declare_a_category_not_seen():
    run("counts", "colours.csv", "--alpha", "blue=1", "red=2", "green=3", "pink=4", "--out", "f.nc")
    expected = {"red": 102, "green": 303, "blue": 201, "pink": 4}
    assert sb.load("f.nc").exact_posterior.to_dict() == expected


def test_json_is_the_only_output_and_a_seed_repeats_it():
    first, second = (run_json("counts", "votes.csv", "--seed", 4) for _ in range(2))
    assert first == second
    assert (first["status"], first["input"]["left_out"]) == ("ok", {"coast": "not numbers"})


def test_cluster_then_predict_and_resume(tmp_path):
    flags = ["--seed", 1, "--out", "fit.nc", "--export", "rows.csv", "--plot", "fit.png"]
    found = run_json("cluster", "geyser.csv", *flags)
    assert (found["status"], found["input"]["columns"]) == ("ok", ["eruptions", "waiting"])
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    rows = sb.read_table("rows.csv").set_index("id")
    assert rows.loc["000", "cluster"] != rows.loc["001", "cluster"]

    (tmp_path / "new.csv").write_text("Waiting,note,eruptions\n54,short,1.8\n,long,4.5\n")
    predicted = pd.read_csv(io.StringIO(run("predict", "fit.nc", "new.csv").out), index_col=0)
    assert predicted.idxmax(axis=1).to_dict() == {
        "short": str(rows.loc["001", "cluster"]),
        "long": str(rows.loc["004", "cluster"]),
    }

    run_json("resume", "fit.nc", "--draws", 10, "--out", "more.nc")
    assert sb.load("more.nc").settings.draws == sb.load("fit.nc").settings.draws + 10


def test_a_failed_check_has_its_own_exit_code_and_still_saves(tmp_path):
    result = run("cluster", "geyser.csv", "--draws", 10, "--tune", 0, "--seed", 1, "--out", "f.nc")
    assert (result.code, "FAILED" in result.out, (tmp_path / "f.nc").exists()) == (3, True, True)
    assert "stickbreak resume f.nc --out f.nc" in result.out
    assert run("predict", "f.nc", "geyser.csv").code == 3


def test_topics_then_predict(tmp_path):
    lines = ["cat dog mouse horse cow"] * 12 + ["tax bank loan debt bond"] * 8
    (tmp_path / "posts.txt").write_text("\n".join(lines))
    flags = ["--topics", 2, "--seed-words", "money=tax,bank", "--seed", 1, "--out", "fit.nc"]
    assert run_json("topics", "posts.txt", *flags)["model"] == "LDA"
    (tmp_path / "new.csv").write_text("id,text\n007,Loan and debt\n008,A cow and a horse\n")
    loan, cow = run_json("predict", "fit.nc", "new.csv")["rows"]
    assert (loan["id"], loan["money"] > 0.8, cow["money"] < 0.2) == ("007", True, True)


def test_one_seed_gives_the_same_topics_in_a_fresh_process(tmp_path):
    sb.datasets.state_of_the_union(2020)[:60].to_csv("posts.csv", index=False)
    words = [
        "topics",
        "posts.csv",
        "--topics",
        "3",
        "--seed",
        "1",
        "--draws",
        "20",
        "--tune",
        "20",
        "--json",
    ]
    here = run(*words, "--cores", 1)
    done = subprocess.run(
        [sys.executable, "-m", "stickbreak.cli", *words, "--cores", "2"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert (done.returncode, done.stdout) == (here.code, here.out)
    assert len(json.loads(done.stdout)["summary"]) == 3


def test_a_formula_predicts_from_covariates_alone(tmp_path):
    found = run_json("counts", "votes.csv", "--formula", "coast", "--seed", 1, "--out", "fit.nc")
    assert found["input"]["left_out"] == {"coast": "a covariate"}
    (tmp_path / "new.csv").write_text("county,coast\nNew,west\n")
    (row,) = run_json("predict", "fit.nc", "new.csv")["rows"]
    assert row["Gore"] + row["Bush"] + row["Buchanan"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("counts absent.csv", "absent.csv: No such file"),
        ("counts colours.csv --out absent/fit.nc", "folder does not exist"),
        ("counts colours.csv --out colours.csv", "would overwrite an input"),
        ("counts colours.csv --out a.nc --report a.nc", "would overwrite --out"),
        ("counts colours.csv --export table.doc", "must end in"),
        ("counts colours.csv --alpha -1", "alpha"),
        ("counts colours.csv --method gibbs", "exact"),
        ("counts colours.csv --count count", "without --category"),
        ("counts votes.csv --formula coast --alpha 1", "--alpha does not apply"),
        ("counts geyser.csv", "row '000', column 'eruptions' is fractional"),
        ("cluster geyser.csv --columns height", "no column 'height'"),
        ("cluster geyser.csv --draws many", "--draws"),
        ("topics geyser.csv", "--topics"),
        ("report colours.csv", "not a saved fit"),
        ("clustre geyser.csv", "invalid choice"),
    ],
)
def test_bad_input_is_one_line_before_any_sampling(line, message, monkeypatch):
    monkeypatch.setattr("stickbreak.workflow.fitting._execute", None)
    result = run(*line.split())
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert message in json.loads(run(*line.split(), "--json").out)["error"]


def test_an_internal_fault_is_not_blamed_on_the_input(monkeypatch):
    monkeypatch.setattr("stickbreak.workflow.fitting._execute", None)
    result = run("counts", "colours.csv")
    assert (result.code, "--debug" in result.err) == (1, True)
    with pytest.raises(TypeError):
        run("counts", "colours.csv", "--debug")


def test_labels_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "odd.csv").write_text("word,n\n\x1b[2Jgone,5\nplain,3\n")
    out = run("counts", "odd.csv").out
    assert ("\x1b" in out, "\\x1b[2Jgone" in out) == (False, True)


def test_exports_keep_formulas_as_text_and_numbers_as_numbers(tmp_path):
    labels = ["=1+1", "+1", "-x", "@SUM(A1)", "007"]
    table = pd.DataFrame({"=name": labels, "value": -1.5}, index=pd.Index(labels, name="@id"))
    for ending in ("csv", "xlsx", "parquet"):
        write_table(table, f"out.{ending}")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'@id", "'=name", "value"]
    assert rows == [[f"'{x}", f"'{x}", "-1.5"] for x in labels[:4]] + [["007", "007", "-1.5"]]
    sheet = load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["B"]] == [
        (text, "s") for text in ["=name", *labels]
    ]
    assert pd.read_parquet("out.parquet")["@id"].tolist() == labels


def test_the_demo_passes_its_checks_and_saves_its_pictures(tmp_path):
    fits = {fit["name"]: fit for fit in run_json("demo")["fits"]}
    assert [fits[name]["status"] for name in ("votes-nuts", "votes-advi", "penguins")] == [
        "ok",
        "approximate",
        "ok",
    ]
    assert fits["topics"]["status"] in ("ok", "multimodal")
    assert {path.stem for path in (tmp_path / "stickbreak-demo").glob("*.png")} == set(fits)
