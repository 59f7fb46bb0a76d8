PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs gpu-test

$(BIN)/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Exit status 1 means findings, which is what the examples are for.
demo: $(BIN)/.installed
	$(BIN)/trainlint check --output-format concise examples; test $$? = 1
	$(BIN)/trainlint probe examples; test $$? = 1

test: $(BIN)/.installed
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile

gpu-test: $(BIN)/.installed
	$(BIN)/python tests/gpu_report.py build/gpu-report.md
	$(BIN)/pytest --quiet -m gpu
	$(BIN)/pytest --quiet --numprocesses auto tests/test_cuda.py -k "not every_fixture"

lint: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict trainlint rules runtime_probe
	$(BIN)/lint-imports --no-cache
	$(BIN)/pre-commit run --all-files

docs: $(BIN)/.installed
	$(BIN)/python -m trainlint.linting.pages docs/rules
	$(BIN)/python docs/picture.py
