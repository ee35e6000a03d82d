"""A command's file or folder as documents."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from stickbreak.cli.inputs import (
    Account,
    find_column,
    listed_columns,
    name_rows,
    open_table,
    refuse,
)
from stickbreak.data.cells import show_all
from stickbreak.data.columns import set_aside, text_column
from stickbreak.data.corpus import Corpus
from stickbreak.data.corpus_files import corpus_format, read_documents
from stickbreak.data.corpus_sources import has_documents, is_count_table
from stickbreak.data.files import open_text


def load_documents(options: Namespace, fitted: Corpus | None = None) -> tuple[Corpus, Account]:
    """Read a corpus. New documents are split and counted as the ``fitted`` ones were."""
    account = Account(options.file)
    form = options.format or corpus_format(options.file)
    if form == "table":
        usual = None if fitted is None else fitted.reading.text_column
        source, found = _from_table(options, account, usual)
    else:
        for_tables = "text id where exclude sep decimal skip header no_quotes sheet"
        refuse(options, for_tables, f"to the {form} format. For a table, add --format table")
        source, found = read_documents(options.file, form, options.vocabulary, options.encoding, {})
        if form == "lines" and source.str.strip().str.contains("\t").all():
            account.notes.append("Every line has a tab. If this is a table, use --format table.")
    if fitted is None:
        corpus = Corpus(source, **found, **_word_options(options))
    else:
        if isinstance(source, pd.DataFrame) and "text" in found:
            source = source[found["text"]]
        is_text = isinstance(source, pd.Series)
        corpus = fitted.align(source if is_text else Corpus(source, **found))
        account.notes.append(f"{corpus.dropped_share:.1%} of the words are new to the fit.")
    account.size = repr(corpus).removeprefix("Corpus(").removesuffix(")")
    return corpus, account


def _from_table(
    options: Namespace, account: Account, usual: Any
) -> tuple[pd.DataFrame, dict[str, Any]]:
    table = open_table(options, account, [options.id, options.text])
    words = None if options.vocabulary is None else _words(options.vocabulary, options.encoding)
    account.left_out = dict.fromkeys(listed_columns(table, options.exclude), "as asked")
    table = table.drop(columns=list(account.left_out))
    text = usual if has_documents(table, usual) else None
    if options.text is not None:
        text = find_column(table, options.text)
    if text is None and is_count_table(table, find_column(table, options.id)):
        return _word_counts(name_rows(table, options.id, account, []), account), {
            "vocabulary": words
        }
    text = text_column(table) if text is None else text
    account.columns = [text]
    return name_rows(table, options.id, account, [text]), {"text": text, "vocabulary": words}


def _word_counts(table: pd.DataFrame, account: Account) -> pd.DataFrame:
    """Leave out row numbers and totals. A column such as ``year`` may well be a word."""
    reasons = set_aside(table, "counts")
    account.left_out |= {x: why for x, why in reasons.items() if why in ("row numbers", "a total")}
    if doubtful := [name for name in reasons if name not in account.left_out]:
        account.notes.append(f"Counted as words: {show_all(doubtful)}. If not, use --exclude.")
    account.columns = [name for name in table.columns if name not in account.left_out]
    return table[account.columns]


def _words(path: str, encoding: str) -> list[str]:
    with open_text(path, encoding) as stream:
        return [line.strip() for line in stream if line.strip()]


def _word_options(options: Namespace) -> dict[str, Any]:
    names = ("min_documents", "max_share", "max_words", "phrases")
    chosen = {name: getattr(options, name) for name in names}
    if (stop_words := options.stop_words) == "none":
        chosen["stop_words"] = None
    elif stop_words is not None:
        is_file = Path(stop_words).is_file() or Path(stop_words).suffix
        chosen["stop_words"] = _words(stop_words, options.encoding) if is_file else stop_words
    return chosen
