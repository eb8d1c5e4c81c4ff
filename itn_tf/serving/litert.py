"""The LiteRT (TensorFlow Lite) format, and its interpreter."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from itn_tf.serving.manifest import METADATA, Manifest, Runtime

if TYPE_CHECKING:
    from itn_tf.serving.graph import Graph

_MOST_INTERPRETERS, _SHARED_FROM = 4, 2**16  # Each packs its own weights; values in a batch.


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
    model = schema.Model.GetRootAs(contents := path.read_bytes())
    entries = map(model.Metadata, range(model.MetadataLength()))
    place = {entry.Name().decode(): entry.Buffer() for entry in entries}[METADATA]
    manifest = Manifest.from_json(model.Buffers(place).DataAsNumpy().tobytes(), path)
    cores, pool = _cores(), ThreadPoolExecutor()

    @cache
    def runner(number: int, threads: int) -> Any:
        return Interpreter(model_content=contents, num_threads=threads).get_signature_runner()

    def answers(images: np.ndarray) -> dict[str, Any]:
        """Cores that each take their own pictures are a third faster than cores that share one."""
        count = min(cores, len(images), _MOST_INTERPRETERS, 1 + images.size // _SHARED_FROM)
        if count <= 1:
            return dict(runner(0, cores)(images=images))
        runners = [runner(number, cores // count) for number in range(count)]
        found = list(pool.map(lambda run, x: run(images=x), runners, np.array_split(images, count)))
        return {name: np.concatenate([own[name] for own in found]) for name in found[0]}

    return manifest, answers


def _cores() -> int:
    """Its threads spin while they wait, so more than the process may use would be far slower."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
