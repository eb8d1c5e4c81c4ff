"""The LiteRT (TensorFlow Lite) format, and its interpreter."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from itn_tf.serving.manifest import METADATA, Manifest, Runtime

if TYPE_CHECKING:
    from itn_tf.serving.graph import Graph


def convert(graph: "Graph", precision: str) -> bytes:
    """With built-in operations only."""
    import tensorflow as tf
    from ai_edge_litert.tools import flatbuffer_utils

    owner = tf.Module()
    owner.weights = [variable.value for variable in graph.variables]
    functions = [graph.function.get_concrete_function()]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(functions, owner)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] * (precision == "int8")
    model: Any = flatbuffer_utils.read_model_from_bytearray(converter.convert())
    model.metadata.append(schema.MetadataT(METADATA, len(model.buffers)))
    model.buffers.append(schema.BufferT(np.frombuffer(graph.manifest.to_json().encode(), "B")))
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def load(path: Path) -> tuple[Manifest, Runtime]:
    interpreter = Interpreter(model_content=(contents := path.read_bytes()), num_threads=_cores())
    model, signature = schema.Model.GetRootAs(contents), interpreter.get_signature_runner()
    entries = {
        x.Name().decode(): x.Buffer() for x in map(model.Metadata, range(model.MetadataLength()))
    }
    text = model.Buffers(entries[METADATA]).DataAsNumpy().tobytes()
    return Manifest.from_json(text, path), lambda images: signature(images=images)


def _cores() -> int:
    """Its threads spin while they wait, so more than the process may use would be far slower."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
