"""A small data set for each model, for tests of what every fit promises."""

import numpy as np
import pandas as pd

import stickbreak as sb

_rng = np.random.default_rng(0)
_rows = pd.Index([f"r{row}" for row in range(24)], name="sample")
_side = np.arange(24) % 2

POINTS = pd.DataFrame(_rng.normal(6 * _side[:, None], size=(24, 2)), _rows, ["x", "y"])
_shares = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])[_side]
COUNTS = pd.DataFrame(_rng.multinomial(30, _shares), _rows, ["a", "b", "c"])
COVARIATES = pd.DataFrame({"side": np.array(["left", "right"])[_side]}, _rows)
ANSWERS = pd.DataFrame(np.where(COUNTS > 6, "yes", "no"), _rows, COUNTS.columns)
_words = [["apple", "pear", "plum", "fig"], ["oak", "elm", "ash", "fir"]]
TEXTS = pd.Series([" ".join(_rng.choice(_words[side], 12)) for side in _side], _rows)

#: The models that have a Gibbs sampler, each with its data.
GIBBS = {
    "finite_mixture": (sb.FiniteMixture(2, sb.Gaussian("diag")), POINTS),
    "dp_mixture": (sb.DPMixture(), POINTS),
    "pitman_yor_poisson": (sb.DPMixture(sb.Poisson(), discount=0.2), COUNTS),
    "categorical_mixture": (sb.DPMixture(sb.Categorical()), ANSWERS),
    "multinomial_mixture": (sb.DPMixture(sb.Multinomial()), COUNTS),
    "community_types": (sb.FiniteMixture(2, sb.OverdispersedMultinomial()), COUNTS),
    "lda": (sb.LDA(2), TEXTS),
    "hdp": (sb.HDP(), TEXTS),
}
