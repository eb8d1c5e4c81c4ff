"""What the benchmark compares."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from samples import TARGET, data_folder, made

_NAMES = {"bcnn": "B-CNN", "resnet32": "ResNet-32", "resnet18": "ResNet-18", "dinov2": "DINOv2"}
_PROBE = Path(__file__).parents[1] / "accuracy" / "probe.py"
_WARPED = ((28, 1), (28, 64), (32, 64), (32, 512), (84, 64), (224, 1), (224, 64))


class Contender(NamedTuple):
    name: str
    function: str  # MODULE.FUNCTION, which returns a `stopwatch.Work`
    arguments: dict[str, Any]


class Case(NamedTuple):
    """The others are compared with the first."""

    name: str
    contenders: list[Contender]


def _ours(function: str, name: str = "itn_tf", **arguments: Any) -> Contender:
    return Contender(name, f"in_tensorflow.{function}", arguments)


def _torch(function: str, name: str = "PyTorch", **arguments: Any) -> Contender:
    return Contender(name, f"in_torch.{function}", arguments)


def _best(function: str, name: str = "PyTorch", **arguments: Any) -> Contender:
    return Contender(name, f"in_best_torch.{function}", arguments)


def _command(name: str, command: str, *flags: object, is_warm: bool = False) -> Contender:
    arguments = ["-m", f"itn_tf.{command}", *map(str, flags)]
    return Contender(name, "in_shell.python", {"arguments": arguments, "is_warm": is_warm})


def _sized(*cases: tuple[str, int, int]) -> Iterator[tuple[str, dict[str, Any]]]:
    for network, side, batch in cases:
        name = f"{_NAMES[network]}, {batch} × {side} px"
        yield name, {"network": network, "side": side, "batch": batch}


def step() -> Iterator[Case]:
    small = ("bcnn", 28, 64), ("bcnn", 32, 64), ("bcnn", 32, 512), ("bcnn", 84, 64)
    deep = ("resnet32", 32, 64), ("resnet32", 84, 64), ("resnet18", 224, 32)
    for name, size in _sized(*small, *deep):
        augment = _ours("step", "`augment`", method="augment", **size)
        yield Case(name, [_ours("step", "`itn`", **size), _torch("step", **size), augment])


def affine() -> Iterator[Case]:
    for side, batch in _WARPED:
        size: dict[str, Any] = {"side": side, "batch": batch}
        peers = _torch("affine", "kornia", **size), Contender("tfa.image", "in_addons.affine", size)
        yield Case(f"{batch} × {side} px", [_ours("warp", family="affine", **size), *peers])


def cpab() -> Iterator[Case]:
    for side, batch in _WARPED[:-1]:  # libcpab would need tens of gigabytes for the last.
        size: dict[str, Any] = {"side": side, "batch": batch}
        peers = [_torch("cpab", f"libcpab, {n} steps", steps=n, **size) for n in (50, 3)]
        yield Case(f"{batch} × {side} px", [_ours("warp", family="cpab", **size), *peers])


def bank() -> Iterator[Case]:
    yield Case("ResNet-32, 50 classes", [_ours("bank", classes=50), _torch("bank", classes=50)])


def combn() -> Iterator[Case]:
    sizes = ("bcnn", 28, 64), ("resnet32", 32, 1), ("resnet32", 32, 64), ("resnet18", 224, 8)
    for name, size in _sized(*sizes):
        for count in (3, 10):
            both = [side("combn", components=count, **size) for side in (_ours, _torch)]
            yield Case(f"{name}, {count} components", both)


def embedding() -> Iterator[Case]:
    peer = _best("infer", "`transformers`", network="dinov2", side=224, batch=8, count=600)
    yield Case("600 pictures, DINOv2-small", [_ours("embed", count=600), peer])


def frozen() -> Iterator[Case]:
    source = data_folder() / "grocery"
    flags = "--backbone=facebook/dinov2-small", "--train_layers=none", "--warp=none", "--out=run"
    probe = {"arguments": ["-W", "ignore", str(_PROBE), str(source)], "is_warm": True}
    ours = _command("itn_tf", "train", f"--data={source}", *flags, is_warm=True)
    yield Case("Groceries", [ours, Contender("The probe", "in_best_torch.python", probe)])


def to_target() -> Iterator[Case]:
    yield Case(f"SVHN to {TARGET:.0%}", [_ours("to_target"), _best("to_target")])


def _exported() -> Iterator[tuple[str, dict[str, Any]]]:
    networks = ("dinov2", 224), ("resnet18", 224), ("bcnn", 28)
    return _sized(*((*network, batch) for network in networks for batch in (1, 32)))


def litert() -> Iterator[Case]:
    for name, size in _exported():
        yield Case(name, [_ours("infer_file", **size), _best("infer", **size)])


def saved_model() -> Iterator[Case]:
    for name, size in _exported():
        yield Case(name, [_ours("infer", **size), _best("infer", is_plain=True, **size)])


def reading() -> Iterator[Case]:
    names = {False: "Keras", True: "Keras with `cache()`"}
    for size, folder in (("2,000 × 3", "jpegs_2000"), ("200 × 12", "phone_200")):
        peers = [_ours("read_with_keras", n, folder=folder, cache=c) for c, n in names.items()]
        yield Case(f"{size} megapixels", [_ours("read", folder=folder), *peers])


def stylising() -> Iterator[Case]:
    for side in (256, 1000):
        both = [_ours("stylise", side=side), _torch("stylise", side=side)]
        yield Case(f"{side} × {side}, the network alone", both)
    both = [_ours("stylise_served", side=256), _torch("stylise", side=256)]
    yield Case("256 × 256, the whole SavedModel", both)


def commands() -> Iterator[Case]:
    bare = Contender(
        "`import tensorflow`", "in_shell.python", {"arguments": ["-c", "import tensorflow"]}
    )
    yield Case("`train --help`", [_command("itn_tf", "train", "--help"), bare])
    run = made("dinov2_224")
    for name, suffix in {"SavedModel": "", "LiteRT": ".tflite", "ONNX": ".onnx"}.items():
        predict = _command("itn_tf", "predict", f"--model={run}{suffix}", run / "picture.jpg")
        yield Case(f"`predict`, DINOv2, {name}", [predict, bare])
    flags = made("resnet18_224/picture.jpg"), "--style=monet-bordighera", "--out=painted"
    yield Case("`style apply`", [_command("itn_tf", "style", "apply", *flags), bare])


def growth() -> Iterator[Case]:
    def tenfold(name: str, count: int, command: str, *flags: object) -> Case:
        sizes = {"Once": count, "Ten times": 10 * count}
        contenders = [
            _command(k, command, *(str(f).replace("#", str(n)) for f in flags), is_warm=True)
            for k, n in sizes.items()
        ]
        return Case(f"`{command}`, {count:,} {name}", contenders)

    run, brief = made("resnet32_32"), ("--out=run", "--steps=24")
    yield tenfold("images", 1000, "train", f"--data={made('images_#.npz')}", *brief)
    yield tenfold("classes", 10, "train", f"--data={made('classes_#.npz')}", *brief)
    support = f"--support={made('support_#.npz')}"
    yield tenfold("classes", 5, "adapt", f"--model={run}", support, "--out=run")
    yield tenfold(
        "images", 1000, "train", f"--data={made('images_#.npz')}", "--out=run", "--dry_run"
    )._replace(name="The inspection, 1,000 images")
    tested = f"--data={made('images_#.npz')}", "--draws=2", "--warped_images=20", "--out=run"
    yield tenfold("images", 1000, "evaluate", f"--model={run}", *tested)
    yield tenfold(
        "pictures", 20, "predict", f"--model={run}", "--explain=why", made("small_#")
    )._replace(name="`predict --explain`, 20 pictures")
    source = f"--template={run}", f"--data={made('classes_100.npz')}", "--steps=4"
    yield tenfold("classes", 10, "bank", *source, "--classes=#", "--out=bank")
    yield tenfold("large JPEGs", 200, "predict", f"--model={run}", made("jpegs_#"))
    size: dict[str, Any] = {"network": "resnet32", "side": 32, "batch": 64}
    both = [_ours("combn", k, components=n, **size) for k, n in (("Once", 20), ("Ten times", 200))]
    yield Case("A ComBN step, 20 components", both)


_ROWS = embedding, frozen, litert, saved_model, to_target, step, affine, cpab, bank, combn
ROWS = {row.__name__: row for row in (*_ROWS, reading, stylising, commands, growth)}
