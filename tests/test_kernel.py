"""The Triton kernel of divided attention against the plain torch version, values and gradients."""

import os
import subprocess
import sys

import pytest
import torch

from baselines.mfas.attention import divided_attention


def compare(frames, patches, over_time, masked, heads, dtype, device):
    from baselines.mfas import kernel

    torch.manual_seed(0)
    tokens = 1 + frames * patches
    ours = torch.randn(2, tokens, 3, heads, 64, device=device).mul(1.5).to(dtype).requires_grad_()
    plain = ours.detach().float().clone().requires_grad_()
    keep = None
    if masked:
        keep = torch.rand(2, tokens, device=device) < 0.5
        keep[:, 0], keep[0, 1:] = True, False
    outputs = (
        kernel.attend(ours, frames, over_time, keep)[0].flatten(2),
        divided_attention(plain, frames, over_time, keep),
    )
    upstream = torch.randn_like(outputs[1])
    for output in outputs:
        output.backward(upstream.to(output.dtype))
    for found, expected in (outputs, (ours.grad, plain.grad)):
        for part in (slice(1), slice(1, None)):
            assert (found - expected)[:, part].norm() <= 3e-3 * expected[:, part].norm()


@pytest.mark.gpu
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("over_time", [False, True])
@pytest.mark.parametrize(("frames", "patches"), [(16, 196), (32, 49), (16, 1), (1, 1), (4, 64)])
def test_on_a_gpu(frames, patches, over_time, masked):
    compare(frames, patches, over_time, masked, 12, torch.float16, "cuda")


@pytest.mark.slow
def test_in_tritons_interpreter(pytestconfig):
    pytest.importorskip("triton")
    # The interpreter is chosen when triton is imported, so it needs a process of its own.
    command = [sys.executable, "-m", "tests.test_kernel"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, cwd=pytestconfig.rootpath, check=True)


if __name__ == "__main__":
    for case in [(16, 4, True, True), (2, 196, False, True), (2, 64, False, False), (1, 1, True, False)]:
        compare(*case, 2, torch.float16, "cpu")
