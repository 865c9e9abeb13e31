"""`harness ask`: one question about one video."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness import registry
from harness.console import notice
from harness.engine.checkpoint import Checkpoint
from harness.engine.evaluate import Evaluator
from harness.engine.feed import Feed, plain_views
from harness.engine.inspect import look
from harness.engine.models import ModelSource, edition_for
from harness.engine.runtime import Runtime
from harness.errors import UsageError
from harness.files import replacing
from harness.media.store import MediaStore
from harness.media.video import frame_count
from harness.samples import Query, Sample, Unit
from harness.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Reply:
    answer: str
    confidence: float | None

    def __str__(self) -> str:
        return self.answer


def ask(
    video: PathLike,
    question: str,
    model: str,
    *,
    choices: Sequence[str] = (),
    picture: PathLike | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    benchmark: str | None = None,
    split: str | None = None,
    data: PathLike | None = None,
    runs: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Reply:
    """Answer a question about a video. `picture` saves the frames that the model saw, with its selected patches.

    `benchmark` and `split` say which training to take. An official checkpoint also needs `data`, for its answers.
    """
    workspace, entry = Workspace.open(runs), registry.model(model)
    cls, name = entry.load(), benchmark or next(iter(entry.benchmarks))
    tasks = {registry.benchmark(each).load().task for each in entry.benchmarks}
    if ("choice" if choices else "qa") not in tasks:
        raise UsageError(f"{entry.name} does not answer {'multiple-choice' if choices else 'open'} questions.")
    if not question.strip():
        raise UsageError("The question is empty.")
    if picture is not None and Path(picture).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(f"Give the picture a name that ends in .png or .jpg, not {picture}.")
    unit = Unit(Path(video).resolve())
    count = frame_count(unit.path)

    splits = registry.benchmark(name).load().splits
    family: str | None = ""  # None stands for any.
    if "/" in splits[0]:
        family = split and split.lower().partition("/")[0]
    training = f"{family}/train" if family else splits[0]
    source = ModelSource(
        workspace, entry, name, training, cache(lambda: workspace.benchmark(name, data)), settings or {}
    )
    chosen = None
    if checkpoint is not None:
        chosen = Checkpoint.open(checkpoint)
    elif cls.trains():
        chosen = source.first_checkpoint(family)
        notice(f"Using {chosen.path}")
    if chosen and not chosen.info:
        if family is None:
            raise UsageError(
                "Give the --split that this official checkpoint was trained on: it has that one's answers."
            )
        fitting = edition_for(source, source.open_benchmark(), chosen, None)
        source.open_benchmark = lambda: fitting

    runtime = Runtime.start(device)
    feed = Feed(source.load(chosen, runtime.device).model, MediaStore(workspace), runtime)
    if count < (wanted := max((getattr(view, "count", 0) for view in plain_views(feed.model)), default=0)):
        notice(f"{video} has {count} frames and the model takes {wanted}, so some are repeated.")
    sample = Sample("question", (unit,), Query(question, tuple(choices)), None, "")
    (prediction,) = Evaluator(feed).predict_all([sample])
    if picture is not None:
        _draw(feed, unit, Path(picture))
    answer = choices[prediction.value] if choices and isinstance(prediction.value, int) else prediction.value
    return Reply(str(answer), prediction.confidence)


def _draw(feed: Feed, unit: Unit, path: Path) -> None:
    from harness.reporting.picture import strip

    found = look(feed, unit)
    if found is None:
        raise UsageError("This model sees no frames, so there is no picture to draw.")
    with replacing(path) as scratch:
        strip(found.frames, found.selection).save(scratch)
