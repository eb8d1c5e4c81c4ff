"""The files of `export/`. Stand-ins answer in the shapes of TF Serving's documentation."""

import base64
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import grpc
import pytest
import tensorflow as tf
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)
from PIL import Image
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config import model_server_config_pb2

from export import client
from itn_tf import export_model, predict_images
from itn_tf.serving.warm_up import WARM_UP
from tests.helpers import linear_classifier

EXPORT = Path(__file__).parents[2] / "export"


@pytest.fixture(scope="module")
def model(trained_run):
    return tf.saved_model.load(str(trained_run / "export" / "1"))


def test_the_configs_parse_and_are_where_the_compose_file_says():
    config = model_server_config_pb2.ModelServerConfig()
    (entry,) = text_format.Parse(
        (EXPORT / "models.config").read_text(), config
    ).model_config_list.config
    assert (entry.base_path, entry.model_platform) == (f"/models/{entry.name}", "tensorflow")
    named = re.findall(r"=/config/(\S+)", (EXPORT / "compose.yaml").read_text())
    assert len(named) == 2 and all((EXPORT / name).is_file() for name in named)


def batching_parameters():
    """The package of TF Serving's protos lacks this one, so its fields are declared here."""
    fields, kinds = [], descriptor_pb2.FieldDescriptorProto
    sizes = "max_batch_size batch_timeout_micros max_enqueued_batches num_batch_threads"
    wrapped = dict.fromkeys([*sizes.split(), "max_execution_batch_size"], "Int64Value")
    for name, kind in (wrapped | {"enable_large_batch_splitting": "BoolValue"}).items():
        fields.append({"name": name, "type_name": f".google.protobuf.{kind}"})
    fields.append({"name": "pad_variable_length_inputs", "type": kinds.TYPE_BOOL})
    message = {"name": "Batching", "field": [f | {"number": i} for i, f in enumerate(fields, 1)]}
    file = {"name": "batching.proto", "dependency": [wrappers_pb2.DESCRIPTOR.name]}
    pool = descriptor_pool.Default()
    pool.Add(descriptor_pb2.FileDescriptorProto(message_type=[message], **file))
    empty = message_factory.GetMessageClass(pool.FindMessageTypeByName("Batching"))()
    return text_format.Parse((EXPORT / "batching.config").read_text(), empty)


def test_the_servers_scheduler_splits_a_large_request():
    """TensorFlow's batching operation runs on the scheduler that TF Serving configures."""
    own = batching_parameters()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def batch_sizes(x):
        return tf.fill(tf.shape(x), tf.size(x))

    @tf.function
    def request(x):
        return tf.raw_ops.BatchFunction(
            in_tensors=[x],
            captured_tensors=[],
            f=batch_sizes.get_concrete_function(),
            Tout=[tf.int32],
            num_batch_threads=own.num_batch_threads.value,
            max_batch_size=own.max_batch_size.value,
            batch_timeout_micros=own.batch_timeout_micros.value,
            max_enqueued_batches=own.max_enqueued_batches.value,
            allowed_batch_sizes=[own.max_execution_batch_size.value],
            enable_large_batch_splitting=own.enable_large_batch_splitting.value,
        )[0]

    assert request(tf.range(2000)).numpy().tolist() == [32] * 2000
    with pytest.raises(tf.errors.InvalidArgumentError):
        request(tf.range(2049))
    assert re.search(r"serving:\d+\.\d+\.\d+\n", (EXPORT / "compose.yaml").read_text())


def test_every_warm_up_request_runs(model, trained_run):
    signatures = set()
    for record in tf.data.TFRecordDataset(str(trained_run / "export" / "1" / WARM_UP)):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(t)) for name, t in request.inputs.items()}
        outputs = model.signatures[request.model_spec.signature_name](**inputs)
        assert set(outputs) == {"probabilities", "classes", "label", "familiarity"}
        assert {len(values) for values in outputs.values()} == {len(*inputs.values())}
        signatures.add(request.model_spec.signature_name)
    assert signatures == set(model.signatures)


def test_exports_at_once_take_different_versions(tmp_path):
    classifier = linear_classifier((4, 4, 1))
    (tmp_path / ".partial-1").mkdir()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: export_model(classifier, tmp_path), range(2)))
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {"1", "2"}


@contextmanager
def rest(signature):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/models/classifier:predict"
            (row,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
            try:
                outputs = signature(
                    **{k: tf.constant([base64.b64decode(v["b64"])]) for k, v in row.items()}
                )
                rows = {name: values.numpy().tolist()[0] for name, values in outputs.items()}
                status, body = 200, {"predictions": [rows]}
            except tf.errors.OpError as error:
                status, body = 400, {"error": error.message}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body, default=bytes.decode).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield [f"--server=127.0.0.1:{server.server_port}"]
        finally:
            server.shutdown()


@contextmanager
def rpc(signature):
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            assert request.model_spec.name == "classifier"
            outputs = signature(
                **{k: tf.constant(tf.make_ndarray(v)) for k, v in request.inputs.items()}
            )
            return predict_pb2.PredictResponse(
                outputs={name: tf.make_tensor_proto(v.numpy()) for name, v in outputs.items()}
            )

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield ["--grpc", f"--server=127.0.0.1:{port}"]
    finally:
        server.stop(0)


@pytest.mark.parametrize("stand_in", [rest, rpc])
def test_the_client_answers_as_predict_does(stand_in, model, trained_run, digits, tmp_path, capsys):
    paths = [tmp_path / "a.tiff", tmp_path / "b.png"]
    for path in paths:
        Image.fromarray(digits["x_test"][0, ..., 0]).save(path)
    with stand_in(model.signatures["serving_default"]) as flags:
        assert client.main([*flags, *map(str, paths)]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out) == pytest.approx(next(predict_images(trained_run, paths[1]))._asdict())
    assert "a.tiff" in err
