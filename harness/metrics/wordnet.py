"""WordNet 3.0 for METEOR, from nltk's data or Debian's package, opened in a fraction of nltk's usual time."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader

from harness.console import notice

DEBIAN = Path("/usr/share/wordnet")
REMEDY = (
    "METEOR needs WordNet 3.0, which is not on this machine and could not be downloaded. Run "
    "`sudo apt-get install wordnet-base`, or run `python -m nltk.downloader -d DIR wordnet` on a machine with a "
    "network, copy DIR here and set NLTK_DATA=DIR. Then repeat the command."
)
_TOPICS = 45


class _Index:
    """lemma -> part of speech -> synset offsets. A line is parsed when its lemma is looked up, which few are."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.lines = {
            pos: {line.partition(" ")[0]: line for line in content.decode().splitlines() if line[:1].strip()}
            for pos, content in files.items()
        }
        self.lines[WordNetCorpusReader.ADJ_SAT] = self.lines[WordNetCorpusReader.ADJ]

    def __contains__(self, lemma: str) -> bool:
        return any(lemma in lines for lines in self.lines.values())

    def __getitem__(self, lemma: str) -> dict[str, list[int]]:
        entries = {pos: lines[lemma].split() for pos, lines in self.lines.items() if lemma in lines}
        # The third field counts the synsets, whose offsets end the line.
        return {pos: [int(offset) for offset in fields[-int(fields[2]) :]] for pos, fields in entries.items()}


class _Synonyms(WordNetCorpusReader):
    """nltk's reader without what METEOR never asks for: topic names, which Debian omits, and other languages."""

    def open(self, file: str) -> Any:
        if file == "lexnames":
            return io.StringIO("".join(f"{number} topic{number} 0\n" for number in range(_TOPICS)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        return None

    def _scan_satellites(self) -> None:
        pass

    def _load_lemma_pos_offset_map(self) -> None:
        files = {}
        for pos, suffix in self._FILEMAP.items():
            with self.root.join(f"index.{suffix}").open() as file:
                files[pos] = file.read()
        self._lemma_pos_offset_map = _Index(files)


def load() -> WordNetCorpusReader | None:
    """The copy on this machine, downloaded through nltk if there is none. None if that fails too."""
    return _installed() or _downloaded()


@cache
def _downloaded() -> WordNetCorpusReader | None:
    notice("Downloading WordNet (11 MB) through nltk, for METEOR.")
    with suppress(OSError):
        nltk.download("wordnet", quiet=True)
    return _installed()


def _installed() -> WordNetCorpusReader | None:
    for root in _copies():
        with suppress(OSError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The multilingual functions")
            reader = _Synonyms(root, None)
            # Another release has other synonyms, and so gives another METEOR.
            if reader.get_version() == "3.0":
                return reader
    return None


def _copies() -> Iterator[Any]:
    for resource in ("corpora/wordnet/", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError, zipfile.BadZipFile):
            yield nltk.data.find(resource)
    if DEBIAN.is_dir():
        # nltk reads only from the folders on its path.
        nltk.data.path.append(str(DEBIAN))
        yield str(DEBIAN)
