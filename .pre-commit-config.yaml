# After `pre-commit install`, each commit is linted. `pre-commit run --hook-stage manual` also tests.
repos:
  - repo: local
    hooks:
      - id: lint
        name: scripts/lint
        entry: scripts/lint
        language: script
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
        stages: [pre-commit, manual]
      - id: test
        name: scripts/test
        entry: scripts/test
        language: script
        always_run: true
        pass_filenames: false
        stages: [manual]
