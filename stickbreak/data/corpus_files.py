"""Reading documents from files and folders."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data.cells import show, show_all
from stickbreak.data.columns import id_column, text_column
from stickbreak.data.corpus_sources import as_vocabulary, is_count_table, numbered_cells
from stickbreak.data.files import COMPRESSED, open_text, read_table, table_format
from stickbreak.errors import InputError
from stickbreak.limits import require_memory

FORMATS = ("folder", "lines", "table", "uci", "ldac", "mm")
#: Lines of a UCI file that are parsed at a time.
UCI_LINES = 2**21

_TEXT_FILES = ("", ".txt", ".text", ".md", ".rst")
_BY_SUFFIX = {".mm": "mm", ".mtx": "mm", ".ldac": "ldac", ".lda-c": "ldac", ".dat": "ldac"}


def uncompressed(path: Path) -> Path:
    """Return the path without a suffix that says how it is compressed."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def corpus_format(path: str | PathLike[str]) -> str:
    """Return which of ``FORMATS`` a path's name stands for."""
    path = Path(path)
    if path.is_dir():
        return "folder"
    if path.name.startswith("docword.") or uncompressed(path).suffix.lower() == ".uci":
        return "uci"
    return _BY_SUFFIX.get(
        uncompressed(path).suffix.lower(), "table" if table_format(path) else "lines"
    )


def _content(path: Path, encoding: str) -> str:
    with open_text(path, encoding=encoding) as stream:
        return stream.read()


def numbered_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers."""
    empty = True
    with open_text(path, encoding=encoding) as stream:
        for number, line in enumerate(stream, 1):
            if not line.isspace():
                empty = False
                yield number, line.removesuffix("\n")
    if empty:
        raise InputError(f"{path} is empty.")


def lines_column(lines: Iterable[tuple[int, str]]) -> pd.Series:
    """Return numbered lines as documents."""
    return pd.Series(dict(lines), dtype=object).rename_axis("line")


def text_files(path: Path) -> list[Path]:
    """Return the relative path of each text file in a folder."""
    names = sorted(
        name
        for name in (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        if (uncompressed(name).suffix.lower() in _TEXT_FILES or name.suffix[1:].isdigit())
        and not any(part.startswith(".") for part in name.parts)
    )
    if not names:
        raise InputError(f"{path} holds no text files ({', '.join(_TEXT_FILES[1:])} or no suffix).")
    return names


def files_table(path: Path, names: list[Path], encoding: str) -> pd.DataFrame:
    """Return each file's text by its relative path, with the subfolder that it is in."""
    columns = {
        "text": [_content(path / name, encoding) for name in names],
        "folder": [name.parent.as_posix() for name in names],
    }
    return pd.DataFrame(columns, pd.Index([name.as_posix() for name in names], name="file"))


def _require_room(path: Path, n_documents: int) -> None:
    require_memory(
        64.0 * n_documents, f"{path}, with {n_documents:,} documents,", "Check its header."
    )


def _uci_numbers(path: Path, stream: TextIO, n_lines: int, width: int) -> np.ndarray:
    try:
        # Too few lines are reported by the caller, against the header.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            numbers = np.loadtxt(stream, dtype=np.int64, ndmin=2, max_rows=n_lines)
        if numbers.size and numbers.shape[1] != width:
            raise ValueError(f"a line has {numbers.shape[1]} numbers in place of {width}")
    except UnicodeError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not in UCI bag-of-words format: {error}") from error
    return numbers.reshape(-1, width)


def uci_cells(path: Path, encoding: str) -> Iterator[sp.coo_array]:
    """Yield the cells of a UCI file some lines at a time, each time in the whole corpus's shape.

    Three header lines give the documents, words and cells, and each other line is
    "document word count", numbered from 1.
    """
    with open_text(path, encoding=encoding) as stream:
        header = _uci_numbers(path, stream, 3, 1).ravel().tolist()
        if len(header) < 3 or min(header) < 1:
            raise InputError(f"{path} is not in UCI bag-of-words format: it lacks the header.")
        shape, done = (header[0], header[1]), 0
        _require_room(path, max(shape))
        while len(cells := _uci_numbers(path, stream, UCI_LINES, 3)):
            outside = ((cells[:, :2] < 1) | (cells[:, :2] > shape)).any(axis=1)
            if outside.any():
                raise InputError(
                    f"Line {done + outside.argmax() + 4:,} of {path} is outside the header's "
                    f"{shape[0]:,} documents and {shape[1]:,} words, which are numbered from 1."
                )
            done += len(cells)
            yield sp.coo_array((cells[:, 2].copy(), tuple(cells[:, :2].T - 1)), shape)
    if done != header[2]:
        raise InputError(
            f"{path} should have {header[2]:,} lines of three numbers after its header, "
            f"but has {done:,}. It may be cut short."
        )


def _uci(path: Path, encoding: str, vocabulary: pd.Index | None) -> sp.coo_array:
    parts = list(uci_cells(path, encoding))
    counts, rows, columns = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("data", "row", "col")
    )
    return sp.coo_array((counts, (rows, columns)), parts[0].shape)


def ldac_cells(
    path: Path, lines: Iterable[tuple[int, str]], vocabulary: pd.Index | None
) -> sp.coo_array:
    """Read a document a line: its number of distinct words, then "word:count" from 0."""
    documents = []
    for number, line in lines:
        try:
            values = np.array(line.replace(":", " ").split(), dtype=np.int64)
            if len(values) != 1 + 2 * values[0] or line.count(":") != values[0]:
                raise ValueError("its first number is not its number of word:count pairs")
        except (ValueError, OverflowError, IndexError) as error:
            raise InputError(
                f"Line {number} of {path}, {show(line)}, is not in LDA-C format: {error}. "
                "For one text a line, give the format 'lines'."
            ) from error
        documents.append(values[1:].reshape(-1, 2))
    rows = np.repeat(np.arange(len(documents)), [len(pairs) for pairs in documents])
    columns, counts = np.concatenate(documents).T
    return numbered_cells(rows, columns, counts, len(documents), vocabulary)


def _ldac(path: Path, encoding: str, vocabulary: pd.Index | None) -> sp.coo_array:
    return ldac_cells(path, numbered_lines(path, encoding), vocabulary)


def _matrix_market(path: Path, encoding: str, vocabulary: pd.Index | None) -> Any:
    """Read a matrix whose rows are documents."""
    from scipy.io import mminfo, mmread

    content = _content(path, encoding).encode()
    try:
        n_documents, n_words, n_cells = mminfo(io.BytesIO(content))[:3]
        if n_cells > len(content):
            raise ValueError(f"it is too short for the {n_cells:,} cells in its header")
        matrix = mmread(io.BytesIO(content), spmatrix=False)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not in Matrix Market format: {error}") from error
    _require_room(path, max(n_documents, n_words))
    return matrix


_MATRIX_READERS: dict[str, Callable[[Path, str, pd.Index | None], Any]] = {
    "uci": _uci,
    "ldac": _ldac,
    "mm": _matrix_market,
}


def _vocabulary_beside(path: Path) -> Path | None:
    plain = uncompressed(path)
    names = [f"{plain.name}.vocab", f"{plain.stem}.vocab"]
    if plain.name.startswith("docword."):
        names.insert(0, plain.name.replace("docword.", "vocab.", 1))
    beside = (path.with_name(name + end) for name in names for end in ("", *COMPRESSED))
    return next((file for file in beside if file.is_file()), None)


def _read_vocabulary(path: Path, encoding: str) -> list[str]:
    return [line.strip() for line in _content(path, encoding).rstrip().split("\n")]


def format_and_words(
    path: Path, format: str | None, vocabulary: Any, encoding: str
) -> tuple[str, pd.Index | None]:
    """Return a path's format, and the vocabulary that is given or lies beside its counts."""
    format = format or corpus_format(path)
    if format not in FORMATS:
        raise InputError(f"format must be one of {show_all(FORMATS)}, not {show(format)}.")
    if vocabulary is None and format in _MATRIX_READERS:
        vocabulary = _vocabulary_beside(path)
    if isinstance(vocabulary, str | PathLike):
        vocabulary = _read_vocabulary(Path(vocabulary), encoding)
    return format, as_vocabulary(vocabulary)


def read_documents(
    path: str | PathLike[str], format: str | None, vocabulary: Any, encoding: str, options: Any
) -> tuple[Any, dict[str, Any]]:
    """Return a path's documents, and ``options`` with what else ``Corpus`` must be told."""
    path = Path(path).expanduser()
    format, words = format_and_words(path, format, vocabulary, encoding)
    options = options | {"vocabulary": words}
    if format in _MATRIX_READERS:
        return _MATRIX_READERS[format](path, encoding, words), options
    if format == "lines":
        return lines_column(numbered_lines(path, encoding)), options
    if format == "folder":
        table = files_table(path, text_files(path), encoding)
        flat = (table["folder"] == ".").all()
        return table[["text"]] if flat else table, options | {"text": "text"}
    named = [name for name in (options.get("text"), options.get("ids")) if isinstance(name, str)]
    table = read_table(path, encoding=encoding, text=named)
    if options.get("text") is None:
        if is_count_table(table, named[0] if named else None):
            ids = options.get("ids")
            return table, options | {"ids": id_column(table) if ids is None else ids}
        options["text"] = text_column(table)
    if options.get("ids") is None:
        options["ids"] = id_column(table.drop(columns=[options["text"]]))
    return table, options
