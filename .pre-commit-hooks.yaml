# They run the gitloop on your PATH. An environment of pre-commit's own would put its Python ahead of yours in every check.
- id: gitloop-pre-commit
  name: gitloop checks the staged files
  description: Validates the config and the ledger, and runs the checks of the commit stage.
  entry: gitloop hooks run pre-commit
  language: system
  stages: [pre-commit]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: "3.2.0"
- id: gitloop-post-merge
  name: gitloop gates the merge
  description: Checks a plain merge into the target, and undoes it if it fails.
  entry: gitloop hooks run post-merge
  language: system
  stages: [post-merge]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
- id: gitloop-post-commit
  name: gitloop gates the merge
  description: Checks a plain merge into the target, and undoes it if it fails.
  entry: gitloop hooks run post-commit
  language: system
  stages: [post-commit]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
