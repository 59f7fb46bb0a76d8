repos:
  - repo: local
    hooks:
      - id: trainlint
        name: trainlint
        entry: .venv/bin/trainlint check --force-exclude
        language: system
        types_or: [python, jupyter]
        require_serial: true
