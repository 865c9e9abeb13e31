"""From units to encodings: fetch a model's views ahead of the device, stack them, and call `encode`."""

from __future__ import annotations

import gc
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from harness.engine.runtime import Runtime
from harness.engine.weights import tensors_digest
from harness.errors import HarnessError, MediaError
from harness.hashing import code_digest, digest
from harness.media.store import MediaStore
from harness.media.view import View
from harness.model import Frozen, Model
from harness.samples import Unit

T = TypeVar("T")

Request = tuple[Unit, int | None]
"""A unit, and the number of its augmentation in training."""


@dataclass
class _Unextracted:
    """The input of a frozen network whose output is not in the cache yet."""

    key: str
    inputs: dict[str, Tensor]


Inputs = dict[str, Any]
"""One unit's tensor for each view."""


def plain_views(model: Model) -> list[View]:
    """The distinct views that read files, including those inside frozen networks."""
    nested = (view.views.values() if isinstance(view, Frozen) else [view] for view in model.views.values())
    return list(dict.fromkeys(view for views in nested for view in views))


def files_of(views: Iterable[View], units: Iterable[Unit]) -> set[Path]:
    """The files that these views read. One that cannot be located is reported when it is loaded."""
    files: set[Path] = set()
    for unit in units:
        for view in views:
            with suppress(MediaError):
                files.update(view.files(unit))
    return files


def all_read(outcomes: Sequence[T | MediaError]) -> list[T]:
    """For a job that cannot do without any of them: raises the first fault."""
    for outcome in outcomes:
        if isinstance(outcome, MediaError):
            raise outcome
    return cast(list[T], list(outcomes))


class Feed:
    def __init__(self, model: Model, store: MediaStore, runtime: Runtime) -> None:
        self.model, self.store, self.runtime = model, store, runtime
        self._frozen = {name: view for name, view in model.views.items() if isinstance(view, Frozen)}
        self._networks = {name: _network_digest(view) for name, view in self._frozen.items()}
        self._copies = torch.cuda.Stream(runtime.device) if runtime.on_gpu else None
        if runtime.on_gpu:
            store.cache.allocate = partial(_pinned_bytes, runtime.device)
        self.batch_size = (runtime.on_gpu and model.gpu_batch_size) or model.batch_size
        self._extract_limit = self.batch_size
        for view in self._frozen.values():
            view.module.to(runtime.device)

    def batches(self, requests: Iterable[Sequence[Request]]) -> Iterator[list[Inputs | MediaError]]:
        """Each request's inputs, or why they cannot be had."""
        for batch in self.store.ahead(self._fetch, requests):
            for name, view in self._frozen.items():
                self._extract(name, view, [inputs for inputs in batch if not isinstance(inputs, MediaError)])
            yield batch

    def is_cached(self, request: Request) -> bool:
        try:
            return all(
                self.store.cache.touch(self._key(name, *request))
                for name, view in self.model.views.items()
                if isinstance(view, Frozen) or view.decodes
            )
        except MediaError:
            return False

    def encode(self, units: Sequence[Inputs], limit: int) -> list[Any]:
        if not self.model.views:
            return [None] * len(units)
        return self._stacked(self.model.encode, self.model.views, units, limit)

    def _stacked(
        self, compute: Callable[..., Any], views: Mapping[str, View | Frozen], units: Sequence[Inputs], limit: int
    ) -> list[Any]:
        """`compute` on batches of equally shaped units, so that nothing is ever padded; one result per unit."""
        alike = defaultdict(list)
        for position, inputs in enumerate(units):
            alike[tuple(tensor.shape for tensor in inputs.values())].append(position)
        results: list[Any] = [None] * len(units)
        for positions in alike.values():
            for start in range(0, len(positions), limit):
                chosen = positions[start : start + limit]
                batch = {}
                for name, view in views.items():
                    stacked = torch.stack([units[i][name].to(self.runtime.device) for i in chosen])
                    batch[name] = stacked.float() if isinstance(view, Frozen) else view.finish(stacked)
                outputs = compute(batch)
                if len(outputs) != len(chosen):
                    raise HarnessError(f"The model encoded {len(chosen)} units as {len(outputs)}. Return one each.")
                for position, output in zip(chosen, outputs, strict=True):
                    results[position] = output
        return results

    def _key(self, name: str, unit: Unit, draw: int | None) -> str:
        view = self.model.views[name]
        if not isinstance(view, Frozen):
            return self.store.key(view, unit, draw)
        inner = {name: self.store.key(inner, unit, draw) for name, inner in view.views.items()}
        return digest(self._networks[name], self.runtime.precision, inner)

    def _fetch(self, request: Request) -> Inputs:
        unit, draw = request
        inputs: Inputs = {}
        decoded: dict[View, Tensor] = {}
        for name, view in self.model.views.items():
            if not isinstance(view, Frozen):
                inputs[name] = self._send(self.store.load(view, unit, draw))
            elif (features := self.store.cache.get(key := self._key(name, unit, draw))) is not None:
                inputs[name] = self._send(features)
            else:
                # The frames are far larger than their features, and needed only once: they bypass the cache.
                for inner in view.views.values():
                    if inner not in decoded:
                        decoded[inner] = self._send(self.store.decode(inner, unit, draw))
                inputs[name] = _Unextracted(key, {name: decoded[inner] for name, inner in view.views.items()})
        return inputs

    def _send(self, array: np.ndarray) -> Tensor:
        """Copy to the GPU on a stream of its own, while the model computes. With no room there, it waits here."""
        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        if self._copies is not None:
            with suppress(torch.OutOfMemoryError), torch.cuda.stream(self._copies):
                tensor = tensor.to(self.runtime.device)
                tensor.record_stream(torch.cuda.default_stream(self.runtime.device))
        return tensor

    def _extract(self, name: str, view: Frozen, units: Sequence[Inputs]) -> None:
        waiting = [inputs for inputs in units if isinstance(inputs[name], _Unextracted)]
        if not waiting:
            return
        view.module.eval()
        for exact in (False, True):
            features = self._frozen_features(view, [inputs[name].inputs for inputs in waiting], exact)
            if all(rows.isfinite().all() for rows in features):
                break
        else:
            raise HarnessError(f"The frozen network {name!r} gives NaN or infinity. Check its checkpoint.")
        for inputs, rows in zip(waiting, features, strict=True):
            self.store.cache.put(inputs[name].key, rows.numpy())
            inputs[name] = rows

    def _frozen_features(self, view: Frozen, units: Sequence[Inputs], exact: bool) -> list[Tensor]:
        while True:
            try:
                with torch.no_grad(), self.runtime.computing(exact):
                    return [rows.cpu() for rows in self._stacked(view.extract, view.views, units, self._extract_limit)]
            except torch.OutOfMemoryError as error:
                self._extract_limit = halved(self._extract_limit, error)


def _pinned_bytes(device: torch.device, size: int) -> np.ndarray:
    """Memory that torch reuses and the GPU reads directly, so a cached clip is copied once on its way there."""
    with torch.cuda.device(device):
        return torch.empty(size, dtype=torch.uint8, pin_memory=True).numpy()


def halved(batch_size: int, error: torch.OutOfMemoryError) -> int:
    """The next batch size to try after the GPU ran out of memory. The input itself never shrinks."""
    # The failed pass's tensors must go now, also those in reference cycles.
    traceback.clear_frames(error.__traceback__)
    gc.collect()
    if batch_size == 1:
        raise HarnessError("One sample does not fit in the GPU's memory. Free the GPU, or use --device cpu.") from None
    return batch_size // 2


def _network_digest(view: Frozen) -> str:
    extract, bound = view.extract, None
    if isinstance(view.extract, partial):
        extract, bound = view.extract.func, repr((view.extract.args, view.extract.keywords))
    function = getattr(extract, "__func__", extract if hasattr(extract, "__qualname__") else type(extract))
    code = code_digest(type(view.module)), code_digest(function), bound
    return digest(code, view.variant, tensors_digest(view.module.state_dict()))
