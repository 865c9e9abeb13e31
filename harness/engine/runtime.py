"""Where a job runs: its device, its precision and its fellow ranks."""

from __future__ import annotations

import atexit
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib.util import find_spec
from typing import Any, TypeVar

import torch

from harness.errors import HarnessError, UsageError, unknown
from harness.model import Model

T = TypeVar("T")

PRECISIONS = ("fp32", "fp16")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"
    rank: int = 0
    ranks: int = 1
    local_ranks: int = 1

    @classmethod
    def start(cls, device: str | None = None, precision: str | None = None, distributed: bool = False) -> Runtime:
        """By default a GPU in fp16, or else the CPU in fp32. `distributed` joins the other ranks of a torchrun job."""
        chosen = _device(device)
        precision = precision or ("fp16" if chosen.type == "cuda" else "fp32")
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        if not distributed or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(chosen, precision)
        from accelerate import PartialState

        # Ranks meet only at the start and the end of an evaluation, which may be hours apart.
        state = PartialState(cpu=chosen.type == "cpu", timeout=timedelta(days=2))
        # Left to the interpreter's shutdown, gloo's threads can abort a process that has finished well.
        atexit.register(state.destroy_process_group)
        local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return cls(state.device, precision, state.process_index, state.num_processes, local_ranks)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.on_gpu else self.device.type

    def compile(self, model: Model, samples: int, asked: bool | None) -> None:
        """Compile as the user asked, or else on a GPU where the model says that a job this long repays it."""
        repays = self.on_gpu and model.compile_from is not None and samples >= model.compile_from * self.ranks
        if repays and triton_works() if asked is None else asked:
            model.compile_blocks()

    @contextmanager
    def computing(self, exact: bool = False) -> Iterator[None]:
        """Compute at this precision or, with `exact`, in plain float32 after an overflow."""
        half = self.precision == "fp16" and not exact
        with ExitStack() as stack:
            stack.enter_context(torch.autocast(self.device.type, torch.float16, enabled=half))
            if self.on_gpu:
                stack.enter_context(torch.cuda.device(self.device))
                # cuDNN would otherwise round float32 convolutions to 10 bits.
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=half))
            elif half:
                # oneDNN has no LSTM in fp16.
                stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
            if exact:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.ranks == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])

    def from_leader(self, value: Any) -> Any:
        return self.gather(value if self.leads else None)[0]

    def share(self, model: torch.nn.Module) -> None:
        """Give every rank the first one's weights and buffers."""
        if self.ranks > 1:
            from accelerate.utils import broadcast

            broadcast(model.state_dict())

    def add_up(self, values: torch.Tensor) -> torch.Tensor:
        """The sum over ranks."""
        if self.ranks == 1:
            return values
        from accelerate.utils import reduce

        return reduce(values, "sum")


def triton_works() -> bool:
    """GPU kernels, ours and torch.compile's, need Triton, a C compiler for it and compute capability 8."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    tools = bool(compiler and find_spec("triton"))
    return tools and torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8,)


def _device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type != "cuda":
            torch.empty(1, device=device)
            return device
        # It gets its number, because each thread has a current GPU of its own. Nothing is allocated to try it:
        # every rank would keep some memory on the first GPU.
        number = torch.cuda.current_device() if device.index is None else device.index
        torch.cuda.get_device_properties(number)
        return torch.device("cuda", number)
    except (RuntimeError, AssertionError):
        raise UsageError(f"There is no device {name!r} here. Give cpu, or cuda on a machine with a GPU.") from None


@contextmanager
def placing_weights() -> Iterator[None]:
    """Running out of memory here is not a matter of the batch size."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise HarnessError("The model does not fit in the GPU's memory. Free the GPU, or use --device cpu.") from None


def set_seed(seed: int) -> None:
    """Unlike torch.manual_seed, it leaves no seed waiting for a GPU that the caller starts later."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a while, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        set_seed(seed)
        yield
