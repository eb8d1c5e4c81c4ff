"""Saves what `transformers` and timm make of some pictures in float64 and in float32.

python tools/runtimes/torch_features.py PICTURE_FOLDER OUT.npz
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

CASES = {
    "facebook/dinov2-small": [(224, 224), (98, 322), (518, 518)],
    "facebook/dinov2-base": [(224, 224), (266, 154)],
    "timm/resnet18.a1_in1k": [(224, 224)],
    "timm/resnet34.tv_in1k": [(224, 224)],
    "timm/resnet50.a1_in1k": [(224, 224), (131, 200)],
}


def outputs(name: str, images: np.ndarray, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(pixels, dtype=dtype).permute(0, 3, 1, 2)
    if name.startswith("timm/"):
        return {
            "features": timm.create_model(f"hf_hub:{name}", True, num_classes=0).to(dtype).eval()(x)
        }
    tokens = transformers.AutoModel.from_pretrained(name).to(dtype).eval()(x).last_hidden_state
    return {"features": tokens[:, 0], "tokens": tokens[:, 1:]}


def main(folder: Path, out: Path) -> None:
    pictures = [Image.open(path).convert("RGB") for path in sorted(folder.glob("*.jpg"))[:4]]
    arrays: dict[str, np.ndarray] = {}
    for name, sizes in CASES.items():
        for height, width in sizes:
            images = np.array([picture.resize((width, height)) for picture in pictures])
            with torch.inference_mode():
                found = {"images": images, **outputs(name, images, torch.float64)}
                rounded = outputs(name, images, torch.float32)
            found |= {f"{key}_in_float32": values for key, values in rounded.items()}
            arrays |= {f"{name} {height}x{width} {key}": np.asarray(v) for key, v in found.items()}
    np.savez(out, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
