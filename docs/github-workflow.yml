# Copy to .github/workflows/gitloop.yml, and set the repository variable GITLOOP_SOURCE to gitloop's git+URL@COMMIT.
name: gitloop
on: pull_request
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          ref: ${{ github.event.pull_request.head.sha }} # the forge's own merge commit has no receipt
      - name: Install gitloop
        env:
          SOURCE: ${{ vars.GITLOOP_SOURCE }}
        run: pipx install "$SOURCE"
      # Install here whatever your checks need and your config's setup doesn't provide.
      - name: Fetch the receipts
        id: sync
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git loop sync
          git branch gitloop-base "$BASE"
          git branch gitloop-head HEAD
      - name: Verify the receipts
        run: git loop verify gitloop-base..gitloop-head
      - name: Replay the ledger
        if: ${{ !cancelled() && steps.sync.outcome == 'success' }}
        run: git loop escape replay --target gitloop-head
      - name: Report what changes in the ledger
        if: ${{ !cancelled() && steps.sync.outcome == 'success' }}
        run: git loop escape report gitloop-base..gitloop-head --target gitloop-base --format markdown >> "$GITHUB_STEP_SUMMARY"
