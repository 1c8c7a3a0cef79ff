name: Byleave job
description: Install dependencies, run the agent and the checks in a task, and publish the patch and the report.

inputs:
  prompt:
    description: The agent's work.
    required: true
  model:
    description: The model, as the provider names it.
    required: true
  api-key:
    description: The provider's key. No command of the job gets it.
    required: true
  provider:
    description: anthropic or openai.
    default: anthropic
  install:
    description: Commands that install the dependencies. They run in the sandbox, and may reach the package indexes.
  policy:
    description: A preset or a policy file.
    default: ci
  pass:
    description: A pass file.
  base:
    description: The revision that the policy and the pass are read from. It must be fetched.
    default: ${{ github.base_ref && format('refs/remotes/origin/{0}', github.base_ref) || 'HEAD' }}
  artifact:
    description: The artifact's name. Each job of a run needs its own.
    default: byleave

outputs:
  results:
    description: The folder with changes.patch, the reports and the ledger.
    value: ${{ steps.install.outputs.folder }}/results

# Inputs reach a step only as variables. In a script's text, one could run as code.
runs:
  using: composite
  steps:
    - id: install
      name: Install Byleave
      shell: bash
      # Not in the checkout, where a pull request's files could stand in for Python's.
      working-directory: ${{ runner.temp }}
      run: |
        source=$GITHUB_ACTION_PATH/../..
        folder=$(mktemp -d "$RUNNER_TEMP/byleave.XXXXXX")
        echo "folder=$folder" >> "$GITHUB_OUTPUT"
        python3 -I -m venv "$folder/venv"
        "$folder/venv/bin/pip" install --quiet --constraint "$source/constraints.txt" "$source"
        mkdir "$folder/bin"
        ln -s "$folder/venv/bin/byleave" "$folder/bin/byleave"

    - name: Run the job
      shell: bash
      env:
        BYLEAVE_BIN: ${{ steps.install.outputs.folder }}/bin
        JOB_RESULTS: ${{ steps.install.outputs.folder }}/results
        JOB_PROMPT: ${{ inputs.prompt }}
        JOB_PROVIDER: ${{ inputs.provider }}
        JOB_MODEL: ${{ inputs.model }}
        JOB_INSTALL: ${{ inputs.install }}
        JOB_POLICY: ${{ inputs.policy }}
        JOB_PASS: ${{ inputs.pass }}
        JOB_BASE: ${{ inputs.base }}
        ANTHROPIC_API_KEY: ${{ inputs.provider == 'anthropic' && inputs.api-key || '' }}
        OPENAI_API_KEY: ${{ inputs.provider == 'openai' && inputs.api-key || '' }}
      run: PATH=$BYLEAVE_BIN:$PATH exec python3 -I "$GITHUB_ACTION_PATH/../job.py"

    - name: Show the report
      if: always() && steps.install.outcome == 'success'
      shell: bash
      env:
        REPORT: ${{ steps.install.outputs.folder }}/results/report.md
      run: if [ -f "$REPORT" ]; then cat "$REPORT" >> "$GITHUB_STEP_SUMMARY"; fi

    - name: Keep the patch and the report
      if: always() && steps.install.outcome == 'success'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.install.outputs.folder }}/results
