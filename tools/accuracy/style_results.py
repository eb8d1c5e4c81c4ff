"""Learns the paintings that a bank lacks by each method, and compares them with `gatys.py`.

python tools/accuracy/style_results.py --styles=styles/ --content=content/ --out=runs/new-styles

Styles are learned on the bank's paintings, as `style learn` does, and measured on the last
photographs of --content, which the bank must have held out. It resumes, and prints Markdown.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import gatys
import keras
import numpy as np
from experiments import Lab, Result, markdown
from PIL import Image

from itn_tf.backbones.catalog import make_backbone
from itn_tf.cli import run_command
from itn_tf.data.pictures import PictureReader, decode
from itn_tf.data.pixels import centred, conform_array
from itn_tf.files import digest, replacing
from itn_tf.runs.cluster import Cluster
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.stylization import new_style, pictures
from itn_tf.stylization.canvas import painted
from itn_tf.stylization.painter import Painter
from itn_tf.stylization.perceptual import Perception, brightness, gram, likeness
from itn_tf.stylization.refining import WHOLE, refiner
from itn_tf.stylization.settings import Descent, Look, StyleLearnSettings
from itn_tf.stylization.store import Styles, load_styles
from itn_tf.training.settings import RESNET

HELD_OUT, USUAL, REFINED = 16, Descent().steps, 40
TRIALS = (
    ("default", 0),
    ("comin", USUAL // 2),
    ("pcin", USUAL // 2),
    ("default", USUAL),
    ("original", 4 * USUAL),
)
SHAPE, CELL = (gatys.SIDE, gatys.SIDE, 3), (224, 224, 3)
_STRENGTHS = np.arange(1, 0, -0.05)


class ResultSettings(Settings):
    styles: str = setting(REQUIRED, "A folder of paintings.")
    content: str = setting(REQUIRED, "A folder of photographs.")
    out: str = setting(REQUIRED, "The folder for results and the contact sheet.")
    bank: str = setting("", "A style bank; by default, the shipped one.")
    rival: str = setting(
        "", "A folder with a folder of `style learn` for each painting, to compare."
    )


class GreyJudge:
    """Matches grey pictures to grey paintings, by ResNet-18's Gram matrices in three stages."""

    def __init__(self, paintings: list[np.ndarray]) -> None:
        network = make_backbone(RESNET, SHAPE)
        ends = [network.get_layer(f"layer{stage}_1_out").output for stage in (1, 2, 3)]
        self._network = keras.Model(network.input, ends)
        self._known = self._textures(np.stack([_fitted(x, SHAPE) for x in paintings]))

    def choices(self, images: np.ndarray) -> np.ndarray:
        return np.argmax(self._textures(images) @ self._known.T, 1)

    def _textures(self, images: np.ndarray) -> np.ndarray:
        stages = self._network(np.repeat(brightness(centred(images)), 3, 3))
        grams = [np.reshape(gram(x), (len(images), -1)) for x in stages]
        return np.hstack([g / np.linalg.norm(g, axis=1, keepdims=True) for g in grams])


class Trials:
    """The bank, and the paintings and photographs that it has not seen."""

    def __init__(self, settings: ResultSettings) -> None:
        self.bank, self.out = load_styles(settings.bank), Path(settings.out).absolute()
        self.perception, recipe = Perception(Descent().vgg, bfloat16=True), self.bank.recipe
        self.known = new_style.glance(self.perception, self.bank.paintings)
        held = pictures.pictures_in(settings.content, "content")[-HELD_OUT:]
        self.photographs = np.stack(list(map(gatys.square, held)))
        paths = pictures.pictures_in(settings.styles, "styles")
        paths = [path for path in paths if pictures.style_name(path) not in self.bank.names]
        self.names = list(map(pictures.style_name, paths))
        self.files = pictures.read_paintings(paths, recipe.style_size, PictureReader())
        self.paintings = list(map(pictures.painting_pixels, self.files))
        self.judge = GreyJudge(self.paintings)

    def paired(self, number: int) -> list[int]:
        """The photographs that a painting's losses are measured on. Each serves one painting."""
        return list(range(number, HELD_OUT, len(self.names)))

    def losses(self, number: int, pastiches: np.ndarray) -> Result:
        """Of a painting's pastiches of its `paired` photographs."""
        images = centred(self.photographs[self.paired(number)])
        grams = self.perception.grams([self.paintings[number]], WHOLE)
        fixed = images, self.perception.content(images), grams, self.bank.recipe.style_weight
        found = self.perception.loss(centred(pastiches), *fixed)
        return {name: float(np.mean(values)) for name, values in found.items()}

    def seen(self, number: int, pastiches: np.ndarray, rows: list[int]) -> Result:
        """Of a painting's pastiches of these photographs."""
        alike = likeness(centred(pastiches), centred(self.photographs[rows]))
        is_right = self.judge.choices(pastiches) == number
        return {"likenesses": np.asarray(alike).tolist(), "matched": float(is_right.mean())}

    def references(self, number: int) -> np.ndarray:
        found, weight = [], self.bank.recipe.style_weight
        for row in self.paired(number):
            both = self.paintings[number], self.photographs[row]
            if not (path := self.out / f"references/{digest(*both, str(weight))}.png").exists():
                pastiche = gatys.optimised(self.perception, *both, weight)
                with replacing(path) as draft:
                    Image.fromarray(pastiche).save(draft, "PNG")
            found.append(decode(path))
        return np.stack(found)

    def reference(self, number: int) -> Result:
        pastiches = self.references(number)
        return self.losses(number, pastiches) | self.seen(number, pastiches, self.paired(number))

    def measured(self, number: int, style: Styles) -> Result:
        rows = list(range(HELD_OUT))
        pastiches = np.stack([_painted(photograph, style) for photograph in self.photographs])
        losses = self.losses(number, pastiches[self.paired(number)])
        return losses | self.seen(number, pastiches, rows)

    def refined(self, number: int, style: Styles) -> Result:
        """With `--refine`, on the `paired` photographs. It holds the first picture."""
        grams, rows = self.perception.grams([self.paintings[number]], WHOLE), self.paired(number)
        refine = refiner(self.perception, grams, style.recipe.style_weight, REFINED)
        each = [painted(x, style, np.ones(1, "f"), refine=refine) for x in self.photographs[rows]]
        found = self.losses(number, np.stack(each)) | self.seen(number, np.stack(each), rows)
        return found | {"picture": each[0].tolist()}

    def weakened(self, number: int, style: Styles, content: float) -> Result:
        """At the greatest `--strength` that has no more than this content loss."""
        for strength in _STRENGTHS:
            own = self.photographs[self.paired(number)]
            found = self.losses(number, np.stack([_painted(x, style, strength) for x in own]))
            if found["content"] <= content:
                break
        return found | {"strength": float(strength)}

    def learned(self, number: int, method: str, steps: int) -> Result:
        wanted = new_style.glance(self.perception, [self.files[number]])
        mixture, seconds = new_style.closest_mixture(self.known, wanted), 0.0
        norms = new_style.first_norms(self.bank, mixture, method)
        if steps:
            grams = self.perception.grams([self.paintings[number]], self.bank.recipe.crop)
            painter = Painter(self.bank.recipe, norms, self.perception, grams, self.bank.kernels)
            how = StyleLearnSettings(out="-", steps=steps), new_style.METHODS[method][1]
            with tempfile.TemporaryDirectory() as folder:
                scenes = new_style.bank_scenes(self.bank)
                seconds = painter.learn(scenes, *how, Path(folder), Cluster("single")).seconds
        result = {"table": np.concatenate([norm.affine() for norm in norms], 1).tolist()}
        return result | {"seconds": seconds} | self.measured(number, self.style(result))

    def style(self, result: Result) -> Styles:
        return replace(self.bank, table=np.array([result["table"]], "f"))


def _fitted(picture: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    return conform_array(picture[None], shape, "crop")[0]


def _painted(photograph: np.ndarray, style: Styles, strength: float = 1) -> np.ndarray:
    return painted(photograph, style, np.ones(1, "f"), Look(strength=strength))


def _row(name: str, results: list[Result], references: list[Result]) -> list[str]:
    def mean(key: str) -> float:
        return float(np.mean([result.get(key, np.nan) for result in results]))

    pairs = zip(results, references, strict=True)
    ratios = [own["deep_style"] / reference["deep_style"] for own, reference in pairs]
    alike = np.ravel([result.get("likenesses", np.nan) for result in results])
    cells = [f"{mean('seconds'):.0f}", f"{mean('loss'):.3f}", f"{mean('content'):.2f}"]
    cells += [
        f"{np.mean(ratios):.1f} ± {np.std(ratios, ddof=1):.1f}",
        f"{100 * mean('matched'):.0f}",
    ]
    cells += [f"{alike.mean():.2f}; {alike.min():.2f}"]
    return [name, *("" if "nan" in cell else cell for cell in cells)]


def main(settings: ResultSettings) -> None:
    trials = Trials(settings)
    lab, numbers, key = Lab(trials.out), range(len(trials.names)), digest(*trials.bank.kernels)

    def each(work: Callable[[int], Result], *name: object) -> list[Result]:
        return [lab.kept(partial(work, n), key, trials.names[n], *name) for n in numbers]

    references = each(trials.reference, "reference")
    found = {"The reference": references}
    for method, steps in TRIALS:
        work = partial(trials.learned, method=method, steps=steps)
        found[f"`{method}`, {steps} steps"] = each(work, method, steps)
    ours = [trials.style(result) for result in found[f"`default`, {USUAL} steps"]]
    weaker = [trials.weakened(n, ours[n], references[n]["content"]) for n in numbers]
    found[f"`default` at a strength of {np.mean([r['strength'] for r in weaker]):.2f}"] = weaker
    refined = each(lambda n: trials.refined(n, ours[n]), "refined", REFINED)
    found[f"`default` with `--refine={REFINED}`"] = refined
    if settings.rival:
        rivals = [load_styles(Path(settings.rival, name)) for name in trials.names]
        found["The rival"] = [trials.measured(n, rivals[n]) for n in numbers]
    rows = [["", "Seconds", "Loss", "Content", "Deep style", "Matched in grey", "Likeness"]]
    print(markdown("New styles", rows + [_row(*item, references) for item in found.items()]))

    sheet = []
    for n in numbers:
        photograph = trials.photographs[n]
        shown = [found[f"`{method}`, {steps} steps"][n] for method, steps in TRIALS[1:]]
        cells = [trials.paintings[n], photograph, trials.references(n)[0]]
        cells += [_painted(photograph, trials.style(result)) for result in shown]
        cells.append(np.array(refined[n]["picture"], np.uint8))
        sheet.append(np.hstack([_fitted(cell, CELL) for cell in cells]))
    Image.fromarray(np.vstack(sheet)).save(trials.out / "styles.jpg", quality=82)


if __name__ == "__main__":
    run_command(__doc__, ResultSettings, main)
