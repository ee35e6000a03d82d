"""A part's jobs, in a module that worker processes can import."""

import importlib
import time
import traceback
import warnings
from functools import partial

import stickbreak as sb

NEED_DATA = ("mixtures", "topics", "counts")


def _published(part, folder):
    return importlib.import_module(f"validation.{part}").checks(folder)


def jobs_of(part, folder):
    """Return a part's functions that each give rows of (case, expected, found, passed)."""
    if part in NEED_DATA:
        return [partial(_published, part, folder)]
    return importlib.import_module(f"validation.{part}").jobs()


def run(job):
    """Return a job's rows and CPU seconds. An error is one more row, so the rest still run."""
    rows, start = [], time.process_time()
    with warnings.catch_warnings():
        # A failed check is a row of the table, and many here are meant to fail.
        warnings.simplefilter("ignore", sb.CheckWarning)
        try:
            rows.extend(job())
        except Exception as error:
            traceback.print_exc()
            rows.append(("An error stopped a case", "no error", repr(error), False))
    return rows, time.process_time() - start
