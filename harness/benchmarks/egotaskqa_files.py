"""EgoTaskQA's files, in the official download and in the EgoVLPv2 and MFAS archives."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from harness.errors import HarnessError
from harness.files import read_json, read_text
from harness.hashing import digest, file_stamp

FAMILIES, PARTS = ("direct", "indirect"), ("train", "val", "test")
ORIGINAL_SIZE = 40_323
PLAIN = ("{}_qas.json",)
ENCODED = ("formatted_{}_qas_encode.json", "{}_qas_encode.json")


class Question(Struct, gc=False):
    question_id: int | str
    question: str
    answer: str
    interval: str
    type: list[str] | str
    category: list[str] | str
    semantic: str
    reference: str
    structural: str = ""
    sturctural: str = ""
    """The official scripts tolerate this misspelling."""
    answer_encode: int | None = None


def read_questions(path: Path) -> list[Question]:
    return _read_questions(path, file_stamp(path))


@lru_cache(12)
def _read_questions(path: Path, _stamp: str) -> list[Question]:
    return read_json(path, list[Question])


@dataclass(frozen=True)
class QuestionSet:
    """A folder with `direct/` or `indirect/` in it."""

    folder: Path

    def file(self, split: str, names: tuple[str, ...] = PLAIN + ENCODED) -> Path | None:
        family, part = split.split("/")
        paths = (self.folder / family / name.format(part) for name in names)
        return next((path for path in paths if path.is_file()), None)

    def answer_list(self, split: str) -> list[str] | None:
        """The line numbers are the classes of official checkpoints and encoded labels."""
        path = self.folder / split.partition("/")[0] / "answer_set.txt"
        return [line.strip() for line in read_text(path).rstrip().splitlines()] if path.is_file() else None

    def identify(self) -> tuple[int, str]:
        """Its size and name. Archives differ in what a folder name holds, so the name comes from the content."""
        found = ([path for part in PARTS if (path := self.file(f"{family}/{part}"))] for family in FAMILIES)
        questions = [question for path in max(found, key=len) for question in read_questions(path)]
        if len(questions) == ORIGINAL_SIZE:
            return ORIGINAL_SIZE, "original"
        content = digest(sorted(f"{each.interval} {each.question} {each.answer}" for each in questions))
        return len(questions), f"{len(questions)}-questions-{content[:6]}"


def question_sets(data: Path) -> dict[str, QuestionSet]:
    """By name: the original first, then the smallest, since the other known set extends it."""
    folders = (folder.parent for folder in _folders(data, depth=4) if folder.name in FAMILIES)
    candidates = [QuestionSet(folder) for folder in dict.fromkeys(folders)]
    filled = [each for each in candidates if any(each.file(f"{f}/{part}") for f in FAMILIES for part in PARTS)]
    identified = sorted(((*each.identify(), each) for each in filled), key=lambda row: (row[1] != "original", row[0]))
    sets: dict[str, QuestionSet] = {}
    for _, name, each in identified:
        # Of two copies of one set, the preprocessed one also has the answer list.
        if name not in sets or (_has_answer_list(each) and not _has_answer_list(sets[name])):
            sets[name] = each
    return sets


def _has_answer_list(questions: QuestionSet) -> bool:
    return any(questions.answer_list(family) for family in FAMILIES)


class Videos:
    """Finds a clip's file: in a `qa_videos` folder, else inside `qa_videos.zip`."""

    def __init__(self, data: Path, annotations: Path) -> None:
        # The archives unpack side by side, so the videos may lie beside the folder that was given.
        places = [*_folders(data, depth=3), *annotations.parents[:3]]
        # Some unpackers put an archive's folder inside one of the same name.
        folders = [place / name for place in places for name in ("qa_videos", "qa_videos/qa_videos")]
        paths = [path for folder in folders for path in folder.glob("*.mp4")]
        archives = (place / "qa_videos.zip" for place in places)
        if archive := next((archive for archive in archives if archive.is_file()), None) if not paths else None:
            try:
                with zipfile.ZipFile(archive) as listing:
                    paths = [archive / name for name in listing.namelist() if name.endswith(".mp4")]
            except zipfile.BadZipFile:
                raise HarnessError(f"{archive} is damaged or cut short. Download it again.") from None
        self._paths = {_without_separators(path.stem): path for path in reversed(paths) if path.name[0] != "."}
        self._folder = paths[0].parent if paths else data / "qa_videos"

    def path(self, interval: str) -> Path:
        return self._paths.get(_without_separators(interval)) or self._folder / f"{interval}.mp4"


def _without_separators(interval: str) -> str:
    """Windows forbids the `|` in these names, and each unpacker puts another character in its place."""
    return re.sub(r"[^0-9A-Za-z]+", " ", interval)


def _folders(root: Path, depth: int) -> Iterator[Path]:
    """`root` and the folders below it, the nearest first."""
    level = [root]
    for _ in range(depth):
        yield from level
        level = sorted(
            child
            for folder in level
            for child in folder.glob("[!.]*/")
            if child.is_dir() and "features" not in child.name and child.name != "qa_videos"
        )
    yield from level
