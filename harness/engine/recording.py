"""Evaluate a loaded model into a run folder: reuse a finished run, go on with a broken-off one, or start anew."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from msgspec.structs import asdict

from harness.benchmarks.base import Benchmark
from harness.console import notice, progress
from harness.engine.checkpoint import refuse_if_seen
from harness.engine.evaluate import Evaluator, plan_jobs, share_of, stored_form
from harness.engine.feed import Feed, files_of, plain_views
from harness.engine.models import Loaded, ModelSource, model_code
from harness.engine.runtime import Runtime
from harness.errors import HarnessError, MediaError, first_few
from harness.files import to_builtins
from harness.hashing import code_digest, digest, file_stamp
from harness.media.store import MediaStore
from harness.media.view import View
from harness.runs import journal
from harness.runs.record import Line, Record, Run
from harness.runs.scoring import finish, is_labelled, is_whole, new_record
from harness.samples import Prediction, Sample, Unit
from harness.splits import family


@dataclass
class Recording:
    source: ModelSource
    benchmark: Benchmark
    loaded: Loaded
    runtime: Runtime
    precision: str | None = None
    """What the user asked for. Without it, a resumed run keeps the precision that it began with."""
    batch_size: int | None = None
    compile: bool | None = None
    unreadable_as_wrong: bool = False

    def run(self) -> Run:
        loaded, split, leads = self.loaded, self.source.split, self.runtime.leads
        samples = self.benchmark.samples(split)
        weights = loaded.checkpoint.path if loaded.checkpoint else self.source.entry.name
        refuse_if_seen(loaded.seen, weights, self.benchmark, split, samples)
        if leads and not is_labelled(samples):
            notice(f"The labels of {split} are hidden, so there will be no score. `harness export` makes a submission.")
        views = plain_views(loaded.model)
        units = dict.fromkeys(unit for sample in samples for unit in sample.units)
        stamps = {str(file): file_stamp(file) for file in sorted(files_of(views, units))}
        record = self._record(samples, list(units))
        stem = self.source.workspace.runs / journal.name_of(record, self.precision)
        record.hashes["media"] = digest(stamps)

        def reusable(finished: Record) -> bool:
            accepted = self.unreadable_as_wrong or not finished.unreadable
            return accepted and is_whole(finished) and finished.hashes["media"] == record.hashes["media"]

        def reading(files: set[str]) -> set[str]:
            changed = {unit for unit in units if files & set(map(str, files_of(views, [unit])))} if files else set()
            return {sample.id for sample in samples if changed.intersection(sample.units)}

        with journal.locked(stem) if leads else nullcontext():
            state = None
            if leads:
                run = journal.claim(stem, record, reusable)
                finished = run.record.status == "complete"
                state = run, None if finished else journal.resume(run.folder, stamps, reading)
            run, done = self.runtime.from_leader(state)
            if done is None:
                if leads:
                    notice(f"Reusing the finished run {run.folder}")
                return run
            run.record.hashes["media"] = record.hashes["media"]
            self._complete(run, samples, done)
            return self.runtime.from_leader(run)

    def _record(self, samples: Sequence[Sample], units: Sequence[Unit]) -> Record:
        entry, loaded = self.source.entry, self.loaded
        settings = to_builtins(asdict(loaded.model.settings))
        record = new_record(
            self.benchmark,
            self.source.split,
            samples,
            model=entry.name,
            target=entry.spec if entry.spec != entry.name else None,
            settings=settings,
            seed=loaded.seed,
            start=self._start(settings),
            checkpoint=str(loaded.checkpoint.path.resolve()) if loaded.checkpoint else None,
            precision=self.runtime.precision,
            device=self.runtime.device_name,
        )
        record.hashes |= {
            "weights": loaded.weights,
            "code": model_code(loaded.model),
            "scoring": code_digest(type(self.benchmark)),
            "units": digest(units),
        }
        if info := loaded.info:
            record.hashes |= {"training": info.lineage, "trained_on": digest(info.annotations)}
        return record

    def _start(self, settings: Mapping[str, Any]) -> str | None:
        """Says where a checkpoint's training differs from this run, so that it never passes for one trained here."""
        info, benchmark = self.loaded.info, self.benchmark
        if not info:
            return self.loaded.start
        remarks = [info.start]
        place = info.benchmark, info.synthetic, family(info.split)
        if place != (benchmark.name, benchmark.synthetic, family(self.source.split)):
            remarks.append(f"trained on {info.place}")
        elif info.edition != benchmark.edition:
            remarks.append(f"trained on edition {info.edition}")
        for key, value in settings.items():
            if key not in info.settings:
                remarks.append(f"trained before {key} was a setting")
            elif value != info.settings[key] and key not in self.loaded.model.run_settings:
                remarks.append(f"trained with {key} = {info.settings[key]}")
        return ", ".join(remarks)

    def _complete(self, run: Run, samples: Sequence[Sample], done: dict[str, Line]) -> None:
        started = perf_counter()
        if done and self.runtime.leads:
            notice(f"Resuming {run.folder}: {len(done):,} of {len(samples):,} predictions are there")
        shares = self.runtime.gather(self._predict(run, samples, done))
        lines = done | {line.id: line for predicted, _ in shares for line in predicted}
        faults = {id: fault for _, unreadable in shares for id, fault in unreadable.items()}
        run.record.timings["predict_s"] = round(run.record.timings.get("predict_s", 0) + perf_counter() - started, 3)
        if faults and not (self.unreadable_as_wrong and is_labelled(samples)):
            if self.runtime.leads:
                run.record.status = "failed"
                run.save()
            lack, option = ("score", ", or add --unreadable-as-wrong") if is_labelled(samples) else ("submission", "")
            raise HarnessError(
                f"{len(faults):,} of {len(samples):,} samples could not be read, so there is no {lack}.\n  "
                + first_few(dict.fromkeys(faults.values()), 10, "\n  ")
                + f"\nThe other predictions are saved in {run.folder}. Mend the files and repeat the command{option}."
            )
        if self.runtime.leads:
            views = {name: view for name, view in self.loaded.model.views.items() if isinstance(view, View)}
            tags = {sample.id: self.benchmark.view_tags(sample, views) for sample in samples if sample.id in lines}
            ordered = [Line(sample.id, None) if sample.id in faults else lines[sample.id] for sample in samples]
            finish(run, self.benchmark, samples, ordered, tags)
            journal.remove_shards(run.folder)
            (run.folder / journal.MEDIA).unlink()

    def _predict(self, run: Run, samples: Sequence[Sample], done: dict[str, Line]) -> tuple[list[Line], dict[str, str]]:
        """This rank's new predictions, and its unreadable samples with their faults."""
        runtime = replace(self.runtime, precision=run.record.precision or self.runtime.precision)
        model = self.loaded.model
        feed = Feed(model, MediaStore(self.source.workspace, runtime.local_ranks), runtime)
        evaluator = Evaluator(feed, self.batch_size, self.loaded.seed)
        jobs = [job for job in plan_jobs(samples, evaluator.batch_size) if any(each.id not in done for each in job)]
        runtime.compile(model, sum(map(len, jobs)), self.compile)
        jobs = share_of(jobs, runtime.rank, runtime.ranks)
        lines: list[Line] = []
        faults: dict[str, str] = {}
        with progress(f"Running {run.record.model}", sum(map(len, jobs)), quiet=not runtime.leads) as advance:
            for outcomes in evaluator.outcomes(jobs):
                fresh = [(sample, outcome) for sample, outcome in outcomes if sample.id not in done]
                faults |= {sample.id: str(outcome) for sample, outcome in fresh if isinstance(outcome, MediaError)}
                new = [self._line(sample, outcome) for sample, outcome in fresh if isinstance(outcome, Prediction)]
                journal.append(run.folder, runtime.rank, new)
                lines += new
                advance(len(outcomes))
        return lines, faults

    def _line(self, sample: Sample, prediction: Prediction) -> Line:
        confidence = None if prediction.confidence is None else round(float(prediction.confidence), 6)
        return Line(sample.id, stored_form(self.benchmark, sample, prediction), confidence)
