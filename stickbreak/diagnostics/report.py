"""The report that a check returns."""

import textwrap
import warnings
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal, NamedTuple

import pandas as pd

from stickbreak.errors import CheckWarning

type Status = Literal["ok", "multimodal", "approximate", "failed"]

#: What each status means, from the mildest to the gravest.
MEANINGS: dict[Status, str] = {
    "ok": "the draws passed every test",
    "multimodal": "each chain is sound, but they found different modes",
    "approximate": "the fit converged, but to an approximation of the posterior",
    "failed": "do not trust these results",
}
_COLOURS = {"ok": "#009E73", "multimodal": "#E69F00", "approximate": "#0072B2", "failed": "#D55E00"}


class Finding(NamedTuple):
    """One thing that a check found, in plain words, with what to do if it is a fault."""

    status: Status
    message: str


def _gravity(finding: Finding) -> int:
    return list(MEANINGS).index(finding.status)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """Whether a posterior can be trusted. Two checks add up to one that holds both.

    Attributes
    ----------
    findings
        What was found, the gravest first.
    tables
        The figures behind the findings, such as ``"convergence"`` and ``"exact"``.
    """

    findings: tuple[Finding, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ordered = sorted(self.findings, key=_gravity, reverse=True)
        object.__setattr__(self, "findings", tuple(ordered))

    @classmethod
    def of(cls, status: Status, message: str, **tables: pd.DataFrame) -> Check:
        """Return a check with one finding."""
        return cls((Finding(status, message),), tables)

    def __add__(self, other: Check) -> Check:
        return Check(self.findings + other.findings, self.tables | other.tables)

    @property
    def status(self) -> Status:
        """``ok``, ``multimodal``, ``approximate`` or ``failed``: that of the gravest finding."""
        return self.findings[0].status if self.findings else "ok"

    @property
    def ok(self) -> bool:
        """Whether the status is ``ok``."""
        return self.status == "ok"

    @property
    def headline(self) -> str:
        """The verdict in one line."""
        return f"{self.status.upper()}: {MEANINGS[self.status]}."

    def warn(self, stacklevel: int = 2) -> None:
        """Issue a ``CheckWarning`` if the check failed, counting frames from the caller."""
        if self.status == "failed":
            faults = [message for status, message in self.findings if status == "failed"]
            warnings.warn(" ".join(["The check failed.", *faults]), CheckWarning, stacklevel + 1)

    def to_dict(self) -> dict[str, Any]:
        """Return the status and the findings, ready for JSON."""
        findings = [finding._asdict() for finding in self.findings]
        return {"status": self.status, "ok": self.ok, "findings": findings}

    def __repr__(self) -> str:
        lines = [
            textwrap.fill(message, 100, initial_indent="  - ", subsequent_indent="    ")
            for _, message in self.findings
        ]
        return "\n".join([self.headline, *lines])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{escape(message)}</li>" for _, message in self.findings)
        # The classes keep MathJax away from dollar signs in users' labels.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" '
            f'style="border-left:4px solid {_COLOURS[self.status]};padding-left:.8em">'
            f'<b>{self.headline}</b><ul style="margin:.3em 0">{items}</ul></div>'
        )
