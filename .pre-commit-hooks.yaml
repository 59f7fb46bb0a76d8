- id: trainlint
  name: trainlint
  description: Lint PyTorch training code. Needs no torch.
  entry: trainlint check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "3.2.0"

- id: trainlint-configs
  name: trainlint configs
  description: Lint the code that a changed configuration file or launch script bears on.
  entry: trainlint check --force-exclude
  language: python
  files: \.(ya?ml|json|sh|slurm|sbatch)$
  require_serial: true
  minimum_pre_commit_version: "3.2.0"

# pre-commit puts the hook's own environment first on PATH; `--python project` looks past it.
- id: trainlint-probe
  name: trainlint probe
  description: Confirm or dismiss each finding by running its code with the project's torch.
  entry: trainlint probe --force-exclude --python project
  language: python
  types_or: [python, jupyter]
  require_serial: true
  stages: [manual]
  minimum_pre_commit_version: "3.2.0"
