PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m itn_tf.train --data=sample --backbone=bcnn --out=runs/demo
	$(BIN)/python tools/accuracy/sample_pictures.py runs/demo-pictures
	$(BIN)/python -m itn_tf.predict --model=runs/demo runs/demo-pictures
	@echo "Open the report: $(CURDIR)/runs/demo/report.html"

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

include tools/runtimes/runtimes.mk
include tools/accuracy/accuracy.mk
include tools/speed/speed.mk
