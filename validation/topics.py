"""Topic models with their default settings, on corpora whose topics are known."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import stickbreak as sb
from benchmarks.corpora import posts


def _fit(model, data, seed=1, **options):
    return sb.fit(model, data, random_seed=seed, progressbar=False, **options)


def simulated():
    """Ten topics over 500 words, in 500 documents of 80 tokens."""
    data, truth = sb.LDA(10, alpha=0.1, eta=0.05).simulate((500, 500, 80), random_seed=1)
    hdp = _fit(sb.HDP(), data)
    fits = {f"LDA, `{method}`": _fit(sb.LDA(10), data, method=method) for method in ("gibbs", "vi")}
    for name, fit in (fits | {"HDP": hdp}).items():
        common = np.minimum(truth["phi"][:, None], fit.topics.to_numpy()).sum(axis=2)
        worst = common[linear_sum_assignment(common, maximize=True)].min()
        case = f"Ten simulated topics, {name}: least probability shared with the truth"
        yield case, "at least 0.9", f"{worst:.3f}", worst >= 0.9
    occupied = hdp.n_topics.idxmax()
    yield "Ten simulated topics, HDP: likeliest count", "10 to 12", occupied, 10 <= occupied <= 12
    models = {k: sb.LDA(k) for k in (4, 7, 10, 15, 25)}
    table = sb.compare(models, data, method="vi", random_seed=1, progressbar=False).table
    case = "Ten simulated topics, `sb.compare`: best of 4, 7, 10, 15 and 25"
    yield case, "10", table.index[0], table.index[0] == 10


def four_forums(folder):
    """Each post's largest topic against its forum, by adjusted Rand index."""
    corpus = posts(folder / "20news_4forums.jsonl.gz")
    for method, name, statistic in (("vi", "median", np.median), ("gibbs", "worst", np.min)):
        fits = (_fit(sb.LDA(4), corpus, seed, method=method) for seed in range(10))
        largest = (fit.document_topics.idxmax(axis=1) for fit in fits)
        found = statistic([adjusted_rand_score(corpus.metadata["group"], z) for z in largest])
        case = f"Four forums, `{method}`: {name} ARI of ten seeds"
        yield case, "at least 0.65", f"{found:.3f}", found >= 0.65


def checks(folder):
    """Yield (case, expected, found, passed) for each known result."""
    yield from simulated()
    yield from four_forums(folder)
