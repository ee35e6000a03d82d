"""What each command does: options to a model, a fit, and its printed and written forms."""

import shlex
import warnings
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

import stickbreak as sb
from stickbreak.cli import outputs
from stickbreak.cli.count_tables import load_counts
from stickbreak.cli.inputs import Account, load_rows, refuse
from stickbreak.cli.terminal import say
from stickbreak.data.answers import Answers
from stickbreak.data.counts import Counts
from stickbreak.data.covariates import parse_formula
from stickbreak.data.measurements import Measurements
from stickbreak.errors import CheckWarning, InputError

_FIT_OUTPUTS = {
    "out": (),
    "checkpoint": (),
    "export": outputs.TABLES,
    "plot": outputs.PICTURES,
    "report": (),
}


def run(options: Namespace) -> list[sb.Fit]:
    """Run the chosen command, and return the fits whose checks decide the exit code."""
    # Every command prints the verdict, so the warning would only repeat it.
    with warnings.catch_warnings(action="ignore", category=CheckWarning):
        warnings.showwarning = lambda message, *_: say(
            f"stickbreak: warning: {message}", aside=True
        )
        if options.command == "demo":
            from stickbreak.cli.demo import demo

            return demo(options)
        if options.command in ("report", "predict"):
            return [_report(options) if options.command == "report" else _predict(options)]
        outputs.require_outputs(options, _FIT_OUTPUTS)
        commands = {"counts": _counts, "cluster": _cluster, "topics": _topics, "resume": _resume}
        fit, account = commands[options.command](options)
        _deliver(fit, account, options)
        return [fit]


def describe(fit: sb.Fit) -> dict[str, Any]:
    """Return a fit's verdict and findings, for JSON."""
    return {
        "status": fit.verdict.status,
        "check": fit.verdict.to_dict(),
        "model": type(fit.model).__name__,
        "method": fit.method,
        "seed": fit.settings.seed,
        "highlights": fit.highlights(),
        "summary": outputs.records(fit.summary()),
    }


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _fit(
    model: Any, data: Any, account: Account, options: Namespace, covariates: Any = None
) -> tuple[sb.Fit, Account]:
    if not options.json:
        say(f"{account}\n")
    run_options = ("draws", "tune", "thin", "chains", "cores", "checkpoint", "until_ok")
    fit = sb.fit(
        model,
        data,
        method=options.method,
        random_seed=options.seed,
        covariates=covariates,
        nuts=_given(options, "target_accept") or None,
        **_given(options, *run_options),
    )
    return fit, account


def _counts(options: Namespace) -> tuple[sb.Fit, Account]:
    kind = options.model or (
        "hierarchical" if options.formula else "pooled" if options.types is None else "mixture"
    )
    alpha = _alpha(options.alpha)
    model: Any
    if kind == "hierarchical":
        refuse(options, "alpha types", "to the hierarchical model")
        model = sb.HierarchicalDirichletMultinomial(formula=options.formula)
    elif kind == "mixture":
        refuse(options, "formula", "to a mixture")
        model = _mixture(sb.OverdispersedMultinomial(), options.types, alpha=alpha)
    else:
        refuse(options, "formula types", "to the pooled model")
        model = sb.DirichletMultinomial(1.0 if alpha is None else alpha)
    counts, covariates, account = load_counts(options, _covariate_names(model, options))
    if options.model is None and kind == "pooled" and len(counts) > 1:
        account.notes.append(
            "The rows are pooled, as if all had the same shares. If they differ, the intervals "
            "are too narrow: use --model hierarchical."
        )
    return _fit(model, counts, account, options, covariates)


def _alpha(entries: list[str] | None) -> Any:
    """Return one number, a number for each category, or a mapping from NAME=NUMBER entries."""
    if entries is None:
        return None
    parts = [entry.rpartition("=") for entry in entries]
    fault = f"--alpha takes numbers, or NAME=NUMBER for each category, not {' '.join(entries)}."
    try:
        numbers = [float(number) for _, _, number in parts]
    except ValueError:
        raise InputError(fault) from None
    names = [name for name, _, _ in parts if name]
    if not names:
        return numbers[0] if len(numbers) == 1 else numbers
    if len(set(names)) != len(numbers):
        raise InputError(fault)
    return dict(zip(names, numbers, strict=True))


def _covariate_names(model: Any, options: Namespace) -> tuple[str, ...]:
    if getattr(model, "formula", None) is None:
        refuse(options, "covariates", "without a formula")
        return ()
    return parse_formula(model.formula).columns


def _mixture(component: Any, size: int | None, **priors: Any) -> Any:
    if size is None:
        return sb.DPMixture(component, **priors)
    return sb.FiniteMixture(size, component, **priors)


def _cluster(options: Namespace) -> tuple[sb.Fit, Account]:
    if options.clusters is not None:
        refuse(options, "discount", "with --clusters")
    name = options.component
    data: Any
    if name == "multinomial":
        data, _, account = load_counts(options)
    else:
        kinds: dict[Any, Any] = {None: None, "poisson": "counts", "categorical": "answers"}
        data, account = load_rows(options, kinds.get(name, "measurements"))
    if name is None:
        name = "categorical" if isinstance(data, Answers) else "gaussian"
        if isinstance(data, Measurements) and _look_like_counts(data):
            account.notes.append(
                "These look like counts, which Gaussians fit badly. See --component poisson, or "
                "'stickbreak counts --model mixture' if only each row's shares matter."
            )
    component = sb.Gaussian("diag") if name == "diagonal" else getattr(sb, name.title())()
    model = _mixture(component, options.clusters, **_given(options, "alpha", "discount"))
    return _fit(model, data, account, options)


def _look_like_counts(data: Measurements) -> bool:
    return bool((data.values == 0).mean() > 0.2 and (data.values == abs(data.values.round())).all())


def _topics(options: Namespace) -> tuple[sb.Fit, Account]:
    from stickbreak.cli.documents import load_documents

    priors = _given(options, "alpha", "eta")
    model: Any
    if options.hdp:
        refuse(options, "seed_words", "to --hdp")
        model = sb.HDP(**priors)
    else:
        model = sb.LDA(options.topics, seed_words=_seed_words(options.seed_words), **priors)
    return _fit(model, *load_documents(options), options)


def _seed_words(entries: list[str] | None) -> dict[str, list[str]] | None:
    seeds: dict[str, list[str]] = {}
    for entry in entries or ():
        name, _, words = entry.partition("=")
        if not (name and words):
            raise InputError(f"--seed-words {entry} must look like economy=jobs,taxes.")
        seeds.setdefault(name, []).extend(words.replace(",", " ").split())
    return seeds or None


def _resume(options: Namespace) -> tuple[sb.Fit, None]:
    given = _given(options, "draws", "cores", "checkpoint", "until_ok")
    return sb.resume(options.fit, **given), None


def _deliver(fit: sb.Fit, account: Account | None, options: Namespace) -> None:
    """Save the fit before anything else can go wrong, then print it and write the rest."""
    if options.out is not None:
        fit.save(options.out)
    if not options.json:
        say(f"{fit!r}\n\n{outputs.as_text(fit.summary())}")
    if options.export is not None:
        outputs.write_table(_main_table(fit), options.export)
    if options.plot is not None:
        outputs.write_picture(fit.plot(), options.plot)
    if options.report is not None:
        fit.report(options.report)
    written = _given(options, "out", "export", "plot", "report")
    if options.json:
        say(describe(fit) | {"input": account and asdict(account), "written": written})
        return
    # A long table pushes the verdict off the screen, so a bad one is said again.
    ending = [f"Wrote {', '.join(written.values())}."] * bool(written)
    if fit.verdict.status == "failed":
        ending.append(f"{fit.verdict.headline} The reasons are above the table.")
        if fit.method == "gibbs":
            saved = options.out and shlex.quote(options.out)
            way = f"stickbreak resume {saved} --out {saved}" if saved else "add --until-ok SECONDS"
            ending.append(f"To run longer: {way}")
    if ending:
        say("\n".join(["", *ending]))


def _main_table(fit: Any) -> pd.DataFrame:
    if fit.model.family == "mixture":
        return pd.concat([fit.labels.rename("cluster"), fit.membership], axis=1)
    if fit.model.family == "topic":
        return fit.document_topics
    if fit.model.family == "hierarchical":
        return fit.shrunken() if fit.model.formula is None else fit.effects()
    return fit.summary(rows=len(fit.data.categories))


def _report(options: Namespace) -> sb.Fit:
    options.out = options.out or f"{options.fit.removesuffix(Path(options.fit).suffix)}.html"
    outputs.require_outputs(options, {"out": ()})
    fit = sb.load(options.fit)
    fit.report(options.out)
    if options.json:
        say(describe(fit) | {"written": {"out": options.out}})
    else:
        say(f"{fit.verdict.headline}\nWrote {options.out}.")
    return fit


def load_new(options: Namespace, model: Any, fitted: Any) -> tuple[Any, dict[str, Any], Account]:
    """Read new rows of the kind that was fitted, and any other arguments that go with them."""
    count_options = "category row count transpose covariates"
    if model.family == "topic":
        from stickbreak.cli.documents import load_documents

        refuse(options, f"{count_options} columns include missing", "to a topic model")
        corpus, account = load_documents(options, fitted)
        return corpus, {}, account
    refuse(options, "text format vocabulary", "to this fit, which is not of documents")
    if isinstance(fitted, Measurements | Answers):
        refuse(options, count_options, "to this fit, which is not of a count table")
        kind: Any = "answers" if isinstance(fitted, Answers) else "measurements"
        rows, account = load_rows(options, kind, fitted)
        return rows, {}, account
    categories = (fitted if isinstance(fitted, Counts) else fitted.counts).categories
    counts, covariates, account = load_counts(options, _covariate_names(model, options), categories)
    return counts, {} if covariates is None else {"covariates": covariates}, account


def _predict(options: Namespace) -> sb.Fit:
    outputs.require_outputs(options, {"out": outputs.TABLES})
    fit = sb.load(options.fit)
    new, arguments, account = load_new(options, fit.model, fit.data)
    table = (
        fit.score(new, **arguments).to_frame() if options.score else fit.predict(new, **arguments)
    )
    if options.out is not None:
        outputs.write_table(table, options.out)
    if options.json:
        result = (
            {"written": {"out": options.out}} if options.out else {"rows": outputs.records(table)}
        )
        say({"status": fit.verdict.status, "input": asdict(account), **result})
        return fit
    # Standard output may be the table, so everything else is an aside.
    say(f"{account}\nThe fit's check: {fit.verdict.headline}", aside=True)
    say(f"Wrote {options.out}." if options.out else outputs.as_csv(table).removesuffix("\n"))
    return fit
