"""The stop words of each language, and which language a text is in."""

import unicodedata
from functools import cache

import numpy as np
import pandas as pd
import stopwordsiso

from stickbreak.data import text
from stickbreak.errors import InputError

LANGUAGE_NAMES = {
    "ar": "Arabic", "bn": "Bengali", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek",
    "en": "English", "es": "Spanish", "fa": "Persian", "fi": "Finnish", "fr": "French",
    "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "it": "Italian",
    "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian", "pl": "Polish",
    "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "th": "Thai",
    "tr": "Turkish", "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip

#: What the lists miss: auxiliaries, and the pieces that splitting at an apostrophe leaves.
_ADDED = {
    "en": "aren couldn did didn does doesn doing don hadn hasn haven having isn just ll shall "
    "shouldn ve wasn weren wouldn",
    "tr": "dan de den deki daki ın in na ne nda nde ndan nden nın nin nun nün ta tan te ten un ün "
    "ya ye yı yi yu yü",
}

#: Words in the lists that can be what a document is about.
_SUBJECTS = {
    "de": "dasein gott mann mensch menschen mittel ordnung recht rechte rechten suche wissen",
    "en": "bill fire interest mill system",
    "es": "acuerdo empleo estado estados medio pais poder sal trabaja trabajan trabajar trabajo "
    "uso valor verdad",
    "fr": "essai force mine naturel naturelle naturelles parole pièce sein valeur voie état",
    "it": "citta città consiglio forza futuro gruppo luogo mondo paese persone piedi stati stato "
    "titolo uomo vita",
    "pt": "apoio caminho conselho corrente direita estado grupo local maioria obra pessoas poder "
    "povo sistema trabalhar trabalho valor verdade viagem área",
    "ru": "белый вода война глаз голова голос город дверь деньги дом дорога друг душа жена "
    "женщина жизнь жить земля книга комната лицо любить люди мать машина мир мира москва народ "
    "нога ночь окно отец писать плечо правда путь работа работать ребенок россия рука русский "
    "свет сила слово советский стол страна товарищ улица человек",
}

#: Languages whose lists leave out accents that texts have, or write them in another way.
_LOOSELY_SPELLED = ("ar", "el", "ro")


@cache
def _listed(language: str) -> frozenset[str]:
    # The Stopwords ISO list for English holds many subjects, such as "computer" and "research".
    if language == "en":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as words
    else:
        whole = [text.fold(word) for word in stopwordsiso.stopwords(language) if " " not in word]
        # Text is split at apostrophes, so "qu'il" arrives in two pieces.
        words = frozenset(whole).union(*(word.split("'") for word in whole)) - {""}
    return words.union(_ADDED.get(language, "").split()) - set(_SUBJECTS.get(language, "").split())


def _bare(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


def stop_words_of(language: str, words: pd.Index) -> frozenset[str]:
    """Return a language's stop words in lower case, also as ``words`` accents them."""
    listed = _listed(language)
    if language not in _LOOSELY_SPELLED:
        return listed
    bare = set(map(_bare, listed))
    return listed.union(word for word in words.astype(str) if _bare(text.fold(word)) in bare)


def language_code(name: str) -> str:
    """Return the two-letter code of a language given by name or code."""
    codes = {english: code for code, english in LANGUAGE_NAMES.items()}
    language = codes.get(name.title(), name.lower())
    if not stopwordsiso.has_lang(language):
        raise InputError(
            f"There are no stop words for {name!r}. Give your own list of words, a name such as "
            f"'french', or one of these codes: {', '.join(sorted(stopwordsiso.langs()))}."
        )
    return language


def likely_language(words: pd.Index, totals: np.ndarray) -> str:
    """Return the language whose stop words cover most of the text, or else English."""
    frequent = np.argsort(-totals, kind="stable")[:2000]
    count_of = dict(zip(words[frequent], totals[frequent].tolist(), strict=True))
    covered = {"en": 0}
    for language in sorted(stopwordsiso.langs()):
        seen = [count_of[word] for word in _listed(language) & count_of.keys()]
        if len(seen) >= 4 and sum(seen) >= 0.1 * totals.sum():
            covered[language] = sum(seen)
    return max(covered, key=covered.__getitem__)
