"""What the names of folders, columns, arrays and classes mean, however they are spelled."""

import re
import unicodedata

from itn_tf.data.settings import SPLIT_NAMES

_SPLIT_WORDS = SPLIT_NAMES | {"dev": "validation", "eval": "test", "holdout": "test"}


def words(name: str) -> list[str]:
    """The words of a name in any style, such as `seg_train2` or `TrainSet`, in lower case."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(name: str) -> str | None:
    """The one split that a name speaks of, if there is one."""
    stems = (re.sub("(set|data|dataset|images|imgs)$", "", word) for word in words(name))
    found = {_SPLIT_WORDS[stem] for stem in stems if stem in _SPLIT_WORDS}
    return found.pop() if len(found) == 1 else None


def plain_spelling(name: str) -> str:
    """Equal for names that differ in case, separators, invisible characters or a final `.0`."""
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
    spaced = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", visible.strip().casefold())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", spaced)
