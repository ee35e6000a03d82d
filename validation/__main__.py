"""Run the validation, print its rows as they come, and write them to the docs."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from validation.running import NEED_DATA, jobs_of, run

PAGE = Path(__file__).parents[1] / "docs" / "validation.md"
INTRODUCTION = """# Validation

One command writes this page, and exits with 1 if any row fails:

```sh
uv run --group peers python -m validation --data FOLDER
```

`FOLDER` holds the public data sets and published results that the last three parts read. Name
parts to run only those, as in `python -m validation calibration planted`. Every run is seeded.
[Diagnostics](diagnostics.md) explains the tools that the first three parts use.
"""
#: Each part's title and opening words. The last three read the data folder.
PARTS = {
    "calibration": (
        "Calibration",
        "Each exact runner fits data simulated from its model's prior. A p-value allows for all "
        "the tests in its row, and a row fails under 0.01 divided by the number of calibrations. "
        "Where NUTS must compile a graph for each data set, one tiny fit is instead held against "
        "enumeration (`exact`) or against the calibrated `gibbs`.",
    ),
    "planted": (
        "Planted bugs",
        "Plain PyMC where it is known to go wrong, and short NumPy samplers, each with one common "
        "mistake and without it.",
    ),
    "false_alarms": ("False alarms", "Right samplers, checked again and again under new seeds."),
    "mixtures": (
        "Mixtures",
        "Published posteriors, samples of one Gaussian, and public tables. The last seven tables "
        "were picked because chains mix slowly on them. Their density is also held against the "
        "best of three `BayesianGaussianMixture` fits. A row fails if the fit's own check does, "
        "however good its density.",
    ),
    "topics": ("Topic models", "Corpora with known topics."),
    "counts": ("Count tables", "Published fits, and planted effects."),
}


def _section(part, rows):
    title, opening = PARTS[part]
    lines = [
        f"{title}\n",
        f"{opening}\n",
        "| Case | Expected | Found | Result |",
        "|---|---|---|---|",
    ]
    for *cells, passed in rows:
        texts = [" ".join(str(cell).split()).replace("|", r"\|") for cell in cells]
        lines.append(f"| {' | '.join(texts)} | {'pass' if passed else '**FAIL**'} |")
    return "\n".join(lines) + "\n"


def _write(page, part, rows):
    """Replace one part's section, and keep those of the parts that did not run."""
    earlier = page.read_text(encoding="utf-8").split("\n## ")[1:] if page.exists() else []
    sections = {text.partition("\n")[0]: text for text in [*earlier, _section(part, rows)]}
    ordered = [sections[title] for title, _ in PARTS.values() if title in sections]
    page.write_text("\n## ".join([INTRODUCTION, *ordered]), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the public data sets")
    parser.add_argument("--page", type=Path, default=PAGE, help="the Markdown file to update")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 8))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    parts = [part for part in PARTS if part in (options.parts or PARTS)]
    if set(parts) & set(NEED_DATA) and not (options.data and options.data.is_dir()):
        parser.error(f"{', '.join(NEED_DATA)} need --data FOLDER; name other parts to go without")

    failures = 0
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        # The long jobs start first, so that no worker is left with one at the end.
        running = {
            part: [pool.submit(run, job) for job in jobs_of(part, options.data)]
            for part in sorted(parts, key=lambda part: part not in NEED_DATA)
        }
        for part, futures in running.items():
            rows = []
            for future in futures:
                some, seconds = future.result()
                for case, expected, found, passed in some:
                    verdict = "pass" if passed else "FAIL"
                    print(f"{verdict} {seconds:4.0f} s  {case}: {found} ({expected})", flush=True)
                rows += some
            _write(options.page, part, rows)
            failures += sum(not row[-1] for row in rows)
    print(f"{failures} failed. The tables are in {options.page}.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
