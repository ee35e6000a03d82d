"""``stickbreak demo``: the three core models on bundled data, each with its check."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import stickbreak as sb
from stickbreak.cli.commands import describe
from stickbreak.cli.outputs import write_picture
from stickbreak.cli.terminal import say
from stickbreak.errors import InputError
from stickbreak.results.atomic import require_writable


class Example(NamedTuple):
    """One fit of the demo. ``name`` is that of its picture."""

    name: str
    question: str
    model: Any
    data: Any
    method: str = "gibbs"


def _pymc_examples() -> Iterator[Example]:
    votes = sb.datasets.florida().loc["Liberty"]
    shares = sb.DirichletMultinomial(alpha=0.5)
    question = "How did Liberty County, Florida, vote in 2000? NUTS, held against Dir(α + n)."
    yield Example("votes-nuts", question, shares, votes, "nuts")
    question = "The same question by ADVI. How far is its approximation from Dir(α + n)?"
    yield Example("votes-advi", question, shares, votes, "advi")


def _gibbs_examples() -> Iterator[Example]:
    birds = sb.datasets.penguins().filter(regex="_mm$|_g$").dropna()
    question = "How many kinds of penguin do four measurements reveal? A Dirichlet-process mixture."
    yield Example("penguins", question, sb.DPMixture(), birds)

    paragraphs = sb.datasets.state_of_the_union(since=2001)
    question = "What has the State of the Union been about since 2001? LDA with four topics."
    yield Example("topics", question, sb.LDA(n_topics=4), paragraphs)


def save_gibbs_fits(folder: str, seed: str) -> None:
    """Fit the Gibbs examples into ``folder``, leaving one core to the process that asked."""
    cores = max(1, (os.cpu_count() or 1) - 1)
    for name, _, model, data, method in _gibbs_examples():
        fit = sb.fit(model, data, method=method, random_seed=int(seed), cores=cores)
        if not fit.complete:
            return
        fit.save(Path(folder, f"{name}.nc"))


@contextmanager
def _meanwhile(seed: int) -> Iterator[Callable[[Example], sb.Fit]]:
    """Yield a function that fits an example.

    Compiling takes most of the time and holds the interpreter, so a second process makes the
    Gibbs fits while this one compiles PyMC's. Any that it fails to make are made here.
    """
    script = f"import sys, {__name__} as demo; demo.save_gibbs_fits(*sys.argv[1:])"
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-c", script, folder, str(seed)]
        other = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def fit(example: Example) -> sb.Fit:
            saved = Path(folder, f"{example.name}.nc")
            while example.method == "gibbs" and not saved.exists() and other.poll() is None:
                time.sleep(0.1)
            if saved.exists():
                return sb.load(saved)
            return sb.fit(example.model, example.data, method=example.method, random_seed=seed)

        try:
            yield fit
        finally:
            other.kill()
            other.wait()


def demo(options: Namespace) -> list[sb.Fit]:
    """Fit each example, print its verdict and findings, and save its picture."""
    folder = Path(options.out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    require_writable(folder / "topics.png")
    if not options.json:
        say("Four fits to bundled data. The first run also compiles the samplers, once.")
    fits, described = [], []
    with _meanwhile(options.seed) as fit_example:
        for example in chain(_pymc_examples(), _gibbs_examples()):
            if not options.json:
                say(f"\n== {example.question}\n")
            fit = fit_example(example)
            fits.append(fit)
            picture = folder / f"{example.name}.png"
            write_picture(fit.plot(), picture)
            if options.json:
                described.append(
                    {"name": example.name, **describe(fit), "written": {"plot": picture}}
                )
            else:
                say(f"{fit!r}\nPicture: {picture}")
            if not fit.complete:
                break
    if options.json:
        say({"fits": described})
    else:
        say("\nNext, your own file: stickbreak counts, cluster or topics. Each has --help.")
    return fits
