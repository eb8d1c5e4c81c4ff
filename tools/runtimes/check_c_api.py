"""Has a C program run our exports in a process without Python, and checks what it prints.

python tools/runtimes/check_c_api.py CASES PROGRAM
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from tensorflow.core.protobuf import saved_model_pb2


def check(export: Path, picture: Path, program: str) -> None:
    model = saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())
    signature = model.meta_graphs[0].signature_def["serving_default"]
    places = {name: tensor.name.split(":") for name, tensor in signature.outputs.items()}
    operations = signature.inputs["image_bytes"].name.split(":")[0], places["label"][0]
    command = [program, str(export), str(picture), *operations, str(len(places))]
    lines = subprocess.check_output(command).splitlines()
    printed = {name: np.array(lines[int(i)].split(b"\t")) for name, (_, i) in places.items()}
    expected = np.load(export.parent / "expected.npz")
    for name in ("label", "classes"):
        np.testing.assert_array_equal(printed[name], expected[name].ravel())
    for name, tolerance in (("probabilities", 1e-3), ("familiarity", 0.05)):
        np.testing.assert_allclose(
            printed[name].astype(float), expected[name].ravel(), atol=tolerance
        )
    print(export, "runs through the C API")


if __name__ == "__main__":
    cases = Path(sys.argv[1])
    for name in ("train", "adapt_model", "adapt_bank"):
        check(cases / name / "export" / "1", cases / "picture.jpg", sys.argv[2])
