# MODELS=$PWD/models docker compose -f export/compose.yaml up
services:
  serving:
    image: tensorflow/serving:2.21.0
    command:
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
    # The server has no authentication, so only this machine may reach it.
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
    volumes:
      - ${MODELS:?Set MODELS to the folder that holds the base paths}:/models:ro
      - .:/config:ro
    restart: unless-stopped
