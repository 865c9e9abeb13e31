"""The training loop: epochs, validation, selection, and a saved state to resume from."""

import math
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn

import numpy as np
import torch
from msgspec.structs import replace
from torch.utils.tensorboard import SummaryWriter

from harness.benchmarks.base import Benchmark
from harness.console import notice, progress
from harness.engine.batches import Curriculum, micro_batches
from harness.engine.checkpoint import FILE, HISTORY, Info, save_checkpoint
from harness.engine.evaluate import Evaluator, stored_form
from harness.engine.feed import Feed, Request, all_read, plain_views
from harness.engine.optimise import Stepper, learning_rate
from harness.errors import HarnessError, MediaError, first_few
from harness.files import replacing, write_jsonl
from harness.runs.scoring import defined
from harness.samples import Sample

STATE, BEST = "resume.pt", "best.safetensors"
SAVE_EVERY_S = 900
LOG_EVERY_STEPS = 20


@dataclass
class Progress:
    step: int = 0
    losses: list[float] = field(default_factory=list)
    """Of the steps of the current epoch."""
    history: list[dict[str, Any]] = field(default_factory=list)
    best: float = -math.inf
    epochs_since_best: int = 0


def saved_precision(folder: Path) -> str | None:
    state = _read_state(folder)
    return state["precision"] if state else None


def _read_state(folder: Path) -> dict[str, Any] | None:
    try:
        return torch.load(folder / STATE, map_location="cpu", weights_only=True, mmap=True)
    except FileNotFoundError:
        return None
    except Exception:  # On a damaged file, torch.load raises whatever its parser trips over.
        raise HarnessError(f"{folder / STATE} is damaged. Delete it to train from the start.") from None


class Training:
    def __init__(
        self, feed: Feed, benchmark: Benchmark, train: Sequence[Sample], val: Sequence[Sample], info: Info, folder: Path
    ) -> None:
        self.feed, self.benchmark, self.val, self.info, self.folder = feed, benchmark, val, info, folder
        self.model, self.runtime, self.recipe = feed.model, feed.runtime, feed.model.settings
        self.curriculum = Curriculum(benchmark, train, self.recipe, info.seed)
        self.stepper = Stepper(feed, self.recipe, info.seed)
        self.metric = benchmark.metrics(benchmark.protocol)[0]
        self.progress = Progress()
        self._saved_at = perf_counter()
        self._log: SummaryWriter | None = None

    def run(self) -> None:
        """Train to the end, and leave the epoch with the best validation score as the folder's checkpoint."""
        self._restore()
        started = perf_counter()
        self._fill_cache()
        if self.runtime.leads:
            self._log = SummaryWriter(self.folder / "tensorboard", purge_step=self.progress.step + 1)
        try:
            with _stop_requests() as stop:
                while len(self.progress.history) < self.recipe.epochs and not self._out_of_patience():
                    self._train_epoch(len(self.progress.history), stop)
                    self._end_epoch(started, self._validate(stop))
                    started = perf_counter()
        finally:
            if self._log:
                self._log.close()
        if self.runtime.leads:
            (self.folder / BEST).replace(self.folder / FILE)

    def _out_of_patience(self) -> bool:
        return 0 < self.recipe.patience <= self.progress.epochs_since_best

    def _fill_cache(self) -> None:
        """Decode everything once, in the order of the media. Damaged files show before any training time is spent."""
        val: list[Request] = [(unit, None) for unit in dict.fromkeys(u for sample in self.val for u in sample.units)]
        pool = self.curriculum.pool()
        if not any(view.random for view in plain_views(self.model)):
            # The draws of a unit are then one entry, which several workers would decode at the same time.
            pool = list(dict.fromkeys((unit, None) for unit, _ in pool))
        share = (pool + val)[self.runtime.rank :: self.runtime.ranks]
        wanted = [request for request in share if not self.feed.is_cached(request)]
        size = self.feed.batch_size
        faults = []
        with progress("Reading the videos", len(wanted), quiet=not self.runtime.leads) as advance:
            for batch in self.feed.batches(wanted[i : i + size] for i in range(0, len(wanted), size)):
                faults += [str(inputs) for inputs in batch if isinstance(inputs, MediaError)]
                advance(len(batch))
                if self.feed.store.cache.full:
                    break
        if found := dict.fromkeys(fault for share in self.runtime.gather(faults) for fault in share):
            listed = first_few(found, 10, "\n  ")
            raise HarnessError(f"Training needs files that cannot be read. Mend them and repeat it.\n  {listed}")

    def _train_epoch(self, epoch: int, stop: threading.Event) -> None:
        state, runtime, per_epoch = self.progress, self.runtime, self.curriculum.steps_per_epoch
        batches = self.curriculum.batches(epoch)[state.step - epoch * per_epoch :]
        shares = [micro_batches(batch, self.recipe.micro_batch_size, runtime.rank, runtime.ranks) for batch in batches]
        requests = [
            list(dict.fromkeys(request for part in parts.values() for each in part for request in each.requests))
            for parts in shares
        ]
        # Losses stay on the device for a while: reading one makes the CPU wait for the GPU.
        unread: list[torch.Tensor] = []
        label = f"Training {self.info.model}, epoch {epoch + 1}/{self.recipe.epochs}"
        with progress(label, per_epoch, per_epoch - len(batches), quiet=not runtime.leads) as advance:
            for batch, parts, wanted, fetched in zip(
                batches, shares, requests, self.feed.batches(requests), strict=True
            ):
                inputs = dict(zip(wanted, all_read(fetched), strict=True))
                rate = learning_rate(self.recipe, state.step, per_epoch)
                unread.append(self.stepper.step(state.step, rate, len(batch), parts, inputs))
                state.step += 1
                advance(1)
                stopping = any(runtime.gather(stop.is_set()))
                saving = stopping or perf_counter() - self._saved_at > SAVE_EVERY_S
                if saving or len(unread) == LOG_EVERY_STEPS or state.step % per_epoch == 0:
                    self._note_losses(torch.stack(unread).tolist(), rate)
                    unread.clear()
                if stopping:
                    self._stop()
                if saving:
                    self._save()

    def _stop(self) -> NoReturn:
        self._save()
        # torchrun kills every rank as soon as one exits, so they wait for the one that saves.
        self.runtime.gather(None)
        raise HarnessError(f"Stopped at step {self.progress.step} and saved. The same command goes on from there.")

    def _note_losses(self, losses: list[float], rate: float) -> None:
        # In fp16 the scaler skips a step that overflows; only a long run of them means that training has failed.
        finite = [loss for loss in losses if math.isfinite(loss)]
        tolerated = self.runtime.precision == "fp16" and (finite or len(losses) < LOG_EVERY_STEPS)
        if len(finite) < len(losses) and not tolerated:
            raise HarnessError(
                f"The loss became NaN or infinite before step {self.progress.step}. "
                "Lower the rate with --set learning_rate=..., or train with --precision fp32."
            )
        self.progress.losses += finite
        if self._log and finite:
            self._log.add_scalar("train/loss", np.mean(finite), self.progress.step)
            self._log.add_scalar("train/learning_rate", rate, self.progress.step)

    def _validate(self, stop: threading.Event) -> dict[str, float | None]:
        if not self.val:
            return {}
        # Ranks keep BatchNorm statistics of their own, and the checkpoint has the first one's.
        self.runtime.share(self.model)
        predictions = Evaluator(self.feed, seed=self.info.seed).predict_all(self.val, stop.is_set)
        if len(predictions) < len(self.val):
            self._stop()
        values = [stored_form(self.benchmark, *pair) for pair in zip(self.val, predictions, strict=True)]
        measured = self.metric.measure(values, [sample.target for sample in self.val])
        return {self.metric.name: defined(self.metric.total(measured, np.ones(len(self.val))))}

    def _end_epoch(self, started: float, metrics: dict[str, float | None]) -> None:
        state, metric = self.progress, self.metric
        score = metrics.get(metric.name)
        merit = -math.inf if score is None else score if metric.higher_is_better else -score
        loss = float(np.mean(state.losses or [math.nan]))
        epoch = len(state.history) + 1
        seconds = round(perf_counter() - started, 3)
        state.history.append({"epoch": epoch, "step": state.step, "loss": loss, "seconds": seconds, "metrics": metrics})
        state.losses = []
        state.epochs_since_best = 0 if merit > state.best or score is None else state.epochs_since_best + 1
        # Of equal epochs the later one wins, and so does the last where there is no validation split.
        chosen, state.best = merit >= state.best, max(merit, state.best)
        if self._log is None:
            return
        if chosen:
            save_checkpoint(
                self.folder / BEST, self.model.state_dict(), replace(self.info, epoch=epoch, metrics=metrics)
            )
        write_jsonl(self.folder / HISTORY, state.history)
        self._save()
        validation = ""
        if score is not None:
            self._log.add_scalar(f"val/{metric.name}", score, state.step)
            validation = f"  val {metric.name} {score:.{metric.decimals}f}{'  (best)' if chosen else ''}"
        notice(f"{self.info.model}  epoch {epoch}/{self.recipe.epochs}  loss {loss:.4f}{validation}")

    def _save(self) -> None:
        self._saved_at = perf_counter()
        if not self.runtime.leads:
            return
        state = {
            "precision": self.runtime.precision,
            "progress": vars(self.progress),
            "model": self.model.state_dict(),
            "optimizer": self.stepper.optimizer.state_dict(),
            "scaler": self.stepper.scaler.state_dict(),
        }
        # Through a Python file, so that a full disk raises OSError.
        with replacing(self.folder / STATE) as scratch, scratch.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:
                raise OSError(str(error.__context__ or error)) from None

    def _restore(self) -> None:
        if state := _read_state(self.folder):
            self.progress = Progress(**state["progress"])
            self.model.load_state_dict(state["model"])
            self.stepper.optimizer.load_state_dict(state["optimizer"])
            self.stepper.scaler.load_state_dict(state["scaler"])
            if self.runtime.leads:
                notice(f"Resuming {self.folder} at step {self.progress.step}")


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn SIGTERM and the first Ctrl-C into a request to save and stop after the current batch."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def request(number: int, _frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    earlier = {number: signal.signal(number, request) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
