"""A run's `model.npz`: the classifier's layers, and those of its weights that its export lacks."""

import json
from pathlib import Path

import keras
import numpy as np

from itn_tf.files import read_arrays, write_arrays
from itn_tf.heads.classifier import Classifier
from itn_tf.serving.graph import Graph
from itn_tf.serving.saved_model import read_weights


def write_model(path: Path, graph: Graph) -> None:
    """Beside a SavedModel of this graph."""
    exported = {id(variable): place for place, variable in enumerate(graph.variables)}
    config = json.dumps(keras.saving.serialize_keras_object(graph.classifier))
    arrays = {"config": np.array(config.encode())}
    places = []
    for number, variable in enumerate(graph.classifier.weights):
        same, factor = graph.folds.get(id(variable), (variable, 1.0))
        places.append(exported.get(id(same), -1))
        arrays[str(number)] = np.asarray(variable if places[-1] < 0 else factor, variable.dtype)
    write_arrays(path, arrays | {"places": places})


def read_model(path: Path, export: Path) -> Classifier:
    arrays, exported = read_arrays(path), read_weights(export)
    config = json.loads(arrays["config"].item())
    classifier = keras.saving.deserialize_keras_object(config, safe_mode=True)
    for number, place in enumerate(arrays["places"]):
        own = arrays[str(number)]
        arrays[str(number)] = own if place < 0 else exported[place] / own
    classifier.set_weights([arrays[str(number)] for number in range(len(arrays["places"]))])
    return classifier
