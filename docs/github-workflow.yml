# Written by `git loop init --workflow`. The jobs that run the project's code can only read.
name: gitloop
on:
  pull_request:
  merge_group:
  push:
    branches: ["main"]
permissions:
  contents: read
env:
  GITLOOP_SOURCE: "git+URL@COMMIT" # for pipx. Not a repository variable, since a fork's pull request gets none
  BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  HEAD: ${{ github.event.pull_request.head.sha || github.sha }}
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          ref: ${{ env.HEAD }} # the forge's own trial merge has no receipt
      - run: pipx install "$GITLOOP_SOURCE"
      # Install here whatever your checks need and your config's setup doesn't provide.
      - name: Fetch the receipts
        id: sync
        env:
          FORK: ${{ github.event.pull_request.head.repo.fork && github.event.pull_request.head.repo.clone_url || '' }}
        run: |
          git loop sync
          if [ -n "$FORK" ]; then git loop sync "$FORK"; fi
          git branch gitloop-base "$BASE"
          git branch gitloop-head "$HEAD"
      - name: Verify the receipts, and check what was merged unchecked
        run: git loop verify --check gitloop-base..gitloop-head --target gitloop-base
      - name: Replay the ledger
        if: ${{ !cancelled() && steps.sync.outcome == 'success' && github.event_name != 'push' }}
        run: git loop escape replay --target gitloop-head
      - name: Report what changes in the ledger
        if: ${{ !cancelled() && steps.sync.outcome == 'success' && github.event_name == 'pull_request' }}
        run: git loop escape report gitloop-base..gitloop-head --target gitloop-base --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Pack the receipts
        id: pack
        if: ${{ !cancelled() && steps.sync.outcome == 'success' && github.event_name == 'push' }}
        run: git bundle create "$RUNNER_TEMP/receipts.bundle" refs/notes/gitloop/receipts
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          name: receipts
          path: ${{ runner.temp }}/receipts.bundle

  # These two can write, and run none of the project's code.
  comment:
    if: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          ref: ${{ env.BASE }}
      - run: pipx install "$GITLOOP_SOURCE"
      - name: Keep the ledger's comment up to date
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          git loop sync
          git branch gitloop-base "$BASE"
          git loop escape report "gitloop-base..$HEAD" --target gitloop-base --from-receipts --comment --pull "$NUMBER"
  receipts:
    needs: review
    if: ${{ !cancelled() && github.event_name == 'push' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$GITLOOP_SOURCE"
      - uses: actions/download-artifact@v5
        with:
          name: receipts
          path: ${{ runner.temp }}
      - name: Push the new receipts
        run: |
          git fetch "$RUNNER_TEMP/receipts.bundle" refs/notes/gitloop/receipts:refs/notes/gitloop/receipts
          git loop sync
