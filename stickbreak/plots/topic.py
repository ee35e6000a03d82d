"""Pictures of topics.

Each takes a ``legend``: a table by topic with its ``share``, ``words``, ``colour`` and whether it
is ``unstable``.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stickbreak.plots.style import INK, colour, figure, label
from stickbreak.processes.compiled import Array

#: The most unordered groups that a picture shows.
MOST_GROUPS = 20
_COLUMNS = 4


def _panels(count: int, height: float, width: float = 2.6, **options: Any) -> tuple[Figure, Any]:
    rows = -(-count // _COLUMNS)
    columns = -(-count // rows)
    size = (max(width * columns, 5), height * rows + 0.5)
    picture, axes = figure(rows, columns, size, squeeze=False, **options)
    for unused in axes.flat[count:]:
        unused.remove()
    return picture, axes.flat[:count]


def _name(topic: Any) -> str:
    return label(topic) if isinstance(topic, str) else f"Topic {topic}"


def _percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def _say_how_many(picture: Figure, shown: int, total: int, what: str) -> None:
    if shown < total:
        picture.suptitle(f"{shown} of {total:,} {what}", fontsize=10)


def plot_words(words: pd.DataFrame, legend: pd.DataFrame, n_topics: int) -> Figure:
    """Draw a panel for each topic, from its words by (topic, rank) with their intervals."""
    picture, axes = _panels(len(legend), 0.7 + 0.19 * words.index.levshape[1])
    for panel, topic in zip(axes, legend.itertuples(), strict=True):
        own = words.xs(topic.Index)
        rows = np.arange(len(own))
        panel.barh(rows, own["mean"], color=topic.colour, alpha=0.45 if topic.unstable else 0.9)
        panel.hlines(rows, own["lower"], own["upper"], color=INK, linewidth=1)
        panel.set_yticks(rows, [label(word) for word in own["word"]])
        panel.set_ylim(len(own) - 0.4, -0.6)
        panel.tick_params(axis="y", length=0)
        _percent(panel.xaxis)
        note = ", unstable" if topic.unstable else ""
        panel.set_title(f"{_name(topic.Index)} ({topic.share:.0%}{note})", fontsize=10, loc="left")
    picture.supxlabel("Probability of the word in the topic", fontsize=10)
    _say_how_many(picture, len(legend), n_topics, "topics")
    return picture


def plot_sizes(legend: pd.DataFrame, n_topics: int) -> Figure:
    """Draw each topic's share of the tokens as a bar, hollow if the topic is unstable."""
    picture, panel = figure(size=(7.5, 1.2 + 0.24 * len(legend)))
    rows = np.arange(len(legend))
    fills = legend["colour"].where(~legend["unstable"].astype(bool), "white")
    panel.barh(rows, legend["share"], color=list(fills), edgecolor=list(legend["colour"]))
    panel.set_yticks(rows, [f"{label(t.words)}   {label(t.Index)}" for t in legend.itertuples()])
    panel.set_ylim(len(legend) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0)
    _percent(panel.xaxis)
    note = " (hollow: not found by every chain)" if legend["unstable"].any() else ""
    panel.set_xlabel(f"Share of the tokens{note}")
    _say_how_many(picture, len(legend), n_topics, "topics")
    return picture


def plot_shares(shares: pd.DataFrame, legend: pd.DataFrame) -> Figure:
    """Draw a panel for each topic, from its shares by (group, topic) with their intervals."""
    groups = shares.index.levels[0]
    ordered = groups.dtype.kind in "iufM" and len(groups) > 4
    sizes = shares["documents"].to_numpy()[:: shares.index.levshape[1]]
    shown = np.sort(np.argsort(-sizes, kind="stable")[: None if ordered else MOST_GROUPS])
    height = 2.0 if ordered else 1.0 + 0.2 * len(shown)
    picture, axes = _panels(len(legend), height, 2.7, sharey=not ordered)
    for panel, topic in zip(axes, legend.itertuples(), strict=True):
        own = shares.xs(topic.Index, level=1).iloc[shown]
        (_draw_over_time if ordered else _draw_by_group)(panel, own, topic.colour)
        note = " (unstable)" if topic.unstable else ""
        title = f"{_name(topic.Index)}{note}\n{label(topic.words)}"
        panel.set_title(title, fontsize=9, loc="left")
    picture.supxlabel(f"Mean share of a document, by {label(groups.name)}", fontsize=10)
    _say_how_many(picture, len(shown), len(groups), "groups, those with the most documents")
    return picture


def _draw_over_time(panel: Any, own: pd.DataFrame, shade: str) -> None:
    panel.fill_between(own.index, own["lower"], own["upper"], color=shade, alpha=0.3, linewidth=0)
    panel.plot(own.index, own["mean"], color=shade, linewidth=1.2)
    panel.set_ylim(bottom=0)
    _percent(panel.yaxis)
    if own.index.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=5)
        panel.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=own.index.dtype.kind != "f"))


def _draw_by_group(panel: Any, own: pd.DataFrame, shade: str) -> None:
    rows = np.arange(len(own))
    panel.hlines(rows, own["lower"], own["upper"], color=INK, linewidth=1, zorder=3)
    panel.barh(rows, own["mean"], color=shade, alpha=0.9)
    panel.set_yticks(rows, [label(group) for group in own.index])
    panel.set_ylim(len(own) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0)
    _percent(panel.xaxis)


def plot_chains(traces: Mapping[str, Array]) -> Figure:
    """Draw a panel for each named (chain, draw) quantity, with a line for each chain."""
    picture, axes = _panels(len(traces), 2.6, 5)
    for panel, (name, trace) in zip(axes, traces.items(), strict=True):
        for chain, values in enumerate(trace):
            panel.plot(values, color=colour(chain), linewidth=0.7, label=f"chain {chain}")
        panel.set(xlabel="Draw", ylabel=name)
    picture.legend(handles=axes[0].lines[:8], loc="outside upper center", ncols=4, frameon=False)
    return picture
