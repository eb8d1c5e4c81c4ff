# The tables of docs/speed.md. The peers go into .venv; the package itself needs none of them.
.PHONY: benchmark

benchmark: install $(OTHER)/tf2.15/installed $(OTHER)/torch/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r tools/speed/requirements.txt
	$(BIN)/python tools/speed/benchmark.py --data=$(DATA) --out=$(RUNS)/speed $(FLAGS)
