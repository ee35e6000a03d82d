"""A command's file as validated data, with an account of what was used and left out."""

import logging
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import pandas as pd

from stickbreak.data.answers import as_answers
from stickbreak.data.cells import show, show_all
from stickbreak.data.columns import Kind, find_columns, id_column, require_numbers, set_aside
from stickbreak.data.counts import Counts, as_counts
from stickbreak.data.files import read_table
from stickbreak.data.measurements import as_measurements
from stickbreak.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class Account:
    """How a file was read."""

    file: str
    size: str = ""
    id: Any = None
    columns: list[Any] = field(default_factory=list)
    left_out: dict[Any, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"Read {self.file}: {self.size}.", *self.notes]
        if self.id is not None:
            lines.append(f"Rows are named by {show(self.id)}.")
        if self.columns:
            lines.append(f"Columns used: {show_all(self.columns, 30)}.")
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        if by_reason:
            parts = (f"{show_all(names, 20)} ({reason})" for reason, names in by_reason.items())
            lines.append(f"Left out: {'; '.join(parts)}.")
        return "\n".join(lines)


def refuse(options: Namespace, names: str, where: str) -> None:
    """Refuse any of the options in ``names`` that was given, since it does not apply here."""
    for name in names.split():
        value = getattr(options, name, None)
        if value is not None and value is not False and value != []:
            raise InputError(f"--{name.replace('_', '-')} does not apply {where}.")


def open_table(options: Namespace, account: Account, text: list[str | None]) -> pd.DataFrame:
    """Read the command's file, with rows numbered from 1 and the ``text`` columns as written."""
    reader = logging.getLogger("stickbreak.data")
    heard = BufferingHandler(capacity=100)
    reader.addHandler(heard)
    reader.setLevel(logging.INFO)
    try:
        table = read_table(
            options.file,
            sep=_SEPARATOR_NAMES.get(options.sep, options.sep),
            decimal=options.decimal,
            encoding=options.encoding,
            skip=options.skip,
            header=options.header,
            quotes=not options.no_quotes,
            sheet=options.sheet,
            text=[name for name in text if name is not None],
            missing=getattr(options, "missing", ()),
        )
    finally:
        reader.removeHandler(heard)
    account.notes += [record.getMessage() for record in heard.buffer]
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def find_column(table: pd.DataFrame, name: str | None) -> Any:
    """Return the column that an option names, or None if the option was not given."""
    return None if name is None else find_columns(table, [name])[0]


def name_rows(
    table: pd.DataFrame, chosen: str | None, account: Account, reserved: list[Any]
) -> pd.DataFrame:
    """Index a table by the ``chosen`` column, or by an evident id that is not ``reserved``."""
    account.id = find_column(table, chosen)
    if chosen is None:
        account.id = id_column(table.drop(columns=reserved))
    return table if account.id is None else table.set_index(account.id)


def _listed(table: pd.DataFrame, names: list[str]) -> list[Any]:
    """Return the columns named by an option, which may separate them by spaces or commas."""
    whole = set(map(str, table.columns))
    return find_columns(
        table, [part for name in names for part in ([name] if name in whole else name.split(","))]
    )


def _choose(
    table: pd.DataFrame,
    options: Namespace,
    kind: Kind,
    account: Account,
    known: list[Any],
    covariates: list[Any],
) -> pd.DataFrame:
    """Return the columns of data, indexed by id. The ``known`` ones are used in any case."""
    exact, excluded = _listed(table, options.columns), _listed(table, options.exclude)
    wanted = list(dict.fromkeys([*exact, *known, *_listed(table, options.include)]))
    table = name_rows(table, options.id, account, [*wanted, *excluded, *covariates])
    left_out = dict.fromkeys(excluded, "as asked") | dict.fromkeys(covariates, "a covariate")
    rest = table.drop(columns=list(left_out), errors="ignore")
    if exact:
        left_out |= dict.fromkeys(rest.columns.difference(wanted, sort=False), "not asked for")
    else:
        left_out |= set_aside(rest, kind, keep=wanted)
    account.left_out = left_out
    account.columns = [name for name in table.columns if name not in left_out]
    if not account.columns:
        reasons = "; ".join(f"{show(name)} is {why}" for name, why in list(left_out.items())[:8])
        raise InputError(
            f"{options.file} has no column of {kind}: {reasons or 'it holds only ids'}. "
            "Name the columns with --columns, or the separator with --sep."
        )
    chosen = table[account.columns]
    if kind != "answers":
        for _, cells in chosen.select_dtypes(exclude=["number", "bool"]).items():
            require_numbers(cells)
    return chosen


def load_rows(options: Namespace, kind: Kind, fitted: Any = None) -> tuple[Any, Account]:
    """Read measurements or answers. New rows need just the columns of the ``fitted`` data."""
    account = Account(options.file)
    table = open_table(options, account, [options.id])
    if fitted is None:
        frame = _choose(table, options, kind, account, [], [])
        data = as_answers(frame) if kind == "answers" else as_measurements(frame)
    else:
        if fitted.columns.dtype.kind in "iu":  # fitted from an array, so matched by position
            frame = _choose(table, options, kind, account, [], [])
            frame = frame.set_axis(pd.RangeIndex(frame.shape[1]), axis=1)
        else:
            refuse(options, "columns include exclude", "here: the fit's own columns are used")
            account.columns = find_columns(table, fitted.columns)
            frame = name_rows(table, options.id, account, account.columns)[account.columns]
            frame = frame.set_axis(fitted.columns, axis=1)
        if kind == "answers":
            for name, levels in zip(frame.columns, fitted.levels, strict=False):
                frame[name] = _respell(frame[name], levels)
            data = as_answers(frame, fitted.columns, fitted.levels)
        else:
            for _, cells in frame.items():
                require_numbers(cells)
            data = as_measurements(frame, fitted.columns)
    gaps = int(frame.isna().to_numpy().sum())
    account.size = f"{len(frame):,} rows × {frame.shape[1]:,} columns, {gaps:,} gaps"
    return data, account


def load_counts(
    options: Namespace, covariates: tuple[str, ...] = (), categories: pd.Index | None = None
) -> tuple[Counts, pd.DataFrame | None, Account]:
    """Read counts in any layout, and the ``covariates`` of their rows.

    For new rows, ``categories`` are those of the fit.
    """
    account = Account(options.file)
    category, row, count = (getattr(options, name, None) for name in ("category", "row", "count"))
    table = open_table(options, account, [options.id, category, row])
    beside = getattr(options, "covariates", None) is None
    own = find_columns(table, covariates) if beside else []
    if category is None:
        refuse(options, "row count", "without --category")
        counts = _wide_counts(table, options, account, own, categories)
        row = account.id
    else:
        refuse(options, "id columns include exclude transpose", "to counts in long form")
        category, row, count = (find_column(table, name) for name in (category, row, count))
        counts = _long_counts(table, category, row, count, account)
        account.left_out |= dict.fromkeys(own, "a covariate")
    if categories is not None and categories.dtype.kind in "iu":
        counts = _by_number(counts, categories)
    elif categories is not None:
        named = pd.Index(_respell(counts.categories.to_series(), categories))
        if len(absent := categories.difference(named, sort=False)):
            account.notes.append(f"Counted as zero, since the file lacks them: {show_all(absent)}.")
        counts = Counts.from_matrix(counts.matrix, rows=counts.rows, categories=named)
    account.size = (
        f"{len(counts):,} {'row' if len(counts) == 1 else 'rows'} × "
        f"{len(counts.categories):,} categories, {counts.matrix.sum():,} counts"
    )
    if not covariates:
        return counts, None, account
    values = (
        _own_covariates(table, own, row) if beside else _covariates(options, covariates, counts)
    )
    return counts, values.set_axis(list(covariates), axis=1), account


def _wide_counts(
    table: pd.DataFrame,
    options: Namespace,
    account: Account,
    covariates: list[Any],
    categories: pd.Index | None,
) -> Counts:
    """Read a row per sample, or else the one list of counts or labels that the table is."""
    transpose = getattr(options, "transpose", False)
    rest = table.drop(columns=_listed(table, options.exclude))
    words = [name for name, dtype in rest.dtypes.items() if dtype.kind in "Ob"]
    if rest.shape[1] == len(words) and not options.columns:
        set_aside(rest, "counts")  # numbers spoiled by a typing slip are not labels to tally
        words = [name for name in words if name != id_column(rest) or len(words) == 1]
        if len(words) == 1 and (rest[words[0]].duplicated().any() or len(rest) < 10):
            return _long_counts(table, words[0], None, None, account)
        raise InputError(
            f"{options.file} has no counts. To tally labels, name their column with --category, "
            f"out of {show_all(rest.columns)}. If that shows cells run together, use --sep."
        )
    if len(words) == 1 and rest.shape[1] == 2 and not (options.columns or covariates):
        (count,) = rest.columns.drop(words)
        if rest[words[0]].is_unique:
            return _long_counts(table, words[0], None, count, account)
    fitted = set() if categories is None or transpose else set(map(_plain, categories))
    known = [name for name in rest.columns if _plain(name) in fitted and name != options.id]
    frame = _choose(table, options, "counts", account, known, covariates)
    if frame.shape[1] == 1 and options.command != "cluster":
        if words:
            raise InputError(
                f"{options.file} has one column of counts beside {show_all(words)}, as in long "
                f"form. Name the columns: --category COLUMN --count {frame.columns[0]}, and "
                "--row COLUMN if there are several samples."
            )
        return as_counts(frame.iloc[:, 0])
    return Counts.from_table(frame, transpose=transpose)


def _long_counts(
    table: pd.DataFrame, category: Any, row: Any, count: Any, account: Account
) -> Counts:
    account.id = row
    account.columns = [category] if count is None else [category, count]
    unused = table.columns.difference([row, *account.columns], sort=False)
    account.left_out = dict.fromkeys(unused, "not asked for")
    if count is None:
        account.notes.append(f"Each line counts once, under its {show(category)}.")
    else:
        require_numbers(table[count])
    return Counts.from_long(table, category=category, row=row, count=count)


def _own_covariates(table: pd.DataFrame, names: list[Any], row: Any) -> pd.DataFrame:
    """Return covariates that stand beside the counts. In long form a row's lines must agree."""
    if row is None:
        return table[names]
    values = table[list(dict.fromkeys([row, *names]))].drop_duplicates().set_index(row, drop=False)
    if values.index.has_duplicates:
        mixed = values.index[values.index.duplicated()].unique()
        raise InputError(f"The lines of {show_all(mixed)} disagree on {show_all(names)}.")
    return values[names]


def _covariates(options: Namespace, names: tuple[str, ...], counts: Counts) -> pd.DataFrame:
    """Return covariates from their own file, by the column that holds the ids of the counts."""
    path = Path(options.covariates)
    table = read_table(path, encoding=options.encoding)
    rows = counts.rows.to_series()
    for name in table.columns:
        ids = _respell(table[name], counts.rows)
        if not isinstance(counts.rows, pd.RangeIndex) and rows.isin(ids).all():
            return table.set_axis(pd.Index(ids))[find_columns(table, names)].loc[counts.rows]
    raise InputError(
        f"No column of {path} holds all the ids of the counts ({show_all(counts.rows, 4)}). "
        "Give both files a column of ids, and see --id."
    )


def _by_number(counts: Counts, categories: pd.Index) -> Counts:
    """Match a fit's numbered categories: by number if the file has them, or else by position."""
    named = pd.Index(_respell(counts.categories.to_series(), categories))
    matched = named if named.isin(categories).all() else None
    return Counts.from_matrix(counts.matrix, rows=counts.rows, categories=matched)


def _plain(label: Any) -> str:
    is_whole = isinstance(label, float) and label.is_integer()
    return str(int(label) if is_whole else label)


def _respell(labels: pd.Series, known: pd.Index) -> pd.Series:
    """Return labels as the ``known`` ones that print alike, since a file has no types to go by."""
    spelled = {_plain(label): label for label in known}
    return labels.astype(object).map(lambda label: spelled.get(_plain(label), label))
