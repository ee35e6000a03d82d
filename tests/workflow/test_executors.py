"""Real worker processes, which these tests start on the loopback interface."""

import os
import signal
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support.cases import COUNTS, GIBBS, POINTS, TEXTS

import stickbreak as sb
from stickbreak.data.stream_dask import OnWorkers

distributed = pytest.importorskip("distributed")
bag = pytest.importorskip("dask.bag")

pytestmark = pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")

QUIET = {"random_seed": 1, "progressbar": False}
SHORT = QUIET | {"draws": 10, "tune": 10, "chains": 2}
VI = QUIET | {"method": "vi"}
MODEL = sb.LDA(4)


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


@pytest.fixture(scope="module")
def corpora():
    corpus = sb.LDA(4, alpha=0.2, eta=0.05).simulate((500, 200, 50), random_seed=0).data
    return corpus.take(range(400)), corpus.take(range(400, 500))


@pytest.fixture(scope="module")
def documents(corpora):
    return [corpora[0].vocabulary.repeat(row).tolist() for row in corpora[0].matrix.toarray()]


@pytest.fixture(scope="module")
def local(documents):
    return sb.fit(MODEL, sb.StreamedCorpus(documents), **VI)


def assert_same_fit(fit, expected):
    assert fit.idata["posterior"].equals(expected.idata["posterior"])
    assert repr(fit) == repr(expected)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("dp_mixture", SHORT),
        ("lda", SHORT),
        ("hdp", SHORT),
        ("dp_mixture", VI | {"chains": 2, "draws": 10}),
        ("lda", VI | {"chains": 2, "draws": 10}),
        ("community_types", QUIET | {"method": "map"}),
    ],
)
def test_chains_on_a_cluster_are_the_local_ones(cluster, case, options):
    expected = sb.fit(*GIBBS[case], **options)
    assert_same_fit(sb.fit(*GIBBS[case], executor=cluster, **options), expected)


@pytest.mark.parametrize(
    ("models", "data"),
    [
        ([sb.LDA(1), sb.LDA(2)], TEXTS),
        ([sb.FiniteMixture(1), sb.DPMixture()], POINTS),
        ([sb.DirichletMultinomial(1), sb.DirichletMultinomial(50)], COUNTS),
    ],
)
def test_a_comparison_on_a_cluster_is_the_local_one(cluster, models, data):
    options = QUIET if data is COUNTS else SHORT
    expected = sb.compare(models, data, **options)
    found = sb.compare(models, data, executor=cluster, **options)
    pd.testing.assert_frame_equal(found.scores, expected.scores, check_exact=True)


def test_a_calibration_on_a_cluster_is_the_local_one(cluster):
    options = QUIET | {"simulations": 10, "draws": 40, "tune": 10}
    model = sb.LDA(2, alpha=0.5, eta=0.5)
    expected = sb.calibrate(model, **options)
    assert sb.calibrate(model, executor=cluster, **options).ranks.equals(expected.ranks)


def test_a_process_pool_gives_the_local_results_even_with_a_local_tokeniser():
    corpus = sb.Corpus(TEXTS, tokenizer=lambda text: text.split())
    models, flat = [sb.LDA(1), sb.LDA(2)], sb.DirichletMultinomial()
    expected = sb.fit(sb.LDA(2), corpus, **SHORT)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        fit = sb.fit(sb.LDA(2), corpus, executor=pool, **SHORT)
        scores = sb.compare(models, corpus, executor=pool, **SHORT).scores
        ranks = sb.calibrate(flat, simulations=10, executor=pool, **QUIET).ranks
    assert_same_fit(fit, expected)
    assert fit.predict(["apple oak"]).equals(expected.predict(["apple oak"]))
    assert scores.equals(sb.compare(models, corpus, **SHORT).scores)
    assert ranks.equals(sb.calibrate(flat, simulations=10, **QUIET).ranks)


def test_without_a_cluster_a_collection_is_streamed_here(documents, local):
    assert_same_fit(sb.fit(MODEL, bag.from_sequence(documents, npartitions=3), **VI), local)


def test_every_kind_of_collection_is_counted_on_the_workers(client, corpora):
    from dask import array, dataframe, delayed

    matrix, table = corpora[0].matrix, TEXTS.to_frame("text").assign(year=range(len(TEXTS)))
    blocks = [matrix[:150], matrix[150:]]
    for collection, expected, options in [
        (bag.from_sequence(TEXTS, npartitions=3), TEXTS.tolist(), {}),
        (dataframe.from_pandas(TEXTS, npartitions=3, sort=False), TEXTS, {}),
        (dataframe.from_pandas(table, npartitions=3, sort=False), table, {"text": "text"}),
        (array.from_array(matrix.toarray(), chunks=(150, 90)), matrix, {}),
        (array.from_array(sp.csr_matrix(matrix), chunks=(150, -1), asarray=False), matrix, {}),
        (bag.from_sequence(blocks, npartitions=2), matrix, {}),
        ([delayed(block) for block in blocks], matrix, {}),
    ]:
        streamed, corpus = sb.StreamedCorpus(collection, **options), sb.Corpus(expected, **options)
        assert isinstance(streamed.shards, OnWorkers)
        assert streamed.ids.tolist() == corpus.ids.tolist()
        assert streamed.vocabulary.tolist() == corpus.vocabulary.tolist()
        np.testing.assert_array_equal(streamed.word_counts, corpus.word_counts)
        np.testing.assert_array_equal(streamed.lengths, corpus.lengths)


def test_a_bad_partition_is_named(client):
    with pytest.raises(sb.InputError, match="In partition 1: Document 1"):
        sb.fit(MODEL, bag.from_sequence(["a cat", "a dog", "a cow", 7], npartitions=2), **VI)


def test_a_fit_on_a_cluster_is_the_local_one_and_its_shards_stay(client, corpora, documents, local):
    def transfers_in(dask_worker):
        return dask_worker.state.transfer_incoming_count_total

    corpus = sb.StreamedCorpus(bag.from_sequence(documents, npartitions=6))
    sb.fit(MODEL, corpus, tune=1, **VI)
    transfers = client.run(transfers_in)
    fit = sb.fit(MODEL, corpus, **VI)
    assert client.run(transfers_in) == transfers
    assert_same_fit(fit, local)
    in_memory = sb.fit(MODEL, documents, **VI).perplexity(corpora[1]).value
    assert fit.perplexity(corpora[1]).value == pytest.approx(in_memory, rel=0.01)


def test_killing_a_worker_mid_fit_loses_nothing(client, documents, local, monkeypatch):
    pids, rounds, gather = client.run(os.getpid), count(), client.gather
    victim = min(pids)

    def kill_then_gather(futures, **options):
        if next(rounds) == 30:
            assert any(victim in holders for holders in client.who_has().values())
            os.kill(pids[victim], signal.SIGKILL)
        return gather(futures, **options)

    corpus = sb.StreamedCorpus(bag.from_sequence(documents, npartitions=6))
    monkeypatch.setattr(client, "gather", kill_then_gather)
    fit = sb.fit(MODEL, corpus, **VI)
    assert victim not in client.nthreads()
    assert_same_fit(fit, local)
