"""The GPU kernel of divided attention against the plain torch version, values and gradients."""

import pytest
import torch

from baselines.mfas.attention import divided_attention

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("over_time", [False, True])
@pytest.mark.parametrize(("frames", "patches"), [(16, 196), (32, 49), (16, 1), (1, 1), (4, 64)])
def test_kernel_agrees_with_float32(frames, patches, over_time, masked):
    torch.manual_seed(0)
    tokens = 1 + frames * patches
    half = torch.randn(3, tokens, 3, 12, 64, device="cuda").mul(1.5).half().requires_grad_()
    full = half.detach().float().requires_grad_()
    keep = None
    if masked:
        keep = torch.rand(3, tokens, device="cuda") < 0.5
        keep[:, 0], keep[0, 1:] = True, False
    upstream = torch.randn(3, tokens, 12 * 64, device="cuda")
    outputs = [divided_attention(qkv, frames, over_time, keep) for qkv in (half, full)]
    for output in outputs:
        output.backward(upstream.to(output.dtype))
    for found, expected in (outputs, (half.grad, full.grad)):
        for part in (slice(1), slice(1, None)):
            assert (found - expected)[:, part].norm() <= 3e-3 * expected[:, part].norm()
