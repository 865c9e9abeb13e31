"""The commands that read data and run models."""

from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli import printing
from harness.cli.launch import relaunch
from harness.cli.options import Data, Edition, Json, Overrides, Runs, parse_overrides, print_json

app = typer.Typer()

_MODEL = "A name from `harness list`, hf:NAME, or path/to/file.py:Class."
Model = Annotated[str, typer.Option(metavar="M", help=_MODEL)]
Benchmark = Annotated[
    str | None, typer.Option(metavar="B", help="A name, or a table of questions. [default: the model's first]")
]
Protocol = Annotated[
    str, typer.Option(metavar="P", help="How to score: default, published (as the papers' code did) or free-text.")
]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Ours or an official one. [default: the one trained here]")
]
Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda, cuda:1, ... [default: a GPU if there is one]")
]
Precision = Annotated[str | None, typer.Option(metavar="P", help="fp32 or fp16. [default: fp16 on a GPU]")]
Compile = Annotated[bool | None, typer.Option(help="Use torch.compile. [default: MFAS family, long jobs on a GPU]")]
Gpus = Annotated[int, typer.Option(min=1, metavar="N", help="Share the work among this machine's GPUs.")]


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to build it.")] = Path("demo"),
    benchmark: Annotated[str, typer.Option(metavar="B", help="One benchmark, or all.")] = "egotaskqa",
    as_json: Json = False,
) -> None:
    """Try everything on synthetic data, with no licence or network."""
    result = harness.demo(folder, benchmark)
    if as_json:
        runs = [run.folder for run in result.runs]
        print_json({"folder": result.folder, "runs": runs, "page": result.page, "submissions": result.submissions})
    else:
        printing.print_demo(result)


@app.command("list")
def list_(
    kind: Annotated[str | None, typer.Argument(metavar="KIND", help="Only models, or only benchmarks.")] = None,
    as_json: Json = False,
) -> None:
    """List the models and benchmarks."""
    from harness.commands.list import catalogue

    (print_json if as_json else printing.print_catalogue)(catalogue(kind))


@app.command(epilog="Example: harness check --benchmark egotaskqa --data DIR")
def check(
    benchmark: Annotated[str | None, typer.Option(metavar="B", help="Check its annotations and videos.")] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help=f"Check a model instead. {_MODEL}")] = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="Only this split.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Open each video, but do not decode it all.")] = False,
    data: Data = None,
    edition: Edition = None,
    runs: Runs = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Find faults in the data, or in a model of your own."""
    settings = parse_overrides(overrides)
    checked = harness.check(
        benchmark, model=model, split=split, data=data, runs=runs, edition=edition, settings=settings, quick=quick
    )
    if as_json:
        print_json({"ok": checked.ok, **vars(checked)})
    else:
        typer.echo(checked)
    raise typer.Exit(0 if checked.ok else 1)


@app.command(epilog="Example: harness train --model mfas --split indirect --init EgoVLPv2.pth")
def train(
    model: Model,
    split: Annotated[str, typer.Option(metavar="S", help="EgoTaskQA needs direct or indirect.")] = "train",
    benchmark: Benchmark = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32, metavar="N", help="Train under several to compare methods.")
    ] = 0,
    init: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Start from a checkpoint, imagenet or random. [default: the model's own]"),
    ] = None,
    overrides: Overrides = None,
    data: Data = None,
    edition: Edition = None,
    runs: Runs = None,
    device: Device = None,
    precision: Precision = None,
    compile: Compile = None,
    gpus: Gpus = 1,
    as_json: Json = False,
) -> None:
    """Train a model. After an interruption, the same command goes on."""
    relaunch(gpus, device)
    checkpoint = harness.train(
        model,
        split,
        benchmark=benchmark,
        data=data,
        runs=runs,
        edition=edition,
        seed=seed,
        init=init,
        settings=parse_overrides(overrides),
        device=device,
        precision=precision,
        compile=compile,
        distributed=True,
    )
    printing.print_checkpoint(checkpoint, as_json)


@app.command(epilog="Example: harness run --model mfas --split indirect")
def run(
    model: Model,
    split: Annotated[
        str, typer.Option(metavar="S", help="val or test. For EgoTaskQA: direct, indirect, direct/val or indirect/val.")
    ],
    benchmark: Benchmark = None,
    checkpoint: Checkpoint = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only this seed. [default: each trained]")
    ] = None,
    protocol: Protocol = "default",
    overrides: Overrides = None,
    data: Data = None,
    edition: Edition = None,
    runs: Runs = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Samples per batch. [default: the model's own]")
    ] = None,
    device: Device = None,
    precision: Precision = None,
    compile: Compile = None,
    gpus: Gpus = 1,
    unreadable_as_wrong: Annotated[
        bool, typer.Option("--unreadable-as-wrong", help="Score missing or damaged videos as wrong. Tables say so.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Evaluate a model. After an interruption, the same command goes on."""
    relaunch(gpus, device)
    finished = harness.run(
        model,
        split,
        benchmark=benchmark,
        checkpoint=checkpoint,
        data=data,
        runs=runs,
        protocol=protocol,
        edition=edition,
        settings=parse_overrides(overrides),
        seed=seed,
        batch_size=batch_size,
        device=device,
        precision=precision,
        compile=compile,
        unreadable_as_wrong=unreadable_as_wrong,
        distributed=True,
    )
    printing.print_runs([finished, *finished.other_seeds], as_json)


@app.command(epilog="Example: harness score mine.jsonl --benchmark egotaskqa --split indirect")
def score(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Predictions, a submission, or a run's folder to score again.")
    ],
    benchmark: Annotated[str | None, typer.Option(metavar="B", help="A name, or a table of questions.")] = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="The split that the predictions answer.")] = None,
    name: Annotated[
        str | None, typer.Option("--name", "--model", metavar="M", help="Its name in tables. [default: the file's]")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Its training seed. [default: 0]")] = None,
    protocol: Protocol = "default",
    data: Data = None,
    edition: Edition = None,
    runs: Runs = None,
    as_json: Json = False,
) -> None:
    """Turn predictions made elsewhere into a run."""
    scored = harness.score(
        file, benchmark, split, name=name, seed=seed, data=data, runs=runs, protocol=protocol, edition=edition
    )
    printing.print_runs([scored], as_json)


@app.command(epilog='Example: harness ask clip.mp4 "Where is the cup?" --model mfas')
def ask(
    video: Annotated[Path, typer.Argument(metavar="VIDEO", help="Any video file.")],
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="In quotes.")],
    model: Model,
    choice: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="An option to choose. Repeatable.")] = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Save the frames that the model saw, with its selected patches.")
    ] = None,
    checkpoint: Checkpoint = None,
    benchmark: Benchmark = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="The split that the model was trained on.")] = None,
    overrides: Overrides = None,
    data: Data = None,
    runs: Runs = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Ask a model one question about one video."""
    reply = harness.ask(
        video,
        question,
        model,
        choices=choice or (),
        picture=picture,
        checkpoint=checkpoint,
        benchmark=benchmark,
        split=split,
        data=data,
        runs=runs,
        settings=parse_overrides(overrides),
        device=device,
    )
    (print_json if as_json else typer.echo)(reply)


@app.command()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Empty it. Runs and checkpoints stay.")] = False,
    as_json: Json = False,
) -> None:
    """Show or clear the cache of decoded frames and features."""
    (print_json if as_json else typer.echo)(harness.cache(clear))
