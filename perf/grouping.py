"""What batches grouped by clip do to accuracy, on the demo's synthetic data."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean, stdev

import harness
from harness.synthetic import egotaskqa
from harness.synthetic.workspace import write_config, write_part


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    write_config(scratch)
    write_part(egotaskqa.PART, scratch / "data/egotaskqa")
    for group in (1, 4):
        trained = (
            harness.train("mfas", "indirect", seed=s, settings={"group": group}, device=device) for s in range(3)
        )
        scores = [
            harness.run("mfas", "indirect", checkpoint=each, device=device).metrics["accuracy"] for each in trained
        ]
        yield f"synthetic accuracy with group={group}, mean of 3 seeds", mean(scores), "%"
        yield f"synthetic accuracy with group={group}, standard deviation", stdev(scores), "%"
