"""Latent Dirichlet allocation, as a scikit-learn transformer."""

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from stickbreak.data.corpus import Corpus
from stickbreak.errors import InputError
from stickbreak.models.lda import LDA
from stickbreak.processes.compiled import Array
from stickbreak.sklearn.options import fit_options, iterations
from stickbreak.workflow.fitting import fit

_FED_FRACTIONS = (
    "dict_unchanged dont_overwrite_parameters dtype_object estimator_sparse_array "
    "estimator_sparse_matrix estimator_sparse_tag estimators_dtypes estimators_fit_returns_self "
    "estimators_nan_inf estimators_overwrite_params estimators_pickle "
    "f_contiguous_array_estimator fit2d_1feature fit2d_1sample fit2d_predict1d "
    "fit_check_is_fitted fit_idempotent fit_score_takes_y methods_sample_order_invariance "
    "methods_subset_invariance n_features_in n_features_in_after_fitting pipeline_consistency "
    "readonly_memmap_input transformer_data_not_an_array transformer_general transformer_n_iter "
    "transformer_preserve_dtypes "
)


class LatentDirichletAllocation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Topics of a document by word matrix of whole counts, such as ``CountVectorizer`` makes.

    Parameters
    ----------
    n_components
        The number of topics.
    doc_topic_prior, topic_word_prior
        α for each topic and η for each word. Left as None, they are learned.
    learning_method
        Only ``"batch"``: the runner decides for itself when a corpus needs stochastic updates.
    method, max_iter, n_init, n_jobs, random_state, verbose
        The ``method``, ``tune``, ``chains``, ``cores``, ``random_seed`` and ``progressbar`` of
        ``sb.fit``. The default, ``"vi"``, is approximate, and ``"gibbs"`` is exact.

    Attributes
    ----------
    components_
        Topic by word pseudo-counts, the largest topic first. Normalised, they are the topics.
    doc_topic_prior_, topic_word_prior_
        α, one for each topic, and η.
    n_iter_
        The passes of the variational fit, or the sweeps of each chain.
    fit_
        The whole fit, with its draws, check and plots.
    expected_failed_checks
        For ``check_estimator``: its checks that give fractional counts, which are refused.
    """

    expected_failed_checks: ClassVar[dict[str, str]] = {
        f"check_{name}": "It gives fractional counts." for name in _FED_FRACTIONS.split()
    }

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: Any = None,
        topic_word_prior: float | None = None,
        learning_method: str = "batch",
        method: str = "vi",
        max_iter: int | None = None,
        n_init: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.method = method
        self.max_iter = max_iter
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        return tags

    def _corpus(self, X: Any, reset: bool = False) -> Corpus:
        if not reset:
            check_is_fitted(self)
        matrix = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_non_negative=True)
        return Corpus(matrix, vocabulary=getattr(self, "feature_names_in_", None))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the topics of the documents in ``X``."""
        if self.learning_method != "batch":
            raise InputError(
                f"learning_method={self.learning_method!r} cannot be honoured. Leave it out: a "
                "corpus too large for batch updates gets stochastic ones by itself."
            )
        model = LDA(self.n_components, self.doc_topic_prior, self.topic_word_prior)
        corpus = self._corpus(X, reset=True)
        self.fit_ = result = fit(model, corpus, **fit_options(self))
        eta = self.topic_word_prior
        self.topic_word_prior_ = float(
            result.idata["posterior"]["eta"].mean() if eta is None else eta
        )
        self.doc_topic_prior_ = result.alpha.to_numpy(float, copy=True)
        totals = result.topic_tokens.to_numpy() + self.n_features_in_ * self.topic_word_prior_
        self.components_ = result.topics.to_numpy(float) * totals[:, None]
        self.n_iter_ = iterations(result)
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> Array:
        """Return each document's topic shares."""
        corpus = self._corpus(X)
        return self.fit_.predict(corpus).to_numpy(copy=True)

    def score_samples(self, X: Any) -> Array:
        """Return the log probability of half of each document, given its other half."""
        corpus = self._corpus(X)
        return self.fit_.score(corpus).to_numpy(copy=True)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the sum of `score_samples`: a held-out probability, not a variational bound."""
        return float(self.score_samples(X).sum())

    def perplexity(self, X: Any) -> float:
        """Return the perplexity of the documents, by document completion."""
        corpus = self._corpus(X)
        return float(self.fit_.perplexity(corpus).value)
