# Add to .gitlab-ci.yml. Not run on GitLab. See ../ci.md.
agent:
  # A Docker or Kubernetes runner gives the landlock tier, in which an offline job runs as it is.
  image: python:3.12
  timeout: 30 minutes
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    BYLEAVE_HOME: /var/lib/byleave
  before_script:
    # With -I, no module in the merge request can stand in for pip.
    - python3 -I -m pip install "$BYLEAVE_SOURCE"
    - git fetch origin "+refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:refs/remotes/base"
    # The remote's URL holds the job's token, in a file that the agent may read.
    - git remote remove origin
  script:
    - byleave doctor
    - >-
      byleave -p "Bring CHANGES.md up to date" --provider anthropic --model "$AGENT_MODEL"
      --policy ci/policy.toml --pass ci/job.pass --from-ref refs/remotes/base
    - byleave validate run --policy ci/policy.toml --pass ci/job.pass --from-ref refs/remotes/base
  after_script:
    # Artifacts must lie in the checkout. The folder is made anew, in case the job left a link there.
    - rm -rf evidence && mkdir evidence
    - byleave report --all --out evidence/report.xml
    - byleave report --all --out evidence/report.html
    - find "$BYLEAVE_HOME/state" -maxdepth 3 -name 'ledger.db*' -exec cp {} evidence \;
  artifacts:
    # They hold diffs and output: they are as sensitive as the repository.
    when: always
    paths: [evidence]
    reports:
      junit: evidence/report.xml
