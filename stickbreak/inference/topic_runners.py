"""The topic models' methods.

Every runner returns one layout, with topics in no particular order:

``values``
    ``theta`` (chain, kept draw, document, topic) and ``phi`` (chain, kept draw, topic, word) in
    float32, the HDP's ``weights``, and the traces at the kept draws.
``traces``
    Whichever of ``alpha``, ``eta`` and ``gamma`` are learned, the HDP's ``n_topics``, and (but for
    ``vi``) the words' ``log_likelihood``.
``extras``
    Each chain's ``theta_mean``, ``phi_mean``, ``alpha_mean`` and ``topic_tokens``.

The HDP's slot 0 stands for all unoccupied topics, and a slot that is not in use holds zeros.
"""

from typing import Any

from stickbreak.data.corpus import Corpus
from stickbreak.inference import topic_pymc, topic_variational
from stickbreak.inference.enumeration_topics import EXACT
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.inference.topic_gibbs import LDASampler, gibbs_defaults, gibbs_longer
from stickbreak.inference.topic_hdp import HDPSampler
from stickbreak.models.hdp import HDP


def _run_gibbs(model: Any, corpus: Corpus, settings: Settings) -> Draws:
    sampler = HDPSampler if isinstance(model, HDP) else LDASampler
    return sampler(model, corpus, settings).run(settings)


def runners(model: Any) -> dict[str, Runner]:
    """Return the methods of LDA or of the HDP, with the default first."""
    gibbs = Runner(_run_gibbs, gibbs_defaults, gibbs_longer)
    through_pymc = {
        "nuts": Runner(topic_pymc.run_nuts, topic_pymc.nuts_defaults),
        "advi": Runner(topic_pymc.run_advi, topic_pymc.advi_defaults),
    }
    if isinstance(model, HDP):
        return {"gibbs": gibbs, **through_pymc}
    variational = Runner(topic_variational.run, topic_variational.defaults)
    return {"gibbs": gibbs, "vi": variational, **through_pymc, "exact": EXACT}
