"""A step of `--method=itn` in PyTorch, with chains that take all their Langevin steps."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

CELLS, FLOW_STEPS, AMOUNTS = 2, 3, 26
AFFINE = torch.tensor([math.radians(15), 0.15, math.log(1.15), math.log(1.15), 0.2, 0.2])
LIGHTING = torch.tensor([0.2, math.log(1.3), 0.25, 0.25, 0.25])
TINTS = torch.tensor([[0.3, 0.0, -0.3], [-0.15, 0.3, -0.15]])
ADVERSARY_EVERY, NEGATIVES_EVERY, LANGEVIN_STEPS = 4, 12, 8
HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


def mixed() -> torch.autocast:
    """bfloat16 on the CPUs where itn_tf trains in it."""
    return torch.autocast("cpu", enabled=HAS_BFLOAT16)


def affine_matrices(amounts: Tensor) -> Tensor:
    """`[N, 2, 3]`, from output points to their sources."""
    angle, shear, zoom_x, zoom_y, shift_x, shift_y = (amounts * AFFINE).T
    cos, sin = angle.cos(), angle.sin()
    across = torch.stack([cos + shear * sin, sin - shear * cos], 1) * (-zoom_x).exp()[:, None]
    down = torch.stack([-sin, cos], 1) * (-zoom_y).exp()[:, None]
    linear = torch.stack([across, down], 1)
    return torch.cat([linear, -linear @ torch.stack([shift_x, shift_y], 1)[..., None]], 2)


def flow(fields: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Moves `[N, P]` points of the unit square along `[N, triangles, 2, 3]` fields."""
    moves = torch.matrix_exp(functional.pad(fields / FLOW_STEPS, (0, 0, 0, 1)))[:, :, :2]
    moves = moves.flatten(2).permute(2, 0, 1).contiguous()
    for _ in range(FLOW_STEPS):
        with torch.no_grad():
            column, row = ((v * CELLS).floor_().clamp_(0, CELLS - 1) for v in (x, y))
            across, down = x * CELLS - column, y * CELLS - row
            lower = (across + down >= 1).float()
            part = torch.where(down < across, lower, 3 - lower)
            triangles = (4 * (row * CELLS + column) + part).long()
        a, b, c, d, e, f = moves.gather(2, triangles.expand(6, -1, -1))
        x, y = a * x + b * y + c, d * x + e * y + f
    return x, y


def warp(images: Tensor, amounts: Tensor, basis: Tensor) -> Tensor:
    count, channels, height, width = images.shape
    places = ((torch.arange(side) + 0.5) / side for side in (height, width))
    y, x = (v.flatten().expand(count, -1) for v in torch.meshgrid(*places, indexing="ij"))
    x, y = flow(torch.tensordot(-amounts[:, 6:20], basis, 1), x, y)
    matrices = affine_matrices(amounts[:, :6])
    grid = torch.baddbmm(matrices[..., 2:], matrices[..., :2], torch.stack([x, y], 1) * 2 - 1)
    grid = grid.mT.reshape(count, height, width, 2)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    values = amounts[:, 21:] * LIGHTING
    brightness, contrast, saturation = values[:, :3].T[..., None, None, None]
    mean = images.mean((1, 2, 3), keepdim=True)
    images = (images - mean) * contrast.exp() + (mean + brightness)
    if channels == 3:
        tint = (values[:, 3:] @ TINTS)[..., None, None]
        images = images + saturation * (images - images.mean(1, keepdim=True)) + tint
    return images.clamp(-1, 1)


class Trainer:
    def __init__(self, backbone: nn.Module, channels: int, chains: int, basis: Tensor) -> None:
        self.backbone, self.chains, self.basis, self.steps = backbone, chains, basis, 0
        self.head, self.critic = nn.Linear(backbone.size, 10), nn.Linear(backbone.size, 1)
        convolutions = nn.Conv2d(channels, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1)
        self.adversary = nn.Sequential(
            *convolutions, nn.ReLU(), nn.Flatten(), nn.Linear(512, 2 * AMOUNTS)
        )
        parts = nn.ModuleList([backbone, self.head, self.critic])
        self.weights = [weight for weight in parts.parameters() if weight.requires_grad]
        self.descent = torch.optim.AdamW(self.weights, 1e-4, weight_decay=0.2, fused=True)
        self.ascent = torch.optim.Adam(self.adversary.parameters(), 2e-3, maximize=True, fused=True)
        self.pool: list[Tensor] = []

    def features(self, images: Tensor) -> Tensor:
        with mixed():
            return self.backbone(images.contiguous(memory_format=torch.channels_last)).float()

    def transform(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The warped images, and the adversary's drift."""
        small = functional.interpolate(images, 16, mode="bilinear", antialias=True)
        mean, log_deviation = self.adversary(small).chunk(2, 1)
        amounts = torch.erf((mean + log_deviation.exp() * torch.randn_like(mean)) / math.sqrt(2))
        drift = ((mean**2 + (2 * log_deviation).expm1()) / 2 - log_deviation).sum(1)
        return warp(images, amounts, self.basis), drift

    def errors(self, images: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        logits = self.head(self.features(images))
        return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)

    def step(self, pixels: Tensor, labels: Tensor) -> float:
        images = pixels.permute(0, 3, 1, 2) / 127.5 - 1
        with torch.no_grad():
            warped, _ = self.transform(images)
        self.descent.zero_grad()
        self.backbone.eval()
        if self.steps % NEGATIVES_EVERY == 0:
            self.introspect(warped)
        self.criticise(warped[: self.chains], self.pool[self.steps % len(self.pool)])
        if self.steps % ADVERSARY_EVERY == 0:
            attacked, drift = self.transform(images[::2])
            errors = self.errors(attacked, labels[::2])
            self.ascent.zero_grad()
            gain = errors / errors.mean().detach() - 0.2 * drift
            gain.mean().backward(inputs=list(self.adversary.parameters()))
            self.ascent.step()
        self.backbone.train()
        clean = torch.rand(len(labels), 1, 1, 1) < 0.25
        loss = self.errors(torch.where(clean, images, warped), labels, 0.1).mean()
        loss.backward()
        self.descent.step()
        self.steps += 1
        return loss.item()

    def slope(self, images: Tensor, create_graph: bool = False) -> Tensor:
        scores = self.critic(self.features(images.requires_grad_()))
        return torch.autograd.grad(scores.sum(), images, create_graph=create_graph)[0]

    def introspect(self, positives: Tensor) -> None:
        real, mean = positives[: self.chains], positives.mean(0)
        mixture = torch.randn(self.chains, len(positives)) / math.sqrt(len(positives))
        fake = (mean + torch.tensordot(mixture, positives - mean, 1)).clamp(-1, 1)
        with torch.no_grad():
            self.critic(self.features(torch.cat([real, fake])))  # For the chains' targets.
        if len(self.pool) == 3:
            fake = torch.where(torch.rand(self.chains, 1, 1, 1) < 0.05, fake, self.pool.pop(0))
        for step in range(LANGEVIN_STEPS):
            share = 1 - step / LANGEVIN_STEPS
            move = share * 0.05 * math.sqrt(mean.numel()) * self.slope(fake)
            noise = math.sqrt(share) * 0.005 * torch.randn_like(fake)
            fake = (fake.detach() + move + noise).clamp(-1, 1)
        self.pool.append(fake)
        between = torch.lerp(fake, real, torch.rand(self.chains, 1, 1, 1))
        penalty = (self.slope(between, create_graph=True).flatten(1).norm(dim=1) - 1) ** 2
        (NEGATIVES_EVERY * 0.01 * 10 * penalty.mean()).backward(inputs=self.weights)

    def criticise(self, real: Tensor, fake: Tensor) -> None:
        good, bad = self.critic(self.features(torch.cat([real, fake])))[:, 0].chunk(2)
        (0.01 * (bad - good + 0.01 * (good**2 + bad**2)).mean()).backward(inputs=self.weights)
        nn.utils.clip_grad_norm_(self.weights, 5.0)
