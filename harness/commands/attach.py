"""`harness attach`: keep a challenge server's score with the run that was submitted."""

import math
from collections.abc import Mapping
from pathlib import Path

from harness.errors import HarnessError, UsageError, unknown
from harness.metrics.base import Metric
from harness.reporting.server import save_scores
from harness.runs.find import find
from harness.runs.record import Run
from harness.workspace import PathLike, Workspace


def attach(
    run: str | Path | Run,
    scores: Mapping[str, float | str],
    *,
    benchmark: str | None = None,
    runs: PathLike | None = None,
) -> Run:
    """Store scores by metric name, in place of any attached before. Tables show them beside the published rows."""
    chosen, *other_seeds = find(run, Workspace.open(runs).runs, benchmark=benchmark, split="test")
    if other_seeds:
        listed = "".join(f"\n  {each.folder}" for each in (chosen, *other_seeds))
        raise UsageError(f"That name stands for several seeds. Give the folder of the one that you submitted:{listed}")
    if chosen.metrics:
        raise HarnessError(f"{chosen.folder} has scores of its own. Give a run on a test split with hidden labels.")
    if chosen.record.synthetic:
        raise HarnessError(f"{chosen.folder} ran on synthetic data, which no challenge server scores.")
    known = chosen.metric_definitions()
    if not scores:
        raise UsageError(f"Give the scores as metric=value. The metrics are: {', '.join(known)}.")
    for name in scores:
        if name.lower() not in known:
            raise unknown("metric", name, known)
    save_scores(chosen, {name.lower(): _score(known[name.lower()], value) for name, value in scores.items()})
    return chosen


def _score(metric: Metric, written: float | str) -> float:
    name, ceiling = metric.name, metric.ceiling or math.inf
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise UsageError(f"{name}={written} is not a score. Give a number such as 57.52 or 0.655.")
    if value > ceiling:
        raise UsageError(f"{name} runs from 0 to {ceiling:g}, so it cannot be {written}. Check the server's unit.")
    if ceiling == 100 and value <= 1:
        raise UsageError(f"{name} is in percent, and {written} looks like a fraction. Write 0.5752 as 57.52.")
    return value
