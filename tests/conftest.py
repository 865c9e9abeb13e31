import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from harness import registry
from harness.cli import main
from harness.synthetic.workspace import write_config, write_part

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Test processes run side by side, and the small models gain nothing from threads.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARNESS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _same_random_state():
    """Whatever ran before in this process, a test that builds a network gets the same one."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def pytest_configure(config):
    # The other tests compare float32 results on the CPU, also on a machine that has a GPU.
    if config.getoption("markexpr") != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU, and `pytest -m gpu`")


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """A benchmark's synthetic data at its smallest. It is shared: copy it before changing it."""
    root = tmp_path_factory.mktemp("data")

    def folder(benchmark):
        entry = registry.benchmark(benchmark)
        write_part(registry.load_object(entry.demo), root / entry.dataset, tiny=True)
        return root / entry.dataset

    return folder


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working folder whose harness.toml holds every model's small configuration."""
    folder = tmp_path / "workspace"
    write_config(folder)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def egotaskqa(workspace, tiny_data):
    """The workspace, with EgoTaskQA data of its own to change, and `toy.py`."""
    shutil.copy(Path(__file__).with_name("toy.py"), workspace)
    return shutil.copytree(tiny_data("egotaskqa"), workspace / "data/egotaskqa")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0 or self.out, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process. An exception other than our own errors fails the test."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return call
