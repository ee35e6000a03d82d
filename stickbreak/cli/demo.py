"""``stickbreak demo``: the three core models on bundled data, each with its check."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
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
    method: str = "auto"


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


def compile_samplers() -> None:
    """Run the Gibbs examples for a few sweeps, which leaves their kernels in numba's cache."""
    for example in _gibbs_examples():
        sb.fit(example.model, example.data, draws=20, tune=20, chains=2, cores=1, random_seed=1)


def _examples() -> Generator[Example, None, None]:
    """Yield the examples. While PyMC compiles its own, another core compiles the samplers."""
    script = f"from {__name__} import compile_samplers; compile_samplers()"
    command = [sys.executable, "-P", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as other:
        try:
            yield from _pymc_examples()
            other.wait()  # If it failed, the fits below compile for themselves, or show why.
        finally:
            other.kill()
    yield from _gibbs_examples()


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
    with closing(_examples()) as examples:
        for name, question, model, data, method in examples:
            if not options.json:
                say(f"\n== {question}\n")
            fit = sb.fit(model, data, method=method, random_seed=options.seed)
            fits.append(fit)
            picture = folder / f"{name}.png"
            write_picture(fit.plot(), picture)
            if options.json:
                described.append({"name": name, **describe(fit), "written": {"plot": picture}})
            else:
                say(f"{fit!r}\nPicture: {picture}")
            if not fit.complete:
                break
    if options.json:
        say({"fits": described})
    else:
        say("\nNext, your own file: stickbreak counts, cluster or topics. Each has --help.")
    return fits
