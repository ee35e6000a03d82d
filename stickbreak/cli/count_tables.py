"""A command's file as counts: wide, transposed, in long form, or labels to tally."""

from argparse import Namespace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from stickbreak.cli.inputs import (
    Account,
    as_written,
    choose_columns,
    find_column,
    listed_columns,
    name_rows,
    open_table,
    refuse,
    respell,
)
from stickbreak.data.cells import is_unlabelled, require_unique, show, show_all
from stickbreak.data.columns import (
    find_columns,
    is_id_name,
    match_names,
    plain_name,
    require_numbers,
    set_aside,
)
from stickbreak.data.counts import Counts, as_counts
from stickbreak.data.files import read_table
from stickbreak.errors import InputError

_COUNT_NAMES = ("count", "counts", "freq", "frequency", "reads", "abundance")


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
    try:
        own = find_columns(table, covariates) if beside else []
    except InputError as error:
        raise InputError(f"{error} For covariates in another file, use --covariates.") from error
    if category is None:
        refuse(options, "row count", "without --category")
        counts = _wide_counts(table, options, account, own, categories)
        row = account.id
    else:
        refuse(options, "id columns include exclude transpose", "to counts in long form")
        category, row, count = (find_column(table, name) for name in (category, row, count))
        counts = _long_counts(table, category, row, count, account)
        account.left_out |= dict.fromkeys(own, "a covariate")
    if categories is None:
        names = counts.categories.map(as_written)
        counts = Counts.from_matrix(counts.matrix, rows=counts.rows, categories=names)
        _note_look_alikes(names, account)
    elif is_unlabelled(categories):
        counts = _by_number(counts, categories)
    else:
        named = pd.Index(respell(counts.categories.to_series(), categories))
        forgiven = pd.Index(match_names(named, categories.difference(named, sort=False)))
        named = named.where(named.isin(categories), forgiven)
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
        _own_covariates(table, own, row)
        if beside
        else _covariates(options, covariates, counts, row is not None or options.transpose)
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
    rest = table.drop(columns=listed_columns(table, options.exclude))
    fitted = set() if categories is None or transpose else set(map(plain_name, categories))
    known = [name for name in rest.columns if plain_name(name) in fitted and name != options.id]
    if covariates and fitted and not known:
        # Covariates alone ask what shares to expect before anything is counted.
        rows = name_rows(table, options.id, account, covariates).index
        account.columns = covariates
        return Counts.from_table(pd.DataFrame(0, rows, categories))
    is_open = not (options.columns or options.include or options.id or covariates or known)
    if is_open and (listed := _one_list(rest, options.file)):
        return _long_counts(table, listed[0], None, listed[1], account)
    frame = choose_columns(table, options, "counts", account, known, covariates)
    if frame.shape[1] > 1 or known:
        return Counts.from_table(frame, transpose=transpose)
    if table.shape[1] > 1 and account.id is None and not options.columns:
        raise _looks_long(options.file, table, frame.columns[0])
    account.notes.append("Each line is one category's count. To tally values, use --category.")
    return as_counts(frame.iloc[:, 0])


def _one_list(table: pd.DataFrame, file: str) -> tuple[Any, Any] | None:
    """Return the columns of categories and of counts, if a table is plainly one such list.

    Labels that are still to be tallied have no column of counts.
    """
    words = [name for name, dtype in table.dtypes.items() if dtype.kind in "Ob"]
    numbers = table.columns.drop(words)
    named = [name for name in numbers if name == "n" or str(name).lower() in _COUNT_NAMES]
    if not named and (len(numbers) <= 1 < len(words) or not len(numbers)):
        set_aside(table, "counts")  # numbers spoiled by a typing slip are not labels
    if all(map(is_id_name, numbers)):
        labels = [name for name in words if len(words) == 1 or not is_id_name(name)]
        if len(labels) == 1 and table[labels[0]].astype(str).duplicated().any():
            return labels[0], None
        raise InputError(
            f"{file} has no column of counts. To tally labels, name their column with --category, "
            f"out of {show_all(table.columns)}. If that shows cells run together, use --sep."
        )
    counts = numbers if len(numbers) == 1 else named if table.shape[1] <= 5 else []
    if len(counts) != 1 or table.shape[1] == 1:
        return None
    first = table.columns.drop(counts)[0]
    is_list = first in words and not is_id_name(first) and table[first].astype(str).is_unique
    if table.shape[1] > 2 and not (named and is_list):
        raise _looks_long(file, table, counts[0])
    return first, counts[0]


def _looks_long(file: str, table: pd.DataFrame, count: Any) -> InputError:
    return InputError(
        f"{file} seems to be in long form, with its counts in {show(count)}. Name the columns, "
        f"out of {show_all(table.columns)}: --category COLUMN --count COLUMN, and --row COLUMN "
        "if there are several samples. If it is a row per sample, use --columns."
    )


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
        keys = [category] if row is None else [row, category]
        if repeats := table[keys].astype(str).duplicated().sum():
            account.notes.append(
                f"{repeats:,} lines repeat an earlier line's {show_all(keys)}, and are added to it."
                + " To keep one group of lines, use --where COLUMN=VALUE." * bool(len(unused))
            )
    return Counts.from_long(table, category=category, row=row, count=count)


def _note_look_alikes(names: pd.Index, account: Account) -> None:
    """Point out categories that may be one, mistyped. They stay apart, since case can matter."""
    plain = pd.Index([plain_name(normalize("NFKC", name)).rstrip(".") for name in names])
    if plain.has_duplicates:
        alike = names[plain.duplicated(keep=False)]
        account.notes.append(f"Counted apart, although they look alike: {show_all(alike)}.")


def _own_covariates(table: pd.DataFrame, names: list[Any], row: Any) -> pd.DataFrame:
    """Return covariates that stand beside the counts. In long form a row's lines must agree."""
    if row is None:
        return table[names]
    values = table[list(dict.fromkeys([row, *names]))].drop_duplicates().set_index(row, drop=False)
    if values.index.has_duplicates:
        mixed = values.index[values.index.duplicated()].unique()
        raise InputError(f"The lines of {show_all(mixed)} disagree on {show_all(names)}.")
    return values[names]


def _covariates(
    options: Namespace, names: tuple[str, ...], counts: Counts, has_ids: bool
) -> pd.DataFrame:
    """Return covariates from their own file, by the column that holds the ids of the counts."""
    path = Path(options.covariates)
    table = read_table(
        path, decimal=options.decimal, encoding=options.encoding, missing=options.missing
    )
    rows = counts.rows.to_series()
    for name in sorted(table.columns, key=lambda name: name != counts.rows.name):
        ids = respell(table[name], counts.rows)
        if has_ids and rows.isin(ids).all():
            require_unique(pd.Index(ids[ids.isin(rows)]), f"line of {path}")
            return table.set_axis(pd.Index(ids))[find_columns(table, names)].loc[counts.rows]
    raise InputError(
        f"No column of {path} holds all the ids of the counts ({show_all(counts.rows, 4)}). "
        "Give both files a column of ids, and see --id."
    )


def _by_number(counts: Counts, categories: pd.Index) -> Counts:
    """Match an unlabelled fit's categories: by number if the file has them, or else by position."""
    named = pd.Index(respell(counts.categories.to_series(), categories))
    matched = named if named.isin(categories).all() else None
    return Counts.from_matrix(counts.matrix, rows=counts.rows, categories=matched)
