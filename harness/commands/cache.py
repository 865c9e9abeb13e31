"""`harness cache`: see or clear the cache of decoded frames and frozen features."""

from dataclasses import dataclass
from pathlib import Path

from harness.media.cache import Cache
from harness.workspace import Workspace


@dataclass(frozen=True)
class Usage:
    folder: Path
    entries: int
    bytes: int
    limit: int

    def __str__(self) -> str:
        return f"{self.folder}: {self.entries:,} entries, {self.bytes / 1e9:.2f} GB of at most {self.limit / 1e9:g} GB"


def cache(clear: bool = False) -> Usage:
    """What the cache holds, after emptying it if asked. Runs and checkpoints are never in it."""
    workspace = Workspace.open()
    store = Cache(workspace.cache, workspace.config.cache_gb * 1e9)
    if clear:
        store.clear()
    return Usage(workspace.cache, *store.usage(), int(store.limit))
