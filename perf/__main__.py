"""python -m perf [TOPIC ...] [--device cuda]: measure, and print a Markdown table."""

import argparse
import os
import pkgutil
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import perf

TOPICS = [module.name for module in pkgutil.iter_modules(perf.__path__) if not module.name.startswith("_")]

parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(TOPICS)}; by default all")
parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
arguments = parser.parse_args()
if unknown := set(arguments.topics) - set(TOPICS):
    parser.error(f"unknown topic {', '.join(unknown)}")

print("| Topic | What | Value | Unit |\n|---|---|--:|---|")
for topic in arguments.topics or TOPICS:
    measure = import_module(f"perf.{topic}").measure
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["HARNESS_CACHE"] = str(Path(scratch, "cache"))
        for what, value, unit in measure(Path(scratch), arguments.device):
            print(f"| {topic} | {what} | {value:,.{0 if value >= 100 else 2}f} | {unit} |", flush=True)
