"""What the benchmark scripts share: their arguments, a stopwatch and the rows that they print."""

import argparse
import time
from pathlib import Path


def timed(job, *arguments, **options):
    """Return the wall seconds that a call takes, and its result."""
    began = time.perf_counter()
    result = job(*arguments, **options)
    return time.perf_counter() - began, result


def row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def main(description, cases, columns=("Work", "stickbreak", "Peer", "Ratio", "Target")):
    """Run the cases named on the command line, or all. Each is called as ``case(data, quick)``."""
    names = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", choices=list(names), help="default: all")
    parser.add_argument("--data", type=Path, required=True, help="folder of benchmark data")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    arguments = parser.parse_args()
    row(*columns)
    row(*["---"] * len(columns))
    for name in arguments.cases or names:
        names[name](arguments.data, arguments.quick)
