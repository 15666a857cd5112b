# pre-commit names the files, so --force-exclude keeps the project's excludes in force.
# torchlint starts its own workers, so pre-commit runs one copy of it.
- id: torchlint
  name: torchlint
  description: Find the Python that keeps a PyTorch GPU waiting.
  entry: torchlint check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

# A change to a config, or a deleted file, can bring a finding too, so this one always runs.
- id: torchlint-changed
  name: torchlint --staged
  description: Report the findings that the commit adds, in whichever file, and no old ones.
  entry: torchlint check --staged
  language: python
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: "2.9.2"

- id: torchlint-fix
  name: torchlint --fix
  description: Apply torchlint's safe fixes, and report what is left.
  entry: torchlint check --force-exclude --fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
