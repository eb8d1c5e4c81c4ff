import csv
import io
import random

import pytest

from itn_tf import UserError
from itn_tf.data.reading import Reading
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.data.tables import list_table
from tests.helpers import write_pictures

FILES = ["a.png", "sub/b, c.png", "été; 1.png", "it's.png", "007.png"]
LABELS = ["cat", "1", "crème, brûlée", 'a "b"', "x;y", "NA", "größe"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("table")
    (root / "sub").mkdir()
    for name in FILES:
        (root / name).touch()
    return root


def spreadsheet(draw):
    """A table's bytes as some program saves them, and the rows that it means."""
    rows = [(name, draw.choice(LABELS), draw.choice(["train", "test"])) for name in FILES]
    order, case = draw.sample(range(4), 4), draw.choice([str.lower, str.upper, str.title])
    slash, pad, text = draw.choice("/\\"), draw.choice(["", " "]), io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw.choice(",;\t|"),
        lineterminator=draw.choice(["\n", "\r\n", "\r"]),
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows(draw.choice([[], [["Pets, by label"], []], [["sep=;"]]]))
    cells = [[case(name) for name in ("path", "label", "split", "notes")]]
    cells += [
        [path.replace("/", slash), label, case(split), "a\r\nb"] for path, label, split in rows
    ]
    for row in cells:
        writer.writerow([row[i] + pad for i in order])
        writer.writerows([[""] * draw.randint(0, 5)] * draw.randint(0, 1))
    return text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), rows


def read(folder, contents):
    (folder / "t.csv").write_bytes(contents)
    listing, _ = list_table(folder / "t.csv", Reading())
    return {
        (path.relative_to(folder).as_posix(), label, split)
        for split, classes in listing.items()
        for label, paths in classes.items()
        for path in paths
    }


def test_a_table_reads_the_same_however_it_was_saved(folder):
    for seed in range(300):
        contents, rows = spreadsheet(random.Random(seed))
        assert read(folder, contents) == set(rows), seed


def test_a_damaged_table_gives_existing_files_or_a_refusal_that_names_it(folder):
    for seed in range(300):
        draw = random.Random(seed)
        contents = bytearray(spreadsheet(draw)[0])
        at = draw.randrange(len(contents))
        contents[at : at + draw.choice([0, 1, 30])] = draw.choice([b'"', b"\0", b",", b"\x81", b""])
        try:
            assert {path for path, *_ in read(folder, contents)} <= set(FILES)
        except UserError as error:
            assert "t.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "path,label\na.png,x\n\nb.png,x\nc.png,y",
            r"(?s)line 4: no file.*b\.png.*line 5: no file",
        ),
        ("path,label\na.png,", "line 2: no label"),
        ("path,label,split\na.png,x,train\n007.png,x,", "line 3: the split ''"),
        ("path,label\na.png,x,y", "line 2, has more cells"),
        ('path,label\na.png,"x\n007.png,y', "Close its quotes"),
        ("path,label,label\na.png,x,y", "several columns for label"),
        ("a.png,x", "no header"),
        ("path,label", "no rows"),
    ],
)
def test_mistakes_are_named_by_line(folder, text, cause):
    with pytest.raises(UserError, match=cause):
        read(folder, text.encode())


def test_the_group_column_decides_the_split(tmp_path):
    write_pictures(tmp_path, {"a": 30, "b": 30})
    rows = [f"{name}/{i}.png,{name},patient {i // 3}" for name in "ab" for i in range(30)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,group", *rows]))
    sides = [
        {int(path.rpartition("/")[2][:-4]) // 3 for path in part.files["path"]}
        for part in load_dataset(DataSettings(data=tmp_path / "t.csv"), 0).splits().values()
    ]
    assert sides[0] and sides[2] and sum(map(len, sides)) == 10
