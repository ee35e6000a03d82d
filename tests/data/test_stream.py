import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import stickbreak as sb
from stickbreak.data.stream_shards import BUCKETS, pack, unpack

_rng = np.random.default_rng(0)
TOKENS = [["the", *(f"w{n}" for n in _rng.zipf(1.2, 30) % 2000)] for _ in range(150)]
TOKENS[0] = TOKENS[70] = TOKENS[-1] = []
TEXTS = [", ".join(words) + "." for words in TOKENS]
TABLE = pd.DataFrame({"id": [f"{n:03}" for n in range(150)], "text": TEXTS, "year": range(150)})
COUNTED = sb.Corpus(TOKENS)
MATRIX, WORDS = COUNTED.matrix, COUNTED.vocabulary
PAIRS = [[*zip(row.indices, row.data, strict=True)] for row in sp.csr_matrix(MATRIX)]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("stickbreak.data.stream_sources.BLOCK_SIZE", 9000)
    monkeypatch.setattr("stickbreak.data.stream_sources.TABLE_ROWS", 40)
    monkeypatch.setattr("stickbreak.data.corpus_files.UCI_LINES", 700)


def assert_same(streamed, corpus):
    pieces = streamed.sum_over(list, range(BUCKETS), cores=2)
    assert len(pieces) > 2
    rows = np.concatenate([piece.rows for piece in pieces])
    matrix = sp.vstack([piece.matrix for piece in pieces], "csr")[rows.argsort()]
    assert streamed.vocabulary.tolist() == corpus.vocabulary.tolist()
    assert (matrix != corpus.matrix).nnz == 0
    assert streamed.ids.tolist() == corpus.ids.tolist()
    assert streamed.template.reading == corpus.reading
    np.testing.assert_array_equal(streamed.lengths, corpus.lengths)
    np.testing.assert_array_equal(streamed.word_counts, corpus.word_counts)


@pytest.mark.parametrize(
    ("documents", "options"),
    [
        (TEXTS, {}),
        (TEXTS, {"max_words": 100, "min_documents": 1, "stop_words": None}),
        (TEXTS, {"vocabulary": ["w2", "absent", "w1"]}),
        (TEXTS, {"tokenizer": str.split}),
        (TOKENS, {}),
        (TOKENS, {"max_share": 0.3}),
        (PAIRS, {}),
        (PAIRS, {"vocabulary": WORDS}),
    ],
)
def test_a_stream_is_read_as_the_same_documents_in_memory_are(documents, options):
    assert_same(sb.StreamedCorpus(iter(documents), **options), sb.Corpus(documents, **options))


def test_blocks_of_documents():
    blocks = [MATRIX[:60], MATRIX[60:60], MATRIX[60:61].toarray(), MATRIX[61:]]
    assert_same(sb.StreamedCorpus(blocks), sb.Corpus(MATRIX))
    assert_same(sb.StreamedCorpus(blocks, vocabulary=WORDS), COUNTED)
    assert sb.StreamedCorpus(blocks).align(MATRIX[:2]).matrix.shape == (2, len(WORDS))


def test_text_files(tmp_path):
    with gzip.open(tmp_path / "lines.txt.gz", "wt", encoding="utf-8-sig", newline="\r\n") as file:
        file.write("\n\n".join(TEXTS))
    for number, text in enumerate(TEXTS):
        (tmp_path / "folder" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / str(number % 2) / f"{number}.txt").write_text(text)
    for path in (tmp_path / "lines.txt.gz", tmp_path / "folder"):
        assert_same(sb.StreamedCorpus(path), sb.Corpus.read(path))


def test_tables_keep_their_ids_and_the_metadata_asked_for(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv.gz", index=False)
    TABLE.to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    TABLE.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    TABLE.to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        streamed = sb.StreamedCorpus(path, text="text", ids="id", metadata=["year"])
        assert_same(streamed, sb.Corpus(TABLE, ids="id"))
        assert streamed.metadata.to_dict("list") == {"year": [*range(150)]}
        assert sb.StreamedCorpus(path, text="text").ids.tolist() == [*range(150)]
        with pytest.raises(sb.InputError, match="text="):
            sb.StreamedCorpus(path)
        with pytest.raises(sb.InputError, match="body"):
            sb.StreamedCorpus(path, text="body")


def test_count_files(tmp_path):
    cells = [f"{d + 1} {w + 1} {n}" for d, pairs in enumerate(PAIRS) for w, n in pairs]
    header = [str(n) for n in (*MATRIX.shape, MATRIX.nnz)]
    ldac = [" ".join([str(len(pairs)), *(f"{w}:{n}" for w, n in pairs)]) for pairs in PAIRS]
    files = {"docword.x.txt": header + cells, "x.ldac": ldac, "docword.y.txt": header + cells[::-1]}
    for name, lines in (files | {"vocab.x.txt": WORDS, "x.vocab": WORDS}).items():
        (tmp_path / name).write_text("\n".join(lines))
    assert_same(sb.StreamedCorpus(tmp_path / "docword.x.txt"), COUNTED)
    assert_same(sb.StreamedCorpus(tmp_path / "x.ldac"), COUNTED)
    assert (sb.Corpus.read(tmp_path / "docword.y.txt").matrix != MATRIX).nnz == 0
    with pytest.raises(sb.InputError, match="in order of document"):
        sb.StreamedCorpus(tmp_path / "docword.y.txt")


@pytest.mark.parametrize("period", [2, 3, 8, 64])
def test_parts_sample_an_ordered_corpus_evenly(period):
    shard = pack(sp.csr_array((64 * 256, 1), dtype=np.int32))
    kinds = np.bincount(unpack(shard, range(16)).rows % period, minlength=period)
    np.testing.assert_allclose(kinds, 4096 / period, rtol=0.1)


def never_read():
    raise AssertionError("The options should be refused first.")
    yield


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ([], {}, "None of the 0 documents"),
        (["", "?"], {}, "None of the 2 documents"),
        ([*TEXTS, 7], {}, r"block from position \d+: Document"),
        ([MATRIX, MATRIX / 2], {}, "position 150: .* fractional"),
        ([MATRIX, MATRIX[:, :5]], {}, "one form"),
        (["我喜欢猫。"], {}, "tokenizer="),
        (7, {}, "Expected a path"),
        ("absent.txt", {}, "Cannot read absent.txt"),
        ("absent.parquet", {}, "Cannot read absent.parquet"),
        ("counts.mm", {}, "cannot be streamed"),
        ("book.xlsx", {}, "cannot be streamed"),
        (never_read(), {"stop_words": "klingon"}, "no stop words"),
        (never_read(), {"max_words": 0}, "max_words"),
        (never_read(), {"max_share": 2}, "max_share"),
        (never_read(), {"ids": range(3)}, "name columns"),
        (never_read(), {"format": "lines"}, "only to a path"),
        (never_read(), {"folder": "absent"}, "scratch file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(documents, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.StreamedCorpus(documents, **options)


@pytest.mark.parametrize("row", ["1,Hello, world", "1"])
def test_a_ragged_line_is_refused(tmp_path, row):
    (path := tmp_path / "t.csv").write_text(f"id,text\n{row}\n")
    with pytest.raises(sb.InputError, match="Line 2 has a width"):
        sb.StreamedCorpus(path, text="text")


def test_metadata_is_typed_as_in_memory(tmp_path):
    late = [*range(149)]
    table = TABLE.assign(land="NA", agent="007", room=[*late, "b"], size=[*late, None], gap=None)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    expected = sb.Corpus.read(path, text="text", ids="id").metadata
    streamed = sb.StreamedCorpus(path, text="text", ids="id", metadata=expected.columns)
    pd.testing.assert_frame_equal(streamed.metadata, expected)
    assert streamed.metadata.iloc[0].tolist()[:5] == [0, "NA", "007", "0", 0]
