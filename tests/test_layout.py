import re
from graphlib import TopologicalSorter

from tests.helpers import ROOT

METHODS = {"introspection", "interpolation", "stylization", "robustness"}


def test_imports_point_one_way():
    package, uses = ROOT / "itn_tf", {}
    for path in package.glob("*/*.py"):
        found = re.findall(r"^\s*(?:from|import) itn_tf\.(\w+)", path.read_text(), re.MULTILINE)
        uses.setdefault(path.parent.name, set()).update(set(found) - {path.parent.name})
    TopologicalSorter(uses).prepare()  # It raises on a cycle.
    for name, used in uses.items():
        assert used <= {*uses, "errors", "files", "settings"}, f"{name} imports a command"
        assert name in METHODS or not used & METHODS, f"{name} imports a method"
