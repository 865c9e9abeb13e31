"""`harness list`: the registered models and benchmarks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from harness import registry
from harness.errors import unknown

if TYPE_CHECKING:
    import builtins

    import pandas as pd

KINDS = ("models", "benchmarks")


def list(kind: str | None = None) -> pd.DataFrame:
    """One row per model and benchmark, or only those of one `kind`: "models" or "benchmarks"."""
    import pandas as pd

    return pd.DataFrame(catalogue(kind))


def catalogue(kind: str | None = None) -> builtins.list[dict[str, Any]]:
    if kind not in (None, *KINDS):
        raise unknown("list", str(kind), KINDS)
    rows: builtins.list[dict[str, Any]] = []
    if kind != "benchmarks":
        from harness.reporting.cited import cited_only

        for model in registry.models().values():
            name = f"{model.name}NAME" if model.name.endswith(":") else model.name
            rows.append({"name": name, "kind": "model", "summary": model.summary, "benchmarks": [*model.benchmarks]})
        for name, (printed, benchmarks) in cited_only().items():
            summary = f"{printed}: cited in tables only"
            rows.append({"name": name, "kind": "cited", "summary": summary, "benchmarks": benchmarks})
    if kind != "models":
        for each in registry.benchmarks().values():
            rows.append({"name": each.name, "kind": "benchmark", "summary": each.summary, "dataset": each.dataset})
    return rows
