"""What a well-informed user would write: logistic regression on frozen DINOv2. Needs PyTorch.

python tools/accuracy/probe.py SOURCE

SOURCE is a folder with train/ and test/, or an .npz file. It prints the test error as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from transformers import AutoModel


def read(source: Path, split: str) -> tuple[list[Image.Image], np.ndarray]:
    if source.is_dir():
        paths = sorted(source.glob(f"{split}/*/*"))
        return [Image.open(path).convert("RGB") for path in paths], np.array(
            [p.parent.name for p in paths]
        )
    arrays = np.load(source)
    return [Image.fromarray(x.squeeze()).convert("RGB") for x in arrays[f"x_{split}"]], arrays[
        f"y_{split}"
    ]


@torch.inference_mode()
def embed(model: torch.nn.Module, pictures: list[Image.Image]) -> np.ndarray:
    """The class token and the mean patch token, of pictures stretched to 224 pixels."""
    found = []
    for start in range(0, len(pictures), 16):
        pixels = np.array([picture.resize((224, 224)) for picture in pictures[start : start + 16]])
        x = torch.tensor((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
        tokens = model(x.permute(0, 3, 1, 2)).last_hidden_state
        found.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).numpy())
    return np.concatenate(found)


def main(source: Path) -> None:
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    (train, labels), (test, truth) = read(source, "train"), read(source, "test")
    probe = LogisticRegressionCV(cv=3, max_iter=1000).fit(embed(model, train), labels)
    print(json.dumps({"error": 1 - probe.score(embed(model, test), truth)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
