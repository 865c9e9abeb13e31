"""`compare`, `table` and `report` as whole processes, on invented runs of 10,000 questions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import harness
from harness.files import write_json, write_jsonl
from harness.runs.record import Run
from perf._shared import WORDS, harness_seconds, startup_unit

QUESTIONS, RECORDINGS, RUNS = 10_000, 300, 20


def write_questions(data: Path, count: int, recordings: int) -> None:
    """EgoTaskQA questions of every type, without videos. Each answer is `yes`."""
    rng = np.random.default_rng(0)
    fields = {
        "category": ["world", "intent", "multiagent"],
        "type": ["descriptive", "prediction", "counterfactual", "explanatory"],
        "semantic": ["action", "object", "state", "change"],
        "structural": ["query", "verify"],
        "reference": ["indirect"],
    }
    tags = {field: rng.choice(values, count) for field, values in fields.items()}
    questions = [
        {"question_id": i, "question": " ".join(words) + "?", "answer": "yes", "interval": f"r{i % recordings}|P1|0|40"}
        | {field: str(values[i]) for field, values in tags.items()}
        for i, words in enumerate(np.array(WORDS)[rng.integers(len(WORDS), size=(count, 16))])
    ]
    write_json(data / "qa/indirect/test_qas.json", questions, indent=0)
    write_json(data / "qa/indirect/train_qas.json", [questions[0] | {"question_id": count}])


def scored(data: Path, name: str, right: np.ndarray, **options: Any) -> Run:
    """A run that answers those questions rightly where `right` is true."""
    file = data.with_name("predictions.jsonl")
    write_jsonl(file, ({"id": i, "prediction": "yes" if hit else "no"} for i, hit in enumerate(right)))
    return harness.score(file, "egotaskqa", "indirect", name=name, data=data, **options)


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    write_questions(scratch / "data", QUESTIONS, RECORDINGS)
    rng = np.random.default_rng(0)
    names = [f"model{number}" for number in range(RUNS)]
    for number, name in enumerate(names):
        scored(scratch / "data", name, rng.random(QUESTIONS) < 0.3 + number / 100)
    commands = {
        "compare, 2 runs with all slices": ["compare", *names[:2]],
        "compare, 20 runs with all slices": ["compare", *names, "--slices"],
        "table, 2 runs": ["table", *names[:2]],
        "table, 20 runs": ["table"],
        "report, 20 runs": ["report"],
    }
    unit = startup_unit()
    for what, command in commands.items():
        yield what, min(harness_seconds(*command) for _ in range(3)) / unit, "start-up units"
    yield "the page of 20 runs", Path("report.html").stat().st_size / 1e6, "MB"
