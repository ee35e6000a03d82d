"""What the page shows of each topic: its words, its typical documents and its stability."""

from typing import Any

from stickbreak.plots.palette import colour
from stickbreak.results.report.cells import cell_text

N_WORDS, N_DOCUMENTS = 15, 5

#: The weight of probability against lift in ranking a topic's distinctive words.
_RELEVANCE = 0.3


def topic_panels(fit: Any) -> list[dict[str, Any]]:
    """Return a panel for each topic of a topic model's fit, in the fit's numbering and colours."""
    words = dict(list(fit.top_word_intervals(N_WORDS).groupby(level="topic", sort=False)))
    documents = dict(list(fit.typical_documents(N_DOCUMENTS).groupby(level="topic", sort=False)))
    distinctive = fit.top_words(N_WORDS, relevance=_RELEVANCE)
    stability, n_chains = fit.stability, fit.idata["posterior"].sizes["chain"]
    return [
        {
            "name": cell_text(topic),
            "colour": colour(position),
            "share": share,
            "found_in": stability.loc[topic, "found_in"],
            "n_chains": n_chains,
            "words": words[topic].to_dict("records"),
            "scale": words[topic][["mean", "upper"]].max(axis=None),
            "distinctive": list(distinctive.loc[topic]),
            "documents": [
                {
                    "id": cell_text(row["document"]),
                    "share": row["share"],
                    "excerpt": cell_text(row.get("excerpt")),
                }
                for row in (documents[topic].to_dict("records") if topic in documents else ())
            ],
        }
        for position, (topic, share) in enumerate(fit.shares.items())
        if topic in stability.index  # not an HDP's remainder
    ]
