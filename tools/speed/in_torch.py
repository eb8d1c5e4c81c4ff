"""The peers that run on PyTorch: eager, channels last, and in bfloat16 wherever itn_tf is."""

import copy
from functools import partial

import numpy as np
import torch
from samples import basis_path, cifar100, pictures
from stopwatch import Work
from torch import nn
from torch.nn import functional
from torch_itn import NEGATIVES_EVERY, Trainer, affine_matrices, mixed
from torch_networks import LiteralComBN, make_backbone, style_network, train_only


def _planes(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1


def step(network: str, side: int, batch: int) -> Work:
    pixels, labels = torch.from_numpy(pictures(side, batch)), torch.arange(batch) % 10
    backbone = make_backbone(network, side, pixels.shape[3])
    if network == "resnet18":
        train_only(backbone, nn.BatchNorm2d)
    basis = 0.6 * torch.from_numpy(np.load(basis_path())).float()
    trainer = Trainer(backbone, pixels.shape[3], 4 if side > 96 else 16, basis)
    steps = range(NEGATIVES_EVERY)
    return Work(lambda: [trainer.step(pixels, labels) for _ in steps], len(steps))


def affine(side: int, batch: int) -> Work:
    from kornia.geometry.transform import warp_affine

    images = _planes(pictures(side, batch)).contiguous()
    matrices = affine_matrices(2 * torch.rand(batch, 6) - 1).requires_grad_()

    def run() -> None:
        warped = warp_affine(images, matrices, (side, side), padding_mode="border")
        torch.autograd.grad(warped, matrices, images)

    return Work(run)


def cpab(side: int, batch: int, steps: int) -> Work:
    from libcpab import Cpab

    images, family = _planes(pictures(side, batch)).contiguous(), Cpab([2, 2])
    family.set_solver_params(nstepsolver=steps)
    amounts = (0.6 * (2 * torch.rand(batch, family.get_theta_dim()) - 1)).requires_grad_()

    def run() -> None:
        torch.autograd.grad(family.transform_data(images, amounts, (side, side)), amounts, images)

    return Work(run)


def bank(classes: int) -> Work:
    """Only the descents: as many steps of as many images as `bank` takes."""
    template = make_backbone("resnet32", 32, 3).eval()

    def run(classes: int) -> None:
        data = np.load(cifar100())
        images, labels = _planes(data["x_train"]), torch.from_numpy(data["y_train"])
        for label in range(classes):
            own, others = (labels == label).nonzero()[:, 0], (labels != label).nonzero()[:, 0]
            rows = torch.cat([own, others[torch.randperm(len(others))[: len(own)]]])
            network, head = copy.deepcopy(template), nn.Linear(64, 2)
            weights = [*train_only(network, nn.BatchNorm2d), *head.parameters()]
            optimizer = torch.optim.Adam(weights, 0.01, fused=True)
            for _ in range(-(-6 * len(rows) // 32)):
                batch = rows[torch.randperm(len(rows))[:32]]
                with mixed():
                    logits = head(network(images[batch]))
                optimizer.zero_grad()
                functional.cross_entropy(logits.float(), (labels[batch] != label).long()).backward()
                optimizer.step()

    run(1)
    return Work(partial(run, classes), is_warm=True)


def combn(network: str, side: int, batch: int, components: int) -> Work:
    images, labels = _planes(pictures(side, batch)), torch.arange(batch) % 2
    norm = partial(LiteralComBN, components=components)
    backbone = make_backbone(network, side, images.shape[1], norm).eval()
    head = nn.Linear(backbone.size, 2)
    weights = [*train_only(backbone, LiteralComBN), *head.parameters()]
    optimizer = torch.optim.Adam(weights, fused=True)

    def run() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(head(backbone(images)), labels).backward()
        optimizer.step()

    return Work(run)


def stylise(side: int) -> Work:
    """At the picture's own size."""
    network, pixels = style_network(32).eval(), pictures(side, 1)

    @torch.inference_mode()
    def run() -> None:
        network(_planes(pixels)).mul_(255).round_().byte().permute(0, 2, 3, 1).numpy()

    return Work(run)


def profile(work: Work) -> dict[str, float]:
    """Seconds in each kind of operation, for one step."""
    with torch.profiler.profile() as recording:
        work.run()
    return {e.key: e.self_cpu_time_total / 1e6 / work.steps for e in recording.key_averages()}
