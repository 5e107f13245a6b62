PYTHON ?= python$(shell cat .python-version)
DEVICE ?= cuda
BIN := .venv/bin
INSTALLED := .venv/installed
SAMPLE := projects/kfsod/sample

.PHONY: install demo label demo-train test lint
.PHONY: check-exports check-gpu check-label-studio check-package

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/kfsod detect $(SAMPLE)/examples.json $(SAMPLE)/photos --out work_dirs/demo

label: $(INSTALLED)
	$(BIN)/kfsod label $(SAMPLE)/photos --out work_dirs/label

demo-train: $(INSTALLED)
	$(BIN)/python tools/train.py configs/kfsod_demo.py --show-dir work_dirs/kfsod_demo/pictures
	@echo "The pictures are in work_dirs/kfsod_demo/pictures: truth on the left, detections on the right."

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=projects $(BIN)/lint-imports

# Opens every export with the tools that it is for, in an environment of their own.
check-exports: $(INSTALLED)
	rm -rf work_dirs/exported
	$(BIN)/python tools/check_exports.py write work_dirs/exported
	$(PYTHON) -m venv work_dirs/exports
	work_dirs/exports/bin/pip install datumaro label-studio-sdk supervision ultralytics
	YOLO_OFFLINE=true YOLO_CONFIG_DIR=$(CURDIR)/work_dirs/exported \
		work_dirs/exports/bin/python tools/check_exports.py read work_dirs/exported

# Asks a real Label Studio, in an environment of its own, for the predictions of `kfsod serve`.
check-label-studio: $(INSTALLED)
	$(PYTHON) -m venv work_dirs/label-studio
	work_dirs/label-studio/bin/pip install label-studio
	$(BIN)/python tools/check_label_studio.py work_dirs/label-studio/bin/label-studio

# Runs all that needs a GPU. DEVICE=cpu rehearses it on small sizes.
check-gpu: $(INSTALLED)
	$(BIN)/python tools/check_gpu.py --device $(DEVICE)

# Installs ./light, and checks its size and that it runs an exported file.
.PHONY: check-light
check-light: $(INSTALLED)
	rm -rf light/build work_dirs/light
	$(PYTHON) -m venv work_dirs/light
	work_dirs/light/bin/pip install ./light
	$(BIN)/kfsod export $(SAMPLE)/examples.json --effort quick --out work_dirs/light-check/sea.onnx
	tools/smoke_light.sh work_dirs/light work_dirs/light-check/sea.onnx

# Installs a built wheel, and the last commit by its git URL, and uses each outside the checkout.
check-package: check-light
	rm -rf build dist work_dirs/package
	$(BIN)/pip wheel --no-deps --wheel-dir dist .
	$(PYTHON) -m venv work_dirs/package
	work_dirs/package/bin/pip install dist/kfsod-*.whl
	tools/smoke.sh work_dirs/package
	work_dirs/package/bin/pip install --force-reinstall --no-deps 'git+file://$(CURDIR)'
	tools/smoke.sh work_dirs/package
