"""The commands and their options. It imports nothing heavy, so that ``--help`` is instant."""

from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any, NoReturn

from stickbreak.errors import InputError

EXIT_CODES = (
    "Exit codes: 0 done, 2 bad input, 3 the check failed, 130 interrupted, 1 an internal fault."
)
_TABLES = "CSV, TSV, Excel, JSON Lines or Parquet"
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def build_parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(
        prog="stickbreak",
        description="Fit Dirichlet-family Bayesian models to a file, and say whether the "
        "posterior can be trusted. Start with 'stickbreak demo'.",
        epilog=f"'stickbreak COMMAND --help' lists a command's options. {EXIT_CODES}",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, add_options, purpose, example in (
        ("demo", _demo, "fit and check three models on bundled data", ""),
        ("counts", _counts, "estimate the shares of categories from counts", "votes.csv"),
        ("cluster", _cluster, "find clusters among a table's rows", "birds.csv --out birds.nc"),
        ("topics", _topics, "find the topics of documents", "posts.jsonl --topics 20"),
        ("report", _report, "write a saved fit as one HTML page", "birds.nc"),
        ("predict", _predict, "apply a saved fit to new rows", "birds.nc new_birds.csv"),
        ("resume", _resume, "continue a saved Gibbs fit or a checkpoint", "birds.nc --out more.nc"),
    ):
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}. Example: stickbreak {name} {example}",
            usage=None if name in ("demo", "report") else f"%(prog)s {_OPERANDS[name]} [options]",
            epilog=EXIT_CODES,
            allow_abbrev=False,
        )
        add_options(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.add_argument("--debug", action="store_true", help="show an error's traceback")
    return parser


_OPERANDS = {
    "counts": "FILE",
    "cluster": "FILE",
    "topics": "PATH (--topics K | --hdp)",
    "predict": "FIT FILE",
    "resume": "FIT",
}


def _demo(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--out",
        metavar="FOLDER",
        default="stickbreak-demo",
        help="where the pictures go (default: %(default)s)",
    )
    add("--seed", type=int, default=1, metavar="N", help="the random seed (default: 1)")


def _counts(command: ArgumentParser) -> None:
    command.add_argument("file", metavar="FILE", help=f"counts or labels to tally, as {_TABLES}")
    add = command.add_argument_group("model").add_argument
    add(
        "--model",
        choices=("pooled", "hierarchical", "mixture"),
        help="pooled (the default): all rows share one set of shares; hierarchical: each row has "
        "its own; mixture: rows fall into types",
    )
    add(
        "--alpha",
        nargs="+",
        metavar="A",
        help="pooled: the prior count of every category (default: 1), or of each, as in "
        "'red=3 green=2'; mixture: the total concentration (default: learned)",
    )
    add("--formula", help="covariates of a hierarchical model, such as 'age + site'")
    add("--types", type=int, metavar="K", help="a mixture's number of types (default: learned)")
    _count_layout(command, _columns(command))
    _fitting(command, "the shares, a formula's effects or each row's type")


def _cluster(command: ArgumentParser) -> None:
    command.add_argument("file", metavar="FILE", help=f"a row for each item, as {_TABLES}")
    add = command.add_argument_group("model").add_argument
    add(
        "--component",
        choices=("gaussian", "diagonal", "poisson", "categorical", "multinomial"),
        help="what a cluster is: a Gaussian, one without correlations, a rate for each count, "
        "chances for each answer, or shares of each row's total (default: gaussian, or "
        "categorical if the file holds only choices)",
    )
    add("--clusters", type=int, metavar="K", help="at most K clusters (default: no limit)")
    add("--alpha", type=float, metavar="A", help="the total concentration (default: learned)")
    add("--discount", type=float, metavar="D", help="Pitman-Yor discount, from 0 to below 1")
    _columns(command)
    _fitting(command, "each row's cluster and probabilities")


def _topics(command: ArgumentParser) -> None:
    command.add_argument(
        "file",
        metavar="PATH",
        help=f"a folder of text files, a file with a document on each line, a table ({_TABLES}), "
        "or counts in UCI, LDA-C or Matrix Market format",
    )
    model = command.add_argument_group("model")
    number = model.add_mutually_exclusive_group(required=True).add_argument
    number("--topics", type=int, metavar="K", help="LDA with K topics")
    number("--hdp", action="store_true", help="learn the number of topics")
    add = model.add_argument
    add("--alpha", type=float, metavar="A", help="LDA: per topic; HDP: a total (default: learned)")
    add("--eta", type=float, metavar="E", help="the prior count of each word (default: learned)")
    add(
        "--seed-words",
        action="append",
        metavar="NAME=WORD,WORD",
        help="lean an LDA topic towards these words; repeat it for each topic",
    )
    add = command.add_argument_group("words").add_argument
    add(
        "--stop-words",
        metavar="WHICH",
        help="a language, a file with a word on each line, or 'none' (default: by the text)",
    )
    add("--min-documents", type=int, metavar="N", help="drop words that are in fewer documents")
    add("--max-share", type=float, metavar="S", help="drop words in a larger share of documents")
    add("--max-words", type=int, metavar="N", help="keep only the most frequent words")
    add("--phrases", action="store_true", help="join frequent pairs, such as new_york")
    documents = command.add_argument_group("documents")
    _rows(documents)
    documents.add_argument(
        "--exclude", **_NAMES, metavar="COLUMN", help="columns of a table that are not words"
    )
    _document_layout(documents)
    _fitting(command, "each document's topic shares")


def _report(command: ArgumentParser) -> None:
    command.add_argument("fit", metavar="FIT", help="a fit saved with --out")
    command.add_argument("--out", metavar="PAGE.html", help="default: the fit's name, with .html")


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("fit", metavar="FIT", help="a fit saved with --out")
    add("file", metavar="FILE", help="new rows or documents, laid out as for fitting")
    add("--out", metavar="TABLE", help=".csv, .tsv, .xlsx or .parquet (default: print CSV)")
    add("--score", action="store_true", help="give each row's log predictive probability instead")
    _count_layout(command, _columns(command))
    _document_layout(command.add_argument_group("documents"))
    _file(command)


def _resume(command: ArgumentParser) -> None:
    command.add_argument("fit", metavar="FIT", help="a fit saved with --out, or a checkpoint")
    run = command.add_argument_group("run")
    run.add_argument(
        "--draws",
        type=int,
        metavar="N",
        help="draws to add to each chain (default: finish the run, or double a finished one)",
    )
    _long_run(run)
    _outputs(command, "the fit's main table")


def _rows(group: Any) -> None:
    group.add_argument("--id", metavar="COLUMN", help="the column that names the rows")
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only the lines that have this value; repeat it for more columns",
    )


def _columns(command: ArgumentParser) -> Any:
    group = command.add_argument_group(
        "rows and columns", "Ids, labels and totals are left out, and the columns used are printed."
    )
    _rows(group)
    group.add_argument("--columns", **_NAMES, metavar="COLUMN", help="use exactly these")
    group.add_argument("--exclude", **_NAMES, metavar="COLUMN", help="leave these out too")
    group.add_argument(
        "--include", **_NAMES, metavar="COLUMN", help="use these although they would be left out"
    )
    group.add_argument(
        "--missing", **_NAMES, metavar="WORD", help="more cells that mark a gap, such as -999"
    )
    return group


def _count_layout(command: ArgumentParser, columns: Any) -> None:
    columns.add_argument(
        "--transpose", action="store_true", help="the counts have a row for each category"
    )
    columns.add_argument(
        "--covariates",
        metavar="FILE",
        help="a table of the formula's columns, matched by id (default: they are in FILE)",
    )
    add = command.add_argument_group("counts in long form").add_argument
    add("--category", metavar="COLUMN", help="the column that names each line's category")
    add("--row", metavar="COLUMN", help="the column that names its sample (default: one sample)")
    add("--count", metavar="COLUMN", help="the column of counts (default: each line counts once)")


def _document_layout(group: Any) -> None:
    add = group.add_argument
    add("--text", metavar="COLUMN", help="a table's column of documents")
    add(
        "--format",
        choices=("folder", "lines", "table", "uci", "ldac", "mm"),
        help="default: by the file's name",
    )
    add("--vocabulary", metavar="FILE", help="the words, one on each line")


def _file(command: ArgumentParser) -> None:
    add = command.add_argument_group(
        "reading the file", "These are needed only where a message asks for them."
    ).add_argument
    add("--sep", metavar="CHARACTER", help="what separates cells, such as ';', 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--skip", type=int, metavar="N", help="the number of lines above the table")
    add("--header", action=BooleanOptionalAction, help="whether the first row holds names")
    add("--no-quotes", action="store_true", help="quotation marks are ordinary characters")
    add("--sheet", metavar="NAME", help="a workbook's sheet (default: the first)")


def _fitting(command: ArgumentParser, exported: str) -> None:
    _outputs(command, exported)
    run = command.add_argument_group("run")
    add = run.add_argument
    add("--seed", type=int, metavar="N", help="the random seed (default: a new one, printed)")
    add(
        "--method",
        choices=("auto", "exact", "nuts", "advi", "gibbs", "vi", "map"),
        default="auto",
        help="auto is the closed form or else exact MCMC; advi, vi and map approximate",
    )
    add("--draws", type=int, metavar="N", help="draws kept by each chain")
    add("--tune", type=int, metavar="N", help="steps discarded first, or an optimiser's most steps")
    add("--thin", type=int, metavar="N", help="steps for each draw")
    add("--chains", type=int, metavar="N", help="the number of chains, or an optimiser's restarts")
    add("--target-accept", type=float, metavar="P", help="for nuts; raise it against divergences")
    _long_run(run)
    _file(command)


def _long_run(group: Any) -> None:
    add = group.add_argument
    add("--cores", type=int, metavar="N", help="chains run at once; it never changes the result")
    add("--checkpoint", metavar="FILE", help="keep a Gibbs run's state here, and go on from it")
    add(
        "--until-ok",
        type=float,
        metavar="SECONDS",
        help="lengthen a Gibbs run until its check is ok, within this time",
    )


def _outputs(command: ArgumentParser, exported: str) -> None:
    add = command.add_argument_group("files to write").add_argument
    add("--out", metavar="FIT.nc", help="the fit, for 'report', 'predict' and 'resume'")
    add("--export", metavar="TABLE", help=f"{exported}, as .csv, .tsv, .xlsx or .parquet")
    add("--plot", metavar="PICTURE", help="the main picture, as .png, .svg or .pdf")
    add("--report", metavar="PAGE.html", help="a page to hand to a colleague")
