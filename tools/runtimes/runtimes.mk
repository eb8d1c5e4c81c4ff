# Checks in other runtimes. `c-api` needs micromamba and a C compiler.
OTHER := $(CURDIR)/build/runtimes
CASES := $(OTHER)/cases
QUIET := TF_CPP_MIN_LOG_LEVEL=2

.PHONY: cases addons c-api pretrained

cases: install
	rm -rf $(CASES)
	$(QUIET) $(BIN)/python tools/runtimes/make_cases.py $(CASES)

addons: cases $(OTHER)/tf2.15/installed
	$(QUIET) $(OTHER)/tf2.15/bin/python -W ignore tools/runtimes/check_old_tensorflow.py $(CASES)

c-api: cases $(OTHER)/run_saved_model
	$(QUIET) $(BIN)/python tools/runtimes/check_c_api.py $(CASES) $(OTHER)/run_saved_model

pretrained: install $(OTHER)/torch/installed
	$(OTHER)/torch/bin/python tools/runtimes/torch_features.py $(DATA)/content $(OTHER)/features.npz
	$(QUIET) $(BIN)/python tools/runtimes/check_pretrained.py $(OTHER)/features.npz

$(OTHER)/%/installed: tools/runtimes/%-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

$(OTHER)/libtensorflow/installed:
	micromamba create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge \
	  'libtensorflow=2.19=cpu*'
	touch $@

$(OTHER)/run_saved_model: tools/runtimes/run_saved_model.c $(OTHER)/libtensorflow/installed
	$(CC) -Wall -Werror -o $@ $< -isystem $(OTHER)/libtensorflow/include -L$(OTHER)/libtensorflow/lib \
	  -Wl,-rpath,$(OTHER)/libtensorflow/lib -ltensorflow -ltensorflow_framework
