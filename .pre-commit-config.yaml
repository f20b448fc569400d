# The hooks run the tools of `make env`, so that they agree with CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .env/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .env/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: import-linter
        name: import layers
        entry: .env/bin/lint-imports --no-cache
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
