version: 2

build:
  os: ubuntu-24.04
  tools:
    python: miniforge3-latest
  jobs:
    post_install:
      - python -m pip install --constraint constraints.txt ".[dev]"

conda:
  environment: environment.yml

sphinx:
  configuration: docs/conf.py
  fail_on_warning: true
