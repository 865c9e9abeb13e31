"""What holds for everything in the registry. Registering a model or a benchmark enrols it here."""

import subprocess
import sys

import pytest

import harness
from harness import registry
from harness.workspace import Workspace

PAIRS = [
    pytest.param(entry.name, benchmark, marks=[pytest.mark.slow] if number else [], id=f"{entry.name}-{benchmark}")
    for entry in registry.models().values()
    if not entry.name.endswith(":")
    for number, benchmark in enumerate(entry.benchmarks)
]


def trained(model, benchmark, tiny_data):
    """Train a model for one epoch, after any that it is built from, and give the arguments that run it."""
    entry = registry.model(model)
    opened = Workspace.open().benchmark(benchmark, tiny_data(benchmark))
    held_out = next(split for part in ("val", "test") for split in opened.splits if split.endswith(part))
    arguments = {"benchmark": benchmark, "data": opened.data}
    if entry.load().trains():
        for other in filter(None, [entry.settings.get("primary"), *entry.settings.get("auxiliaries", ())]):
            trained(other, next(iter(registry.model(other).benchmarks)), tiny_data)
        harness.train(model, opened.sibling(held_out, "train"), settings={"epochs": 1}, **arguments)
    return {"split": held_out, **arguments}


@pytest.mark.parametrize(("model", "benchmark_name"), PAIRS)
def test_a_model_trains_and_answers_alike_at_any_batch_size(model, benchmark_name, workspace, tiny_data):
    arguments = trained(model, benchmark_name, tiny_data)
    together = harness.run(model, **arguments)
    alone = harness.run(model, **arguments, checkpoint=together.record.checkpoint, batch_size=1, runs="alone")
    assert len(together.lines) == together.record.n > 0
    assert together.record.synthetic
    assert next(iter(together.metrics.values())) is not None
    for one, other in zip(together.lines, alone.lines, strict=True):
        numeric = isinstance(one.prediction, float) or benchmark_name == "asd"
        assert other.prediction == (pytest.approx(one.prediction, abs=1e-4) if numeric else one.prediction)
        assert other.confidence == pytest.approx(one.confidence, abs=1e-4)

    predictions = together.folder / "predictions.jsonl"
    again = harness.score(predictions, benchmark_name, arguments["split"], data=arguments["data"])
    assert again.metrics == together.metrics


@pytest.mark.parametrize("name", registry.benchmarks())
def test_a_benchmarks_synthetic_data_passes_check(name, workspace, tiny_data, cli):
    result = cli("check", "--benchmark", name, "--data", tiny_data(name), "--json")
    assert (result.code, result.json["problems"]) == (0, [])


@pytest.mark.parametrize("name", registry.benchmarks())
def test_without_data_a_benchmark_says_how_to_get_it(name, workspace, cli):
    (workspace / "empty").mkdir()
    result = cli("check", "--benchmark", name, "--data", "empty")
    assert result.code == 1
    assert registry.benchmark(name).load().source.splitlines()[0] in result.out + result.err


def test_list_names_everything(cli):
    names = {row["name"] for row in cli("list", "--json").json}
    assert {"mfas", "hf:NAME", "clipbert", "egotaskqa", "lta"} <= names
    assert list(harness.list("benchmarks")["name"]) == list(registry.benchmarks())


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "harness", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    return result, imported


@pytest.mark.parametrize("arguments", [["list"], ["--help"], ["run", "--help"]])
def test_list_and_help_import_nothing_heavy(arguments):
    result, imported = imported_by(*arguments)
    assert result.returncode == 0
    assert not imported & {"torch", "numpy", "pandas", "transformers"}


@pytest.mark.parametrize("command", ["run", "train"])
def test_missing_data_is_reported_before_torch_is_imported(command, tmp_path):
    result, imported = imported_by(command, "--model", "mfas", "--split", "indirect", "--data", tmp_path)
    assert "No EgoTaskQA questions" in result.stderr
    assert "torch" not in imported


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model mfsa --split indirect", "Did you mean 'mfas'?"),
        ("--model cmcir --split indirect", "only as a cited row"),
        ("--model mfas --split indirekt", "Did you mean 'indirect'?"),
        ("--model mfas --split test", "give --split direct/test or indirect/test"),
        ("--model mfas --split direct --runs harness.toml", "is a file"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(arguments, message, egotaskqa, cli):
    result = cli("run", *arguments.split())
    assert result.code == 2
    assert message in result.err


def test_the_api_names_a_baselines_package_that_hides_ours(tmp_path):
    (tmp_path / "baselines").mkdir()
    (tmp_path / "baselines/__init__.py").touch()
    code = "from harness import registry; registry.models()"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert f"a package named 'baselines' in {tmp_path / 'baselines'}" in result.stderr
