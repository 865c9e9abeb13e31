"""One optimiser step: accumulate gradients over micro-batches, add them up over ranks, and update."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from harness.engine.batches import Example
from harness.engine.feed import Feed, Inputs, Request, halved
from harness.engine.runtime import set_seed
from harness.hashing import seed_from
from harness.settings import Recipe


def learning_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    steps = recipe.epochs * steps_per_epoch
    warmup = int(recipe.warmup * steps)
    if step < warmup:
        return recipe.learning_rate * step / warmup
    if recipe.schedule == "cosine":
        return recipe.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return recipe.learning_rate * (recipe.decay ** (step // steps_per_epoch) if recipe.schedule == "exponential" else 1)


def _optimizer(recipe: Recipe, parameters: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    match recipe.optimizer:
        case "adamw":
            return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
        case "adam":
            return torch.optim.Adam(parameters, rate, weight_decay=decay, fused=True)
        case "adamax":
            return torch.optim.Adamax(parameters, rate, weight_decay=decay)
        case "sgd":
            return torch.optim.SGD(parameters, rate, momentum=0.9, nesterov=True, weight_decay=decay)


class Stepper:
    def __init__(self, feed: Feed, recipe: Recipe, seed: int) -> None:
        self.feed, self.model, self.runtime, self.recipe, self.seed = feed, feed.model, feed.runtime, recipe, seed
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer = _optimizer(recipe, self.parameters)
        self.scaler = torch.amp.GradScaler(self.runtime.device.type, enabled=self.runtime.precision == "fp16")
        self._limit = recipe.micro_batch_size

    def step(
        self,
        step: int,
        rate: float,
        size: int,
        parts: Mapping[int, Sequence[Example]],
        inputs: Mapping[Request, Inputs],
    ) -> Tensor:
        """Update on a global batch of `size` samples, of which this rank has `parts`. Returns its mean loss."""
        if not self.model.training:
            self.model.train()
        while True:
            self.optimizer.zero_grad()
            try:
                loss = self._accumulate(step, size, parts, inputs)
                break
            except torch.OutOfMemoryError as error:
                self._limit = halved(self._limit, error)
        if self.runtime.ranks > 1:
            self._add_up_gradients()
        if self.recipe.clip_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return self.runtime.add_up(loss)

    def _accumulate(
        self, step: int, size: int, parts: Mapping[int, Sequence[Example]], inputs: Mapping[Request, Inputs]
    ) -> Tensor:
        total = torch.zeros((), device=self.runtime.device)
        # A rank may have no part of a short last batch; its scaler must still know the scale.
        self.scaler.scale(total)
        for offset, part in parts.items():
            for start in range(0, len(part), self._limit):
                examples = part[start : start + self._limit]
                # Dropout then depends on the place in the batch, not on the rank or on an interruption.
                set_seed(seed_from(self.seed, step, offset + start))
                with self.runtime.computing():
                    loss = self._loss(examples, inputs) * (len(examples) / size)
                self.scaler.scale(loss).backward()
                total += loss.detach()
        return total

    def _loss(self, examples: Sequence[Example], inputs: Mapping[Request, Inputs]) -> Tensor:
        requests = list(dict.fromkeys(request for example in examples for request in example.requests))
        encodings = self.feed.encode([inputs[request] for request in requests], len(requests))
        by_request = dict(zip(requests, encodings, strict=True))
        encoded = [[by_request[request] for request in example.requests] for example in examples]
        samples = [example.sample for example in examples]
        return self.model.loss(encoded, [sample.query for sample in samples], [sample.target for sample in samples])

    def _add_up_gradients(self) -> None:
        """By hand and not through DistributedDataParallel, which needs every rank to run the same passes."""
        present = torch.tensor([parameter.grad is not None for parameter in self.parameters], dtype=torch.float32)
        counts = self.runtime.add_up(present.to(self.runtime.device)).tolist()
        used = [parameter for parameter, count in zip(self.parameters, counts, strict=True) if count]
        gradients = [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in used]
        total = self.runtime.add_up(torch.cat([gradient.flatten() for gradient in gradients]))
        for parameter, gradient, summed in zip(used, gradients, total.split([p.numel() for p in used]), strict=True):
            parameter.grad = gradient.copy_(summed.view(parameter.shape))
