import json

from PIL import ImageCms

from itn_tf.data.inspection import announce
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import photo, write_pictures


def test_it_says_what_was_read_and_what_was_not(tmp_path, capsys):
    write_pictures(tmp_path, {"train/a": 3, "train/b\x1b": 2, "test/a": 2})
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    folder = tmp_path / "train/a"
    photo(17, 60, 90).save(folder / "srgb.png", icc_profile=srgb)
    photo(18).save(folder / "odd.png", icc_profile=swapped)
    photo(19).save(folder / "pages.tif", save_all=True, append_images=[photo(10)])
    photo(0).save(folder / "0 again.jpg")
    (folder / "scan.dcm").write_bytes(bytes(200))
    data = load_dataset(DataSettings(data=tmp_path, validation=0), 0)

    found = json.loads(json.dumps(announce(data.splits(), data.reading)))
    assert found["splits"] == {
        "train": {"pictures": 9, "groups": 8, "largest_group": 2, "classes": {"a": 7, "b\x1b": 2}},
        "test": {"pictures": 2, "groups": 2, "largest_group": 1, "classes": {"a": 2}},
    }
    assert found["sizes"] == {"smallest": [24, 36], "median": [24, 36], "largest": [60, 90]}
    named = [entry["names"] for entry in found["skipped"] + found["notes"]]
    assert named == [[str(folder / name)] for name in ("scan.dcm", "odd.png", "pages.tif")]
    text = capsys.readouterr().err
    assert "9 pictures in 8 groups" in text and r"a 7/2, b\x1b 2/0" in text and "scan.dcm" in text


def test_it_names_test_pictures_whose_group_is_in_training(tmp_path):
    write_pictures(tmp_path, {"a": 3})
    rows = ["path,label,split,group", "a/0.png,a,train,x", "a/1.png,a,test,X", "a/2.png,a,test,y"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    data = load_dataset(DataSettings(data=tmp_path / "t.csv"), 0)
    (note,) = announce(data.splits(), data.reading)["notes"]
    assert note["names"] == [str(tmp_path / "a/1.png")]
