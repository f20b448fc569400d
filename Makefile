CONDA ?= micromamba
ENV := $(CURDIR)/.env
PYTHON := $(ENV)/bin/python
export PATH := $(ENV)/bin:$(PATH)

.PHONY: env demo test lint docs wheel bench

env: .env/.installed

.env/.created: environment.yml
	rm -rf "$(ENV)"
	$(CONDA) env create --yes --quiet --prefix "$(ENV)" --file environment.yml
	touch $@

.env/.installed: .env/.created pyproject.toml
	"$(PYTHON)" -m pip install --quiet --editable ".[dev]"
	touch $@

demo: env
	"$(PYTHON)" tutorials/demo.py demo-output

test: env
	"$(PYTHON)" -m pytest

lint: env
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy

docs: env
	"$(PYTHON)" -m sphinx -W --keep-going -b html docs docs/_build/html

wheel: env
	bash .ci/check-wheel "$(PYTHON)"

bench: env
	"$(PYTHON)" benchmarks/run.py $(STUDIES)
