"""scikit-learn estimators over stickbreak's models. Each keeps its full fit in ``fit_``."""

from stickbreak.sklearn.mixture import BayesianGaussianMixture
from stickbreak.sklearn.topics import LatentDirichletAllocation

__all__ = ["BayesianGaussianMixture", "LatentDirichletAllocation"]
