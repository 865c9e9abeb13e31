"""EgoTaskQA: open and yes/no questions about clips of goal-directed tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from harness.benchmarks.egotaskqa_features import EgoTaskQAFeatures
from harness.benchmarks.egotaskqa_files import (
    ENCODED,
    FAMILIES,
    PARTS,
    Question,
    QuestionSet,
    Videos,
    question_sets,
    read_questions,
)
from harness.benchmarks.questions import OpenQuestions
from harness.errors import HarnessError
from harness.metrics.answers import FOLDED_ACCURACY, fold
from harness.metrics.base import Metric
from harness.metrics.free_text import UNNUMBERED_ACCURACY
from harness.samples import Answer, Query, Sample, Unit

LOST = "<UNK1>"
"""What the official preprocessing makes of an answer that it cannot find in its list."""

_ROWS = {
    "scope": {"world": "world", "intent": "intent", "multiagent": "multi-agent"},
    "type": {
        "descriptive": "descriptive",
        "prediction": "predictive",
        "counterfactual": "counterfactual",
        "explanatory": "explanatory",
    },
    "semantic": {"action": "action", "object": "object", "state": "state", "change": "change"},
    "overall": {"query": "open", "verify": "binary"},
}
"""The files' tags under the names of the MFAS paper's Tables 4 and 5."""
_NAMES = {tag: name for names in _ROWS.values() for tag, name in names.items()}


class EgoTaskQA(OpenQuestions):
    splits = tuple(f"{family}/{part}" for family in FAMILIES for part in PARTS)
    slices = {name: heading for heading, names in _ROWS.items() for name in names.values()}
    source = (
        "EgoTaskQA is at sites.google.com/view/egotaskqa, after a licence agreement. Give the folder that holds "
        "qa/direct, qa/indirect and qa_videos (or qa_videos.zip).\n"
        "The Data and qa_videos archives of EgoVLPv2 and MFAS work too: unpack both into one folder with `tar xf`."
    )

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return [UNNUMBERED_ACCURACY if protocol == "free-text" else FOLDED_ACCURACY]

    @cached_property
    def _sets(self) -> dict[str, QuestionSet]:
        if not (sets := question_sets(self.data)):
            raise self.missing(f"No EgoTaskQA questions (direct/ or indirect/ with *_qas.json) in {self.data}.")
        return sets

    def editions(self) -> list[str]:
        return list(self._sets)

    def location(self) -> Path:
        return self._sets[self.edition].folder

    def classes(self, split: str) -> Mapping[str, Sequence[str]]:
        answers = self._sets[self.edition].answer_list(split)
        return {"answer": answers} if answers else {}

    def read(self, split: str) -> list[Sample]:
        path = self._file(split)
        questions = read_questions(path)
        lost = self._lost_labels(split) if self.protocol == "published" else set()
        videos, store = Videos(self.data, path.parent), EgoTaskQAFeatures(self.data, path.parent)
        clip = cache(lambda interval: (Unit(videos.path(interval), store=store),))
        return [
            Sample(
                id=str(question.question_id),
                units=clip(question.interval),
                query=Query(question.question),
                target=Answer(LOST if question.question_id in lost else question.answer),
                cluster=question.interval.partition("|")[0],
                tags=self._tags(question, path),
            )
            for question in questions
        ]

    def remarks(self, split: str) -> list[str]:
        remarks = [f"Another question set is here too: --edition {name}" for name in self._sets if name != self.edition]
        encoded = self._sets[self.edition].file(split, ENCODED)
        if split.endswith("train") or not (encoded or self._sets[self.edition].file(self.sibling(split, "train"))):
            return remarks
        lost, total = len(self._lost_labels(split)), len(read_questions(self._file(split)))
        cause = f"{encoded.name} has lost" if encoded else "The official preprocessing would lose"
        return [
            *remarks,
            f"{cause} {lost:,} of {total:,} labels ({lost / total:.1%}) to {LOST}. "
            "The default protocol scores the true answers; --protocol published scores these labels.",
        ]

    def _file(self, split: str) -> Path:
        questions = self._sets[self.edition]
        if path := questions.file(split):
            return path
        family, part = split.split("/")
        raise self.missing(f"{questions.folder / family / part}_qas.json is missing.")

    def _tags(self, question: Question, path: Path) -> tuple[str, ...]:
        fields = question.category, question.type, question.semantic, question.structural or question.sturctural
        try:
            tags = [_NAMES[tag.lower()] for field in fields for tag in ([field] if isinstance(field, str) else field)]
        except KeyError as error:
            raise HarnessError(
                f"{path}: question {question.question_id} has {error} as its category, type, semantic or structural. "
                f"Correct it to one of: {', '.join(_NAMES)}."
            ) from None
        # The official log's "overall" figure covers only the questions that are worded like the split's name.
        return (*tags, f"{question.reference.lower()} wording") if self.protocol == "published" else tuple(tags)

    def _lost_labels(self, split: str) -> set[int | str]:
        """The questions whose encoded label is LOST: in the user's files, or else as the official scripts make them."""
        files, questions = self._sets[self.edition], read_questions(self._file(split))
        if path := files.file(split, ENCODED):
            encoded = read_questions(path)
            if {(q.question_id, q.answer) for q in encoded} != {(q.question_id, q.answer) for q in questions}:
                raise HarnessError(f"{path} holds other questions than {self._file(split)}. Remove the stale one.")
            return {question.question_id for question in encoded if question.answer_encode == 1}
        if split.endswith("train"):
            return set()
        known = files.answer_list(split)
        if not known:
            counts = Counter(fold(each.answer) for each in read_questions(self._file(self.sibling(split, "train"))))
            known = [answer for answer, _ in counts.most_common(4000)]
        # The list is in lower case and the answer is looked up as it stands, so every capitalised one is lost.
        listed = set(known)
        return {question.question_id for question in questions if question.answer not in listed}
