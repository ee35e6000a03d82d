"""Bringing what an earlier format saved up to the current one."""

from dataclasses import replace
from typing import Any

from stickbreak.components.gaussian_state import GaussianState, blank_caches
from stickbreak.inference.runner import Chain


def _with_padded_caches(chain: Chain) -> Chain:
    """Format 2 pads a Gaussian's caches to whole lanes. Every sweep starts by filling them."""
    old = getattr(chain.state, "component", None)
    if not isinstance(old, GaussianState):
        return chain
    component = old._replace(**blank_caches(*old.root.shape))
    return replace(chain, state=chain.state._replace(component=component))


def migrate(saved: Any, version: int) -> Any:
    """Return a fit or checkpoint that was saved in format ``version``, in the current format."""
    if version < 2 and saved.draws is not None:
        chains = tuple(map(_with_padded_caches, saved.draws.chains))
        saved = replace(saved, draws=replace(saved.draws, chains=chains))
    return saved
