import re
import subprocess
import sys
from graphlib import TopologicalSorter

from tests.helpers import ROOT

# A package imports only from its own level and from those before it.
LEVELS = [
    {
        "errors",
        "files",
        "flagfiles",
        "processor",
        "settings",
        "threads",
        "data",
        "warps",
        "backbones",
        "heads",
        "serving",
        "runs",
    },
    {"introspection", "interpolation"},
    {"training", "fewshot", "evaluation", "stylization"},
]


def test_imports_point_one_way():
    package, uses = ROOT / "itn_tf", {}
    for path in package.glob("*/**/*.py"):
        name = path.relative_to(package).parts[0]
        found = re.findall(r"^\s*(?:from|import) itn_tf\.(\w+)", path.read_text(), re.MULTILINE)
        uses.setdefault(name, set()).update(set(found) - {name})
    TopologicalSorter(uses).prepare()  # It raises on a cycle.
    levels = {name: number for number, names in enumerate(LEVELS) for name in names}
    for name, used in uses.items():
        assert all(levels[other] <= levels[name] for other in used), name
    assert (
        "introspection" not in uses["interpolation"]
        and "interpolation" not in uses["introspection"]
    )


def test_class_statistics_need_no_tensorflow():
    program = "import sys, itn_tf.heads.statistics; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_library_leaves_global_state_alone(small_npz, tmp_path):
    program = """
import random, sys, warnings
import keras, numpy as np, tensorflow as tf
from PIL import Image

def state():
    tf.random.normal([1])  # Under op determinism this raises, for want of a seed.
    pillow = sorted(Image.registered_extensions()), Image.MAX_IMAGE_PIXELS
    filters = [entry for entry in warnings.filters if "PIL" in str(entry)]
    options = tf.config.optimizer.get_experimental_options()
    return pillow, filters, options, keras.config.dtype_policy().name

before, draws = state(), []
import itn_tf
for seed in (1, 2):
    random.seed(seed), np.random.seed(seed)
    itn_tf.train_classifier(data=sys.argv[1], out=str(seed), steps=2, method="plain", per_class=2)
    assert np.random.random() == np.random.RandomState(seed).random_sample()
    draws.append(random.random())
assert state() == before and draws[0] != draws[1]
np.testing.assert_equal(*(itn_tf.load_classifier(run).get_weights() for run in "12"))
"""
    subprocess.run([sys.executable, "-c", program, small_npz], check=True, cwd=tmp_path)
