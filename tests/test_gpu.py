"""The tuned path against float32 on the CPU. Run with `pytest -m gpu`."""

import pytest
import torch

import harness
from harness import registry
from harness.synthetic.workspace import write_part
from tests.test_registered import PAIRS, trained

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("model", "benchmark_name"), PAIRS)
def test_a_model_trains_on_a_gpu_and_answers_there_as_on_the_cpu(model, benchmark_name, workspace, tiny_data):
    arguments = trained(model, benchmark_name, tiny_data)
    half = harness.run(model, **arguments)
    arguments["checkpoint"] = half.record.checkpoint
    exact, cpu = (harness.run(model, **arguments, device=d, precision="fp32", runs=d) for d in ("cuda", "cpu"))
    assert (half.record.precision, half.record.device) == ("fp16", torch.cuda.get_device_name())
    for fast, full, plain in zip(half.lines, exact.lines, cpu.lines, strict=True):
        assert full.confidence == pytest.approx(plain.confidence, abs=1e-3)
        assert fast.confidence == pytest.approx(plain.confidence, abs=2e-2)
        if isinstance(plain.prediction, float) and benchmark_name != "pnr":
            assert fast.prediction == pytest.approx(plain.prediction, abs=2e-2)


def test_fp16_gives_the_same_answers_on_the_demo(workspace):
    write_part(registry.load_object(registry.benchmark("egotaskqa").demo), workspace / "data/egotaskqa")
    harness.train("mfas", "indirect")
    same = []
    for split in ("indirect/val", "indirect/test"):
        half, full = harness.run("mfas", split), harness.run("mfas", split, device="cpu", precision="fp32")
        same += [one.prediction == other.prediction for one, other in zip(half.lines, full.lines, strict=True)]
    print(f"{sum(same)} of {len(same)} answers are the same, at an accuracy of {full.metrics['accuracy']:.2f}")
    assert full.metrics["accuracy"] > 80
    assert sum(same) >= 0.995 * len(same)
