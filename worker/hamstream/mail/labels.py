"""Labels as people and mail clients spell them."""

from collections.abc import Collection

_SYNONYMS = {"junk": "spam", "notspam": "ham", "notjunk": "ham"}
_WITHOUT_SEPARATORS = str.maketrans("", "", "_- ")


def normal_label(text: str, classes: Collection[str] = ()) -> str:
    """The class that `text` names. One of `classes` wins over a synonym, however that is spelled.

    A name that is no known synonym only loses case and padding.
    """
    label = text.strip().lower()
    word = label.translate(_WITHOUT_SEPARATORS)
    if label in classes or word not in _SYNONYMS:
        return label
    same_word = (name for name in classes if name.translate(_WITHOUT_SEPARATORS) == word)
    return min(same_word, default=_SYNONYMS[word])
