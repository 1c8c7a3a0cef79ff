# Copy to .github/workflows/. Checked with actionlint, but not run on GitHub. See ../ci.md.
name: agent

on: pull_request

permissions:
  contents: read

jobs:
  agent:
    # Stock Ubuntu 24.04 gives the landlock tier, in which an offline job runs as it is.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      BASE: refs/remotes/origin/${{ github.base_ref }}
    steps:
      # Before the checkout, so that nothing in the pull request has a say in it.
      - name: Install Byleave
        env:
          BYLEAVE_SOURCE: ${{ vars.BYLEAVE_SOURCE }}
        run: |
          pipx install "$BYLEAVE_SOURCE"
          echo "BYLEAVE_HOME=$RUNNER_TEMP/byleave" >> "$GITHUB_ENV"

      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # --from-ref needs the base branch.
          persist-credentials: false # Else the token lies in .git/config, which the agent may read.

      - name: Run the agent, then the checks
        env:
          AGENT_MODEL: ${{ vars.AGENT_MODEL }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          byleave doctor
          byleave -p "Bring CHANGES.md up to date" --provider anthropic --model "$AGENT_MODEL" \
            --policy ci/policy.toml --pass ci/job.pass --from-ref "$BASE"
          byleave validate run --policy ci/policy.toml --pass ci/job.pass --from-ref "$BASE"

      - name: Report
        if: always()
        run: |
          byleave report --all --format markdown >> "$GITHUB_STEP_SUMMARY"
          byleave report --all --check --out "$BYLEAVE_HOME/report.html"

      # The report and the ledger hold diffs and output: they are as sensitive as the repository.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: byleave
          path: |
            ${{ runner.temp }}/byleave/report.html
            ${{ runner.temp }}/byleave/state/**/ledger.db*
