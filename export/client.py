"""Asks TF Serving for the labels of picture files, and prints a line of JSON for each.

python export/client.py [--grpc] [--server=HOST:PORT] [--model=NAME] PICTURE...

REST needs only Python. gRPC needs the package tensorflow-serving-api.
"""

import argparse
import base64
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 30


def by_rest(server: str, model: str, picture: bytes) -> dict[str, Any]:
    body = {"instances": [{"image_bytes": {"b64": base64.b64encode(picture).decode()}}]}
    request = urllib.request.Request(
        f"http://{server}/v1/models/{urllib.parse.quote(model)}:predict",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return dict(json.load(response)["predictions"][0])
    except urllib.error.HTTPError as error:
        raise OSError(error.read().decode(errors="replace")) from None


def by_grpc(server: str, model: str, picture: bytes) -> dict[str, Any]:
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    request = predict_pb2.PredictRequest(model_spec={"name": model})
    request.inputs["image_bytes"].CopyFrom(tf.make_tensor_proto([picture]))
    with grpc.insecure_channel(server) as channel:
        try:
            stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
            outputs = stub.Predict(request, timeout=TIMEOUT_SECONDS).outputs
        except grpc.RpcError as error:
            raise OSError(error.details()) from None
    answer = {name: tf.make_ndarray(tensor).tolist()[0] for name, tensor in outputs.items()}
    return answer | {"label": answer["label"].decode()}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grpc", action="store_true")
    parser.add_argument("--server", help="localhost:8501 for REST, localhost:8500 for gRPC")
    parser.add_argument("--model", default="classifier")
    parser.add_argument("pictures", nargs="+", type=Path)
    flags, status = parser.parse_args(arguments), 0
    ask, port = (by_grpc, 8500) if flags.grpc else (by_rest, 8501)
    for path in flags.pictures:
        try:
            answer = ask(flags.server or f"localhost:{port}", flags.model, path.read_bytes())
        except OSError as error:
            print(json.dumps({"path": str(path), "error": str(error)}), file=sys.stderr)
            status = 1
            continue
        line = {"path": str(path), "label": answer["label"]}
        line |= {
            "probability": max(answer["probabilities"]),
            "familiarity": answer.get("familiarity"),
        }
        print(json.dumps(line))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
