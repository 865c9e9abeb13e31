"""Prints catalogue.md from the registry. `make results` runs it, and a test fails when the page is stale."""

import json

from msgspec.structs import asdict

from harness import registry
from harness.commands.list import catalogue
from harness.settings import Recipe, Settings, resolve


def code(names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def pairs(settings: dict[str, object]) -> str:
    def text(value: object) -> str:
        return ",".join(map(str, value)) if isinstance(value, tuple) else json.dumps(value).strip('"')

    return " ".join(f"`{key}={text(value)}`" for key, value in settings.items())


def changes(settings: Settings, base: Settings) -> dict[str, object]:
    return {key: value for key, value in asdict(settings).items() if (key, value) not in asdict(base).items()}


print("# Catalogue\n\nGenerated from the registry, like `harness list`.\n\n## Benchmarks\n")
print("| Name | Task | Splits | Metrics | Protocols | Key under `[data]` |\n|---|---|---|---|---|---|")
for benchmark in registry.benchmarks().values():
    cls = benchmark.load()
    facts = cls.splits, [metric.name for metric in cls.metrics("default")], cls.protocols, [benchmark.dataset]
    print(f"| `{benchmark.name}` | {benchmark.summary} | {' | '.join(map(code, facts))} |")

recipe = Recipe()
print("\n## Models\n\nA model runs on its first benchmark unless `--benchmark` names another. The settings are those")
print("that it has there, where they differ from the [common training settings](commands.md#settings):")
print(f"{pairs(asdict(recipe))}.\n\n| Name | What | Benchmarks | Settings |\n|---|---|---|---|")
shown: dict[str, Settings] = {}
for model in registry.models().values():
    settings = resolve(model.load().Settings, model.settings, next(iter(model.benchmarks.values())))
    # A variant is told by how it differs from the nearest model above it whose settings it has too.
    wordings = [pairs(changes(settings, recipe))] + [
        f"As `{name}`, with {pairs(changes(settings, other))}".removesuffix(", with ")
        for name, other in shown.items()
        if isinstance(settings, type(other)) and type(other) not in (Settings, Recipe)
    ]
    shown[model.name] = settings
    name = f"{model.name}NAME" if model.name.endswith(":") else model.name
    print(f"| `{name}` | {model.summary} | {code(model.benchmarks)} | {min(wordings, key=len)} |")

cited = (row["name"] for row in catalogue("models") if row["kind"] == "cited")
print(f"\nThese appear in tables as cited rows and cannot be run here: {code(cited)}.")
