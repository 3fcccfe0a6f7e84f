# They run the gitloop on your PATH. An environment of pre-commit's own would put its Python ahead of yours in every check.
# For someone who has no gitloop, they pass and say nothing.
- id: gitloop-pre-commit
  name: gitloop checks the staged files
  description: Validates the config and the ledger, and runs the checks of the commit stage.
  entry: sh -c 'said=$(gitloop hooks run pre-commit 2>&1); status=$?; [ $status = 0 ] || gitloop --version >/dev/null 2>&1 || exit 0; printf %s "$said"; exit $status'
  language: system
  stages: [pre-commit]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: "3.2.0"
- id: gitloop-post-merge
  name: gitloop gates the merge
  description: Checks a plain merge into the target, and undoes it if it fails. Checks a pull too.
  entry: sh -c 'said=$(gitloop hooks run post-merge 2>&1); status=$?; [ $status = 0 ] || gitloop --version >/dev/null 2>&1 || exit 0; printf %s "$said"; exit $status'
  language: system
  stages: [post-merge]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
- id: gitloop-post-commit
  name: gitloop gates the merge
  description: Checks a plain merge into the target, and undoes it if it fails. Checks a pull too.
  entry: sh -c 'said=$(gitloop hooks run post-commit 2>&1); status=$?; [ $status = 0 ] || gitloop --version >/dev/null 2>&1 || exit 0; printf %s "$said"; exit $status'
  language: system
  stages: [post-commit]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
- id: gitloop-post-rewrite
  name: gitloop checks the pull
  description: Checks the tree that a pull with rebase has made on the target.
  entry: sh -c 'said=$(gitloop hooks run post-rewrite 2>&1); status=$?; [ $status = 0 ] || gitloop --version >/dev/null 2>&1 || exit 0; printf %s "$said"; exit $status'
  language: system
  stages: [post-rewrite]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
