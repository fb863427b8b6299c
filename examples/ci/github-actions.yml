# Save as .github/workflows/operators.yml, with nightly.sh and upgrade.sh in ci/.
# The runner has the label "ascend", and opconform on its PATH.
name: Operators

on:
  pull_request:
  schedule:
    - cron: "0 17 * * *" # 01:00 in Beijing
  workflow_dispatch:
    inputs:
      candidate:
        description: The set_env.sh of the CANN to try
        required: true

permissions:
  contents: read

env:
  CANN_ENV: /usr/local/Ascend/ascend-toolkit/set_env.sh
  HISTORY: /var/lib/opconform/history

defaults:
  run:
    shell: bash

jobs:
  pull-request:
    # A fork's code must not run on your own machine.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, ascend]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Run
        run: |
          source "$CANN_ENV" || exit 4 # without the ||, a harmless error inside it ends the job
          opconform run --no-simulate --tier ci -n auto --out=out/run --junitxml=out/junit.xml
      - name: Report
        if: always() && hashFiles('out/run/run.json') != ''
        run: |
          opconform report out/run --out=out/report
          cat out/report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: operators, path: out }

  nightly:
    if: github.event_name == 'schedule'
    runs-on: [self-hosted, ascend]
    timeout-minutes: 420
    steps:
      - uses: actions/checkout@v4
      - name: Run with --no-simulate, and report
        run: bash ci/nightly.sh "$CANN_ENV" "$HISTORY" out --max-duration 6h --retries 1
      - if: always() && hashFiles('out/summary.md') != ''
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: nightly, path: out }

  upgrade:
    if: github.event_name == 'workflow_dispatch'
    runs-on: [self-hosted, ascend]
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
      - name: Run on both installs with --no-simulate, and compare
        env:
          CANDIDATE: ${{ inputs.candidate }}
        run: bash ci/upgrade.sh "$CANN_ENV" "$CANDIDATE" out
      - if: always() && hashFiles('out/diff/summary.md') != ''
        run: cat out/diff/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with: { name: upgrade, path: out }
