"""The methods of a mixture, and the one layout of their draws.

``values``, of shape (chain, kept draw, ...), in the data's units:

- ``weights`` and ``sizes`` (slot), and each of the component's parameters (slot, ...). A slot is
  in use where its weight is positive. Slots are not aligned from draw to draw.
- ``assignments`` (row): each row's slot.
- ``rest``: the weight of all clusters that have no slot, whose parameters follow the prior.
- ``n_clusters``, and ``alpha`` and the component's shared values where they are learned.

``traces`` holds that last group at every draw and, except under ``vi``, a ``log_likelihood`` that
does not depend on labels. A truncated fit's ``extras`` has ``truncation`` and
``truncation_binds``.
"""

from stickbreak.components.overdispersed import OverdispersedMultinomial
from stickbreak.inference import overdispersed
from stickbreak.inference.enumeration_mixture import EXACT
from stickbreak.inference.mixture_gibbs import GIBBS
from stickbreak.inference.mixture_pymc import ADVI, NUTS
from stickbreak.inference.mixture_vi import VI
from stickbreak.inference.runner import Runner
from stickbreak.models.mixture import Mixture


def runners(model: Mixture) -> dict[str, Runner]:
    """Return a mixture's runners by name, with the one that ``"auto"`` picks first."""
    if model.component.conjugate:
        return {"gibbs": GIBBS, "vi": VI, "nuts": NUTS, "advi": ADVI, "exact": EXACT}
    own = overdispersed.RUNNERS if isinstance(model.component, OverdispersedMultinomial) else {}
    return {"gibbs": GIBBS, **own, "nuts": NUTS, "advi": ADVI}
