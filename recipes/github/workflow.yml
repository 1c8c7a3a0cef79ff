# Copy to .github/workflows/. Name your copy of Byleave's repository, at the commit that you reviewed.
name: agent

on: pull_request

permissions:
  contents: read

jobs:
  agent:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # The policy is read from the base branch.
          persist-credentials: false

      - uses: YOUR-ORG/byleave/recipes/github@COMMIT
        with:
          install: |
            python3 -m venv .venv
            .venv/bin/pip install -e . pytest
          prompt: Bring CHANGES.md up to date
          model: ${{ vars.AGENT_MODEL }}
          api-key: ${{ secrets.ANTHROPIC_API_KEY }}
