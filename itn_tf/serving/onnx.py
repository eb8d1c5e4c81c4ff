"""The ONNX format, and ONNX Runtime."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnxruntime

from itn_tf.serving.manifest import METADATA, Manifest, Runtime

if TYPE_CHECKING:
    from itn_tf.serving.graph import Graph

_OPSET = 18


def convert(graph: "Graph", precision: str) -> bytes:
    """It has only float32."""
    import onnx
    import tf2onnx

    model, _ = tf2onnx.convert.from_function(graph.function, graph.function.input_signature, _OPSET)
    onnx.helper.set_model_props(model, {METADATA: graph.manifest.to_json()})
    return bytes(model.SerializeToString())


def load(path: Path) -> tuple[Manifest, Runtime]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def answers(images: Any) -> dict[str, Any]:
        return dict(zip(names, session.run(names, {"images": images}), strict=True))

    return Manifest.from_json(session.get_modelmeta().custom_metadata_map[METADATA], path), answers
