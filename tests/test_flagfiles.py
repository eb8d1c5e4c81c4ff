import random
import subprocess
import sys

import pytest

from itn_tf import UserError
from itn_tf.flagfiles import flag_line, read_flagfile, with_flagfiles

VALUES = ["20", "-1.5", "my photos", r"C:\Users\Zoë\pics", "Bob's", "a=b,c:d", "run#2", "batch #2"]
AWKWARD = ["a # b", " a ", '"a"', "'a", "a --b", "", "a \\", "#", "a // b"]


@pytest.fixture
def read(tmp_path):
    def flags(contents):
        (tmp_path / "f").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_flagfile(tmp_path / "f")

    return flags


def typed(draw):
    """A flagfile's bytes as someone types and saves them, and the flags that it means."""
    lines, meant = [], []
    for name in draw.sample(["data", "steps", "image_size", "out"], 3):
        opening, closing = draw.choice([("", ""), ('"', '"'), ("“", "”")])
        value = draw.choice(VALUES + ["a # b", "a --b"] * bool(opening))
        start = (
            draw.choice(["--", "  --", "\t--", "–"]) + name + draw.choice(["=", " ", " = ", "\t"])
        )
        end = draw.choice(["", " ", "  # the second try", " #note", " \\", " --verbose"])
        lines += [start + opening + value + closing + end, draw.choice(["", "# --a=1", "// b"])]
        meant += [f"--{name}={value}", *["--verbose"] * ("verbose" in end)]
    text = draw.choice(["\n", "\r\n", "\r"]).join(lines)
    return text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), meant


def test_flags_are_read_as_they_were_typed(read):
    for seed in range(300):
        contents, meant = typed(random.Random(seed))
        assert read(contents) == meant, seed


def test_any_file_gives_flags_or_a_refusal_that_names_it(read, tmp_path):
    for seed in range(300):
        draw = random.Random(seed)
        contents = bytes(draw.choices(b"--- =\"'#\\\n\0ab\xe9\x81", k=draw.randrange(30)))
        try:
            assert all("\n" not in flag for flag in read(contents))
        except UserError as error:
            assert str(tmp_path / "f") in str(error)


@pytest.mark.parametrize("value", VALUES + AWKWARD)
def test_what_is_written_is_read_back(read, value):
    assert read(flag_line("data", value)) == [f"--data={value}"]


def test_a_path_that_exists_is_taken_whole(read, tmp_path):
    (tmp_path / "a # b").mkdir()
    assert read(f"--data={tmp_path}/a # b\nb.png") == [f"--data={tmp_path}/a # b", "b.png"]


@pytest.mark.parametrize(
    ("line", "corrected"),
    [
        ("steps=20", "--steps=20"),
        ("steps: 20", "--steps=20"),
        ('--data="my photos', '--data="my photos"'),
        ("python -m itn_tf.train --steps=20", "--steps=20"),
    ],
)
def test_a_mistake_is_shown_with_its_line_and_its_correction(read, line, corrected):
    with pytest.raises(UserError, match=f"f, line 2: .*Write {corrected}$"):
        read(f"--seed=1\n{line}")


def test_flagfiles_nest_but_not_in_themselves(tmp_path):
    (tmp_path / "a").write_text(f"--x=1\n--flagfile '{tmp_path}/b'")
    (tmp_path / "b").write_text("--y=2")
    assert list(with_flagfiles(["--flagfile", f"{tmp_path}/a", "z"])) == ["--x=1", "--y=2", "z"]
    (tmp_path / "b").write_text(f"--flagfile={tmp_path}/a")
    with pytest.raises(UserError, match="includes itself"):
        list(with_flagfiles([f"--flagfile={tmp_path}/a"]))


def test_reading_one_imports_no_numpy(tmp_path):
    (tmp_path / "f").write_text("--x=1")
    program = "from itn_tf.flagfiles import *; import sys; read_flagfile(Path(sys.argv[1]))\n"
    program += "sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "f"], check=True)
