"""The colours of clusters and topics, in plots, widgets and reports alike."""

#: Okabe and Ito's colour-blind-safe set, followed by some of Paul Tol's muted one.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#999933", "#882255", "#44AA99", "#DDCC77", "#117733"),
)
#: For priors, and for whatever is left over.
GREY = "#999999"
#: For observed data and exact answers.
INK = "#222222"


def colour(number: int) -> str:
    """Return the colour of the cluster or topic at this position."""
    return PALETTE[number % len(PALETTE)]
