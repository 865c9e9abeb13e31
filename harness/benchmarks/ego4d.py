"""Where the Ego4D command line puts annotations and videos, for every benchmark of that download."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeVar

from harness.benchmarks.base import Benchmark
from harness.files import read_json
from harness.media.view import View

T = TypeVar("T")

VERSIONS = ("v2", "v1")
UNVERSIONED = "unversioned"


def download_help(datasets: str, benchmarks: str) -> str:
    """The `source` text of a benchmark that needs these parts of the download."""
    return (
        "Sign the licence at https://ego4d-data.org, then `pip install ego4d` and run\n"
        f"  ego4d -o ROOT --version v2 --datasets {datasets} --benchmarks {benchmarks}\n"
        "Give ROOT, ROOT/v2 or one folder that holds the annotation files and the videos."
    )


class Ego4D(Benchmark):
    """`data` is the root of a download, one of its versions, a version's annotations, or a flat folder."""

    prefix: ClassVar[str]
    """How the names of the annotation files begin: `av` for `av_train.json`."""

    def editions(self) -> list[str]:
        annotated = [name for name, folder in self._versions.items() if self._is_annotated(folder)]
        return annotated or list(self._versions)

    def probes(self, quick: bool) -> Sequence[View]:
        from harness.media.windows import IntactWindow, WindowFits

        return [WindowFits() if quick else IntactWindow()]

    @property
    def folder(self) -> Path:
        """The folder of this edition."""
        return self._versions[self.edition]

    def annotation_path(self, part: str) -> Path:
        """The file of a split, or of another part such as `taxonomy`."""
        name = f"{self.prefix}_{'test_unannotated' if part == 'test' else part}.json"
        for path in (self.folder / "annotations" / name, self.folder / name):
            if path.is_file():
                return path
        raise self.missing(f"There is no {name} in {self.folder} or in its annotations folder.")

    def annotations(self, part: str, type: type[T]) -> T:
        return read_json(self.annotation_path(part), type)

    def locate(self, name: str, *subfolders: str) -> Path:
        """A file or folder in the first of `subfolders` that has it, or else where the download would put it.

        Versions share their videos, so that one downloaded with another version counts too.
        """
        if (name, subfolders) not in self._located:
            roots = [self.folder, *self._versions.values()]
            paths = [root / subfolder / name for root in roots for subfolder in (*subfolders, ".")]
            self._located[name, subfolders] = next((path for path in paths if path.exists()), paths[0])
        return self._located[name, subfolders]

    def clip(self, clip_uid: str) -> Path:
        """A five-minute clip at its original size, which is the one that boxes refer to."""
        return self.locate(f"{clip_uid}.mp4", "clips")

    def video(self, video_uid: str) -> Path:
        """A full video, at either size."""
        return self.locate(f"{video_uid}.mp4", "full_scale", "video_540ss")

    @cached_property
    def _located(self) -> dict[tuple[str, tuple[str, ...]], Path]:
        return {}

    @cached_property
    def _versions(self) -> dict[str, Path]:
        root = self.data.parent if self.data.name == "annotations" else self.data
        versions = {name: root / name for name in VERSIONS if (root / name).is_dir()}
        return versions or {root.name if root.name in VERSIONS else UNVERSIONED: root}

    def _is_annotated(self, folder: Path) -> bool:
        return any(path for place in (folder / "annotations", folder) for path in place.glob(f"{self.prefix}_*.json"))
