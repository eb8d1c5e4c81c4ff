"""PyTorch at its best: `inference_mode`, and bfloat16 and `torch.compile` where they are faster."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from in_shell import python as python
from samples import LENGTHS, TARGET, pictures, shortest, svhn
from stopwatch import Work, seconds
from torch import nn
from torch.nn import functional
from torch_itn import HAS_BFLOAT16, affine_matrices, mixed
from torch_networks import make_backbone

_STRENGTHS = (0.3, 0.6, 1.0)


def _network(name: str, side: int, channels: int) -> nn.Module:
    if name != "dinov2":
        backbone = make_backbone(name, side, channels)
        return nn.Sequential(backbone, nn.Linear(backbone.size, 10), nn.Softmax(1)).eval()
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()


def infer(network: str, side: int, batch: int, count: int = 0, is_plain: bool = False) -> Work:
    """Of `count` pictures, or of one batch. If it `is_plain`, it is eager and in float32."""
    pixels = torch.from_numpy(pictures(side, count or batch))
    model = _network(network, side, pixels.shape[3])

    @torch.inference_mode()
    def run(model: Callable[..., Any], dtype: torch.dtype, end: int | None = None) -> None:
        for part in pixels[:end].split(batch):
            model((part.permute(0, 3, 1, 2) / 127.5 - 1).to(dtype))

    dtype = torch.bfloat16 if HAS_BFLOAT16 and not is_plain else torch.float32
    torch._inductor.config.freezing = True  # It folds BN, and packs the weights once.
    models = [model.to(dtype)] if is_plain else [model.to(dtype), torch.compile(model)]
    works = [partial(run, own, dtype) for own in models]
    times = [min(seconds(Work(partial(work, batch))) for _ in range(3)) for work in works]
    return Work(works[np.argmin(times)], is_warm=bool(count))


def to_target() -> Work:
    """B-CNN under affine and lighting changes, whose strength is tuned first and not timed."""
    train, validation = (
        (torch.from_numpy(x).permute(0, 3, 1, 2) / 127.5 - 1, torch.from_numpy(y))
        for x, y in svhn()
    )

    def error(steps: int, strength: float) -> float:
        torch.manual_seed(0)
        backbone = make_backbone("bcnn", 32, 3)
        model = nn.Sequential(backbone, nn.Linear(backbone.size, 10))
        optimizer = torch.optim.AdamW(model.parameters(), 4e-3, weight_decay=0.2, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.05)
        epochs = math.ceil(64 * steps / len(train[1]))
        order = torch.cat([torch.randperm(len(train[1])) for _ in range(epochs)])
        for rows in order.split(64)[:steps]:
            amounts = strength * (2 * torch.rand(64, 8) - 1)
            grid = functional.affine_grid(affine_matrices(amounts[:, :6]), [64, 3, 32, 32], False)
            x = functional.grid_sample(train[0][rows], grid, "bilinear", "border", False)
            brightness, contrast = 0.4 * amounts[:, 6:].T[..., None, None, None]
            x = (x * contrast.exp() + brightness) * torch.randn(64, 1, 1, 1).sign()  # Or inverted.
            with mixed():
                logits = model(x.contiguous(memory_format=torch.channels_last))
            optimizer.zero_grad()
            functional.cross_entropy(logits.float(), train[1][rows], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
        with torch.inference_mode():
            return float((model.eval()(validation[0]).argmax(1) != validation[1]).float().mean())

    strength = min(_STRENGTHS, key=partial(error, LENGTHS[1]))
    steps = shortest(partial(error, strength=strength), f"PyTorch at {strength}, to {TARGET:.0%}")
    return Work(partial(error, steps, strength), is_warm=True)
