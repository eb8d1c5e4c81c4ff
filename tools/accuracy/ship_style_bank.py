"""Makes a trained style bank the one that comes with the package, and writes its credits.

python tools/accuracy/ship_style_bank.py BANK INDEX.csv

The index has the columns file, artist and title.
"""

import csv
import shutil
import sys
from pathlib import Path

from itn_tf.stylization.store import SHIPPED, WEIGHTS, load_styles

HEADER = """# The style bank that comes with itn_tf

`make style-bank` trains it. It holds a small copy of each painting below. All are in the public
domain, and most of the images are from the Art Institute of Chicago, under CC0.

The network was trained on photographs of the Cloudinary Image Dataset '22, by Jon Sneyers, Elad
Ben Baruch and Yaron Vaxman ([CC BY-SA 4.0](https://creativecommons.org/licenses/by-sa/4.0/)).
It holds none of them.

| `--style` | Artist | Title |
| --- | --- | --- |
"""


def main(bank: Path, index: Path) -> None:
    with index.open(encoding="utf-8", newline="") as file:
        known = {Path(row["file"]).stem: row for row in csv.DictReader(file)}
    rows = [
        f"| `{n}` | {known[n]['artist']} | {known[n]['title']} |\n" for n in load_styles(bank).names
    ]
    SHIPPED.mkdir(exist_ok=True)
    for path in (bank / WEIGHTS, bank / "styles.json"):
        shutil.copy(path, SHIPPED)
    (SHIPPED / "CREDITS.md").write_text(HEADER + "".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
