"""GloVe vectors, from the pickle that comes with EgoTaskQA or from the text files of the GloVe project."""

import pickle
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import HarnessError


def read_glove(path: Path, words: Collection[str], width: int) -> dict[str, np.ndarray]:
    """The vectors of those `words` that the file holds."""
    try:
        vectors = (_from_text if path.suffix.lower() == ".txt" else _from_pickle)(path, set(words))
    except OSError as error:
        raise HarnessError(
            f"Cannot read {path}: {error.strerror}. Put the GloVe file there, name it with --set glove=FILE, "
            "or start without it with --init random."
        ) from None
    except Exception as error:  # A damaged pickle can raise anything.
        raise HarnessError(f"{path} is not a file of word vectors ({error}). Download it again.") from None
    if not vectors:
        raise HarnessError(f"{path} holds none of the words in the questions. Is it the right file?")
    for word, vector in vectors.items():
        if len(vector) != width:
            raise HarnessError(
                f"{path}: {word!r} has {len(vector)} numbers, not {width}. "
                f"If every word has, add --set word_width={len(vector)}."
            )
    return vectors


def _from_text(path: Path, words: set[str]) -> dict[str, np.ndarray]:
    vectors = {}
    with path.open(encoding="utf-8-sig") as file:
        for line in filter(str.strip, file):
            word, *rest = line.split(maxsplit=1)
            # A few entries of the 840B release hold a space, as in "at name@domain.com". They follow the plain word.
            if word in words and word not in vectors:
                vectors[word] = np.array("".join(rest).split(), np.float32)
    return vectors


def _from_pickle(path: Path, words: set[str]) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        stored = _Unpickler(file, encoding="latin1").load()
    return {word: stored[word].vector() for word in words & stored.keys()}


class _Stored:
    """Stands in for an array or its dtype, so that the pickle calls nothing, not even NumPy."""

    __slots__ = ("arguments", "state")

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def vector(self) -> np.ndarray:
        content, dtype = (self.state[4], self.state[2]) if self.state else self.arguments[:2]
        kind = np.dtype({"f2": np.float16, "f4": np.float32, "f8": np.float64}[dtype.arguments[0]])
        content = _bytes(content) if isinstance(content, str) else content
        return np.frombuffer(content, kind.newbyteorder(dtype.state[1])).astype(np.float32)


def _bytes(text: str, *_encoding: str) -> bytes:
    return text.encode("latin1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Stored
        if (module, name) == ("_codecs", "encode"):
            return _bytes
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
