"""The settings of `bank`, `adapt` and `episodes`."""

from typing import ClassVar, TypeVar

from itn_tf.data.settings import SOURCES, parse_size, resizing, showing_pictures
from itn_tf.errors import UserError
from itn_tf.fewshot.methods import RATES, Method, parse_method
from itn_tf.runs.settings import (
    Range,
    SearchSettings,
    parse_ranges,
    reduced_precision,
    searching,
    seeding,
    strategies,
)
from itn_tf.settings import REQUIRED, Settings, setting

S = TypeVar("S", bound=Settings)


def for_bank(settings: S, step: float | None) -> S:
    """A bank that has no validated `step` takes the weights that were usual when it was built."""
    usual = {"shared": 0.9, "reach": 0.1} if step is None else {"reach": 0.0}
    return settings.having(
        **{name: own for name, own in usual.items() if settings.flat()[name] is None}
    )


class BankSettings(Settings):
    common_flags: ClassVar = {"The bank": "template data out", "Its size": "image_size classes"}
    template: str = setting(
        "",
        "Run folders, a hub name such as timm/resnet18.a1_in1k, a .safetensors file, or "
        "random:NAME, such as random:bcnn. Not needed to add classes to a bank.",
        location=True,
    )
    data: str = setting(REQUIRED, f"The bank's classes: {SOURCES}.", location=True)
    out: str = setting(
        REQUIRED, "The bank's folder; an existing bank gains the new classes.", location=True
    )
    image_size: str = setting(
        "", "HxW for a template that is not a run: 160 for a ResNet, 224 for DINOv2."
    )
    resize: str = resizing()
    classes: int = setting(0, "Use only this many of the source's classes, at random; 0 takes all.")
    per_class: int = setting(100, "Use at most this many images of each class.", least=2)
    steps: int = setting(40, "The most steps for a component; it stops after six epochs.", least=1)
    learning_rate: float = setting(0.01, "Adam's rate for a component's γ and β.")
    seed: int = seeding()
    bfloat16: bool = reduced_precision()
    strategy: str = strategies()

    def check(self) -> None:
        parse_size(self.image_size)


class LearnSettings(Settings):
    components: int = setting(3, "How many components are selected for each class.", least=1)
    selection_threshold: float | None = setting(
        None, "Select only components more accurate than this; auto is 0.75 for :threshold.", most=1
    )
    reach: float | None = setting(
        None, "The default method's weight on the nearest components; auto is 0.", most=1
    )
    shared: float | None = setting(
        None,
        "Its weight on the mean of all components; auto is what the bank's validation chose.",
        most=3,
    )
    steps: int = setting(20, "Steps of bn, combn and pcbn.", least=1)
    full_steps: int = setting(60, "Steps of last, full, sgm, l2 and max.", least=1)
    learning_rate: float = setting(0.0, "Adam's rate for those methods; 0 gives each its own.")
    seed: int = seeding()

    def steps_of(self, method: Method) -> int:
        if method.family in ("bn", "combn", "pcbn"):
            return self.steps
        return self.full_steps if method.family in RATES else 0


class AdaptSettings(Settings):
    common_flags: ClassVar = {
        "Pictures": "support test_data out",
        "Editing a run": "model remove rename",
        "A classifier from a bank": "bank method",
    }
    model: str = setting("", "The run to edit. It stays as it is.", location=True)
    bank: str = setting("", "A folder that `python -m itn_tf.bank` made.", location=True)
    support: str = setting(
        "",
        "Pictures of new or known classes: a folder with a subfolder for each, or a .csv table.",
        location=True,
    )
    remove: tuple[str, ...] = setting(
        ("",), "Classes of --model to drop, between commas.", adds_up=True
    )
    rename: tuple[str, ...] = setting(
        ("",),
        "OLD:NEW for classes of --model, between commas. If NEW exists, they merge.",
        adds_up=True,
    )
    test_data: str = setting("", "Other pictures of those classes, to measure on.", location=True)
    out: str = setting(REQUIRED, "The run folder: new, empty, or this run's own.", location=True)
    method: str = setting(
        "default",
        "default, plda, centroid, last, full, bn, combn or pcbn. combn:loss:5 takes 5 components.",
    )
    learning: LearnSettings
    report_pictures: bool = showing_pictures()

    def check(self) -> None:
        _check_method(self.method)
        if not (self.model or self.bank):
            raise UserError("Give --model, to edit a run; or --bank; or both.")
        if (edits := any(self.remove + self.rename)) and not self.model:
            raise UserError("--remove and --rename edit a run. Give it as --model.")
        if not (self.support or edits):
            raise UserError("Give --support, a folder of pictures; or --remove or --rename.")
        if self.model and self.method != "default":
            raise UserError(
                f"--method={self.method} would change what --model knows. Leave one of them out."
            )


class TaskSettings(Settings):
    bank: str = setting(REQUIRED, "A folder that `python -m itn_tf.bank` made.", location=True)
    data: str = setting(
        REQUIRED, f"Its classes that the bank lacks are the new ones: {SOURCES}.", location=True
    )
    out: str = setting(REQUIRED, "The folder for the results. It resumes.", location=True)
    ways: int = setting(1, "Classes in an episode; 1 is one class against the rest.", least=1)
    validation_classes: int = setting(0, "Set this many new classes aside to choose settings on.")
    learning: LearnSettings


class BankTuneSettings(SearchSettings, TaskSettings):
    common_flags: ClassVar = {"Classes": "bank data out", "The search": "method search max_trials"}
    search: tuple[str, ...] = searching("components:1:10", "selection_threshold:0.5:0.95")
    method: str = setting("combn", "The method of `adapt` to tune.")
    shots: int = setting(5, "Pictures of each class to learn from.", least=1)
    episodes: int = setting(20, "Episodes in a trial.", least=2)

    def check(self) -> None:
        _check_method(self.method)
        self.ranges()

    def ranges(self) -> list[Range]:
        return parse_ranges(self.search, self.learning, {"seed"})


def _check_method(name: str) -> None:
    method = parse_method(name)
    if method.is_oracle or method.family in ("single", "sgm", "l2"):
        raise UserError(f"--method={name} is a baseline of `episodes` only.")


class EpisodeSettings(TaskSettings):
    common_flags: ClassVar = {
        "Classes": "bank data validation_classes out",
        "Episodes": "methods ways shots episodes",
    }
    methods: tuple[str, ...] = setting(
        ("default", "plda", "centroid", "last"), "The methods to compare."
    )
    shots: tuple[int, ...] = setting((1, 5), "Pictures of each class to learn from.", least=1)
    episodes: int = setting(600, "Episodes for each number of shots.", least=2)
    slow_episodes: int = setting(
        100, "Methods that fine-tune the network run only this many.", least=2
    )
    queries: int = setting(25, "Pictures of each class to measure an episode on.", least=1)
    measure_on: str = setting("test", "Which classes to report.", choices=("test", "validation"))
    tuning_episodes: int = setting(20, "Validation episodes for each candidate rate.", least=1)
    sgm_template: str = setting("", "For the method sgm: a run with --sgm_weight.", location=True)
    l2_template: str = setting("", "For the method l2: a run with --l2_weight.", location=True)

    def check(self) -> None:
        for family in {parse_method(name).family for name in self.methods} & {"sgm", "l2"}:
            if not getattr(self, f"{family}_template"):
                raise UserError(f"The method {family} needs --{family}_template.")
