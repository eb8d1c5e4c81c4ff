import re
import shlex

import pytest
from PIL import Image

from itn_tf import style, tune
from itn_tf.cli import parse_flags
from itn_tf.evaluation.settings import EvaluateSettings
from itn_tf.fewshot.settings import AdaptSettings, BankSettings, EpisodeSettings
from itn_tf.serving.settings import ExportSettings, PredictSettings
from itn_tf.training.settings import TrainSettings
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KINDS = {
    "train": TrainSettings,
    "evaluate": EvaluateSettings,
    "predict": PredictSettings,
    "export": ExportSettings,
    "bank": BankSettings,
    "adapt": AdaptSettings,
    "episodes": EpisodeSettings,
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def each_page(language=None):
    pages = [page for page in PAGES if not language or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@each_page("python")
def test_python_examples_run(page, trained_run, digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "demo").symlink_to(trained_run)
    Image.fromarray(digits["x_test"][digits["y_test"] == 1][0, ..., 0]).save("digit.png")
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})
    assert capsys.readouterr().out.strip()


@each_page("sh")
def test_shell_examples_have_valid_flags(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(blocks(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"python -m itn_tf\.(\w+) (.*)", text)
    targets = re.findall(r"^make ([\w-]+)", text, re.MULTILINE)
    rules = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("tools/**/*.mk")))
    assert (commands or targets) and all(f"\n{target}:" in rules for target in targets)
    for name, line in commands:
        arguments = shlex.split(line.removesuffix("&"), comments=True)
        if name == "style":
            parse_flags(style.COMMANDS[arguments[0]][0], arguments[1:])
        elif "best.flags" not in line:
            parse_flags(tune.kind(arguments) if name == "tune" else KINDS[name], arguments)


@each_page()
def test_links_lead_somewhere(page):
    prose = "".join(page.read_text().split("```")[::2])
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
