import gzip
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import stickbreak as sb
from stickbreak.data.corpus import as_corpus

TOKENS = [["apple", "pear", "apple"], [], ["queen", "apple"]]
WORDS = ["apple", "pear", "queen"]
COUNTS = [[2, 1, 0], [0, 0, 0], [1, 0, 1]]
TEXTS = ["An apple, a PEAR and an apple.", "The, and of!", "The queen's apple"]
PAIRS = [[(0, 2), (1, 1)], [], [(0, 1), (2, 1)]]


def assert_is_the_example(corpus):
    assert corpus.vocabulary.tolist() == WORDS
    assert corpus.matrix.toarray().tolist() == COUNTS
    assert corpus.matrix.dtype == corpus.matrix.indices.dtype == np.int32
    assert corpus.matrix.has_canonical_format


@pytest.mark.parametrize(
    ("data", "vocabulary"),
    [
        (TEXTS, None),
        (iter(TEXTS), None),
        (np.array(TEXTS), None),
        (pd.Series([TEXTS[0], None, TEXTS[2]]), None),
        (dict(zip("xyz", TEXTS, strict=True)), None),
        (TOKENS, None),
        ((iter(document) for document in TOKENS), None),
        (pd.Series(TOKENS), None),
        ([Counter(document) for document in TOKENS], None),
        (PAIRS, dict(enumerate(WORDS))),
        (COUNTS, WORDS),
        (np.array(COUNTS, float), np.array(WORDS)),
        (sp.csc_matrix(COUNTS), {"queen": 2, "apple": 0, "pear": 1}),
        (pd.DataFrame(COUNTS, columns=WORDS), None),
    ],
)
def test_every_form_gives_the_same_corpus(data, vocabulary):
    assert_is_the_example(sb.Corpus(data, vocabulary=vocabulary))


def test_tokens_and_matrices_are_used_as_given():
    assert as_corpus([["The", "the", "a", "7"]]).vocabulary.tolist() == ["7", "The", "a", "the"]
    corpus = sb.Corpus([[0, 3, 1]], vocabulary=["z", "the", "a"])
    assert corpus.vocabulary.tolist() == ["z", "the", "a"]
    assert as_corpus(corpus) is corpus


def test_a_table_keeps_its_ids_and_metadata():
    table = pd.DataFrame({"id": ["007", "NA", "x"], "text": TEXTS, "year": [1, 2, 3]})
    corpus = sb.Corpus(table, ids="id")
    assert_is_the_example(corpus)
    part = corpus.take([2, 0])
    assert part.metadata["year"].to_dict() == {"x": 3, "007": 1}
    assert part.excerpts.tolist() == [TEXTS[2], TEXTS[0]]
    assert part.lengths.tolist() == [2, 3]
    assert sb.Corpus(table, excerpt=0).excerpts is None


def test_metadata_follows_labels_or_order_and_never_guesses():
    texts = pd.Series(TEXTS, index=list("abc"))
    years = pd.DataFrame({"year": [3, 1, 2]}, index=list("cab"))
    assert sb.Corpus(texts, metadata=years).metadata["year"].tolist() == [1, 2, 3]
    shuffled = pd.Series(TEXTS, index=[2, 0, 1])
    assert sb.Corpus(shuffled, metadata={"year": [7, 8, 9]}).metadata["year"].tolist() == [7, 8, 9]
    with pytest.raises(sb.InputError, match="by number or by position"):
        sb.Corpus(TEXTS, metadata=years.set_axis([2, 0, 1]))
    with pytest.raises(sb.InputError, match="none for 'b'"):
        sb.Corpus(texts, metadata=years.drop("b"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no documents"),
        (["", "?!"], {}, "has a word"),
        ([[], []], {}, "has a word"),
        ("one text", {}, "single text"),
        (["fine", 3], {}, "Document 1 should be text"),
        ([["a"], "b c"], {}, "Document 1"),
        ([["a", None]], {}, "position 0 holds None"),
        ([[1, 2], [3]], {}, "differ in length"),
        ([[0.25, 0.75], [1, 0]], {}, "row 0, column 0 is fractional"),
        ([[(0, 1)], [(1, 0.5)]], {}, "row 1, column 1 is fractional"),
        ([[(5, 1)]], {"vocabulary": WORDS}, "word id 5"),
        ([[(10**12, 1)]], {}, "word id"),
        ([[2**31, 1]], {}, "past the limits"),
        (sp.csr_array((5, 10**11)), {}, "limit"),
        (COUNTS, {"vocabulary": ["a", "b"]}, "2 names"),
        (COUNTS, {"phrases": True}, "order of the words"),
        (TEXTS, {"ids": [1]}, "1 ids"),
        (TEXTS, {"stop_words": "klingon"}, "french"),
        (TEXTS, {"min_documents": 3}, "Lower min_documents"),
        (TEXTS, {"max_share": 50}, "at most 1"),
        (TEXTS, {"tokenizer": str.lower}, "list of words"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Corpus(data, **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("किताब हिन्दी", {"किताब", "हिन्दी"}),
        ("Cafe\u0301 CAFÉ ﬁnance Straße", {"café", "finance", "straße"}),
        ("İzmir ΟΔΟΣ کتاب\u200cها", {"izmir", "οδος", "کتاب\u200cها"}),
        ("covid19 2020 x null nan hy\u00adphen \ud83d", {"covid19", "null", "nan", "hyphen"}),
        ("我们 喜欢 猫", {"我们", "喜欢", "猫"}),
    ],
)
def test_words_survive_in_any_script(text, words):
    assert set(sb.Corpus([text], stop_words=None).vocabulary) == words


@pytest.mark.parametrize("text", ["我喜欢猫。", "猫が好きです", "ภาษาไทยไม่มีช่องว่างระหว่างคำ"])
def test_unspaced_scripts_ask_for_a_tokeniser(text):
    with pytest.raises(sb.InputError, match="tokenizer="):
        sb.Corpus([text, text])
    assert len(sb.Corpus([text], tokenizer=list).vocabulary) > 2


def test_stop_words_follow_the_language():
    french = ["Le chat est dans la maison, et l'homme ne le mange pas."]
    corpus = sb.Corpus(french)
    assert corpus.vocabulary.tolist() == ["chat", "homme", "maison", "mange"]
    assert "French" in repr(corpus)
    assert "dans" in sb.Corpus(french, stop_words="en").vocabulary
    assert sb.Corpus([["The", "Cat"]], stop_words=["the"]).vocabulary.tolist() == ["Cat"]


@pytest.mark.parametrize(
    ("text", "language", "words"),
    [
        ("Он сказал, что война и мир были в России", "ru", ["война", "мир", "россии"]),
        ("El trabajo y el empleo de los que no son", "es", ["empleo", "trabajo"]),
        ("Ότι η θάλασσα ήταν και είναι με το νερό για να", "el", ["θάλασσα", "νερό"]),
        ("Bu ve şu için bir Ankara'nın ile Avrupa'dan", "tr", ["ankara", "avrupa"]),
    ],
)
def test_stop_words_take_function_words_and_leave_subjects(text, language, words):
    corpus = sb.Corpus([text])
    assert corpus.reading.language == language
    assert corpus.vocabulary.tolist() == words


@pytest.mark.parametrize(
    ("texts", "tokens"),
    [(["a b c", "c d"], 5), (["to be or not to be"], 6), (["cat dog"] * 200, 400), (["1 2"], 2)],
)
def test_defaults_never_empty_a_tiny_corpus(texts, tokens):
    assert sb.Corpus(texts).matrix.sum() == tokens


def test_large_corpora_lose_rare_and_common_words_as_in_scikit_learn(monkeypatch):
    from sklearn.feature_extraction.text import CountVectorizer

    monkeypatch.setattr("stickbreak.data.text.BATCH", 300)
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}," for n in rng.zipf(1.3, 30) % 3000) for _ in range(1000)]
    vectorizer = CountVectorizer(min_df=5, max_df=0.5)
    expected = vectorizer.fit_transform(texts)
    corpus = sb.Corpus(texts)
    assert corpus.vocabulary.tolist() == vectorizer.get_feature_names_out().tolist()
    assert (corpus.matrix != expected).nnz == 0
    assert (corpus.align(texts).matrix != expected).nnz == 0
    top = sb.Corpus(texts, max_words=3)
    assert sorted(top.word_counts) == sorted(corpus.word_counts)[-3:]


def test_phrases_are_joined_within_a_clause_and_again_in_new_text():
    texts = [f"New York hosts{i} fair{i} trade{i}" for i in range(8)] + ["new, york", "new", "york"]
    corpus = sb.Corpus(texts, phrases=True)
    counts = dict(zip(corpus.vocabulary, corpus.word_counts, strict=True))
    assert (counts["new_york"], counts["new"], counts["york"]) == (8, 2, 2)
    new = corpus.align(["I love new york"])
    assert new.vocabulary[new.matrix.indices].tolist() == ["new_york"]
    overlapping = sb.Corpus([["x", "y", "z", f"{i}"] for i in range(6)], phrases=True)
    assert overlapping.vocabulary.tolist()[6:] == ["x_y", "z"]


def test_new_documents_are_aligned_by_word():
    corpus = sb.Corpus(TEXTS)
    new = corpus.align(pd.Series(["The queen, a zebra and a pear: pear!"], index=["n"]))
    assert new.matrix.toarray().tolist() == [[0, 2, 1]]
    assert (new.dropped_share, new.ids.tolist()) == (0.25, ["n"])
    shuffled = pd.DataFrame([[1, 1, 2]], columns=["queen", "zebra", "pear"])
    for same in (shuffled, sb.Corpus(shuffled), [[(2, 1), (9, 1), (1, 2)]]):
        assert corpus.align(same).matrix.toarray().tolist() == [[0, 2, 1]]
        assert corpus.align(same).dropped_share == 0.25
    for blank in ([""], [[]], "the"):
        assert corpus.align(blank).matrix.shape == (1, 3)
        assert corpus.align(blank).dropped_share == 0
    assert_is_the_example(corpus.align(np.array(COUNTS)))
    with pytest.raises(sb.InputError, match="2 unnamed columns"):
        corpus.align(np.ones((1, 2)))
    with pytest.raises(sb.InputError, match="no names"):
        sb.Corpus(COUNTS).align(["apple"])


def test_count_files(tmp_path):
    with gzip.open(tmp_path / "docword.x.txt.gz", "wt") as file:
        file.write("3\n3\n4\n1 1 2\n1 2 1\n3 1 1\n3 3 1\n")
    (tmp_path / "x.ldac").write_bytes(b"\xef\xbb\xbf2 0:2 1:1\r\n0\r\n2 0:1 2:1\r\n")
    scipy.io.mmwrite(tmp_path / "x.mtx", sp.coo_array(COUNTS))
    for name in ("vocab.x.txt", "x.vocab"):
        (tmp_path / name).write_text("\n".join(WORDS) + "\n")
    for name in ("docword.x.txt.gz", "x.ldac", "x.mtx"):
        assert_is_the_example(sb.Corpus.read(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("docword.a.txt", "2\n2\n2\n1 1 1\n", "cut short"),
        ("docword.a.txt", "2\n2\n1\n0 1 1\n", "Line 4"),
        ("docword.a.txt", "words\n", "not in UCI"),
        ("a.ldac", "1 0:1\n2 0:1\n", "Line 2"),
        ("a.mtx", "1 2 3\n", "Matrix Market"),
        ("a.txt", "\n\n", "empty"),
    ],
)
def test_broken_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(sb.InputError, match=message):
        sb.Corpus.read(tmp_path / name)


def test_text_files(tmp_path):
    (tmp_path / "lines.txt").write_text("\n\n".join(TEXTS))
    pd.DataFrame({"id": ["007", "008", "009"], "text": TEXTS}).to_csv(
        tmp_path / "table.csv", index=False
    )
    for name, text in zip(["a/1.txt", "a/2.txt", "b/3.txt", "b/.hid"], [*TEXTS, "x"], strict=True):
        (tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / name).write_text(text)
    lines, table, folder = (
        sb.Corpus.read(tmp_path / name) for name in ("lines.txt", "table.csv", "folder")
    )
    for corpus in (lines, table, folder):
        assert_is_the_example(corpus)
    assert lines.ids.tolist() == [1, 3, 5]
    assert table.ids.tolist() == ["007", "008", "009"]
    assert folder.metadata["folder"].to_dict() == {"a/1.txt": "a", "a/2.txt": "a", "b/3.txt": "b"}


@pytest.mark.parametrize("kind", [sb.Corpus, sb.StreamedCorpus])
def test_numbered_input_keeps_its_numbers_after_a_filter(kind):
    pairs = [[(0, 1), (1, 2), (2, 3)]]
    for data in (pairs, np.array([[1, 2, 3]])):
        corpus = kind(data, vocabulary=["the", "cat", "dog"], stop_words=["the"])
        for new in ([[(1, 1)]], [[(0, 5), (1, 1)]], np.array([[5, 1, 0]]), np.array([[1, 0]])):
            assert corpus.align(new).matrix.toarray().tolist() == [[1, 0]]
            assert corpus.align(new).dropped_share == 0
    unnamed = kind(pairs, max_words=2).align([[(0, 1), (1, 1)]])
    assert (unnamed.matrix.toarray().tolist(), unnamed.dropped_share) == ([[1, 0]], 0.5)


@pytest.mark.parametrize("kind", [sb.Corpus, sb.StreamedCorpus])
def test_a_new_table_is_read_from_the_same_column(kind):
    table = pd.DataFrame({"title": ["cat", "dog"], "abstract": ["dog dog", "cat cat"]})
    corpus = kind(table, text="title")
    assert corpus.align(table).matrix.toarray().tolist() == [[1, 0], [0, 1]]
    assert corpus.align(table[["abstract"]]).matrix.toarray().tolist() == [[0, 2], [2, 0]]
    assert corpus.align(pd.DataFrame({"title": [1], "cat": [3]})).lengths.tolist() == [3]


def test_a_table_of_counts_may_have_a_column_of_ids(tmp_path):
    table = pd.DataFrame(COUNTS, columns=WORDS).assign(document=["d1", "d2", "d3"])
    table.to_csv(path := tmp_path / "counts.csv", index=False)
    for options in ({}, {"ids": "document"}):
        for corpus in (sb.Corpus(table, **options), sb.Corpus.read(path, **options)):
            assert_is_the_example(corpus)
            assert corpus.ids.tolist() == ["d1", "d2", "d3"]
        assert sb.StreamedCorpus(path, **options).word_counts.tolist() == [3, 1, 1]
    assert "d1" in sb.Corpus(table.rename(columns={"document": "text"})).vocabulary


@pytest.mark.parametrize("dtype", [object, str])
def test_an_array_of_one_column_holds_texts(dtype):
    assert_is_the_example(sb.Corpus(np.array(TEXTS, dtype)[:, None]))


@pytest.mark.parametrize("kind", [sb.Corpus, sb.StreamedCorpus])
def test_a_vocabulary_that_text_cannot_match_is_refused(kind):
    texts, words = ["NASA and Mars"], ["NASA", "and", "Mars"]
    with pytest.raises(sb.InputError, match="'NASA', 'Mars'"):
        kind(texts, vocabulary=words)
    assert kind(texts, vocabulary=words, tokenizer=str.split).lengths.tolist() == [3]


def test_unlabelled_metadata_follows_the_order_of_lines(tmp_path):
    (path := tmp_path / "lines.txt").write_text("cat\ndog\n")
    years = pd.DataFrame({"year": [7, 8, 9]})
    assert sb.Corpus.read(path, metadata=years[:2]).metadata["year"].tolist() == [7, 8]
    with pytest.raises(sb.InputError, match="2 documents, but metadata has 3 rows"):
        sb.Corpus.read(path, metadata=years)
