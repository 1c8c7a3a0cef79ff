# A template. Set BYLEAVE_IMAGE to the Containerfile's image, and the provider's key as a masked variable:
#
#   include:
#     - project: YOUR-GROUP/byleave
#       ref: COMMIT
#       file: recipes/gitlab.yml
#
#   agent:
#     extends: .byleave
#     variables:
#       JOB_MODEL: $AGENT_MODEL
#       JOB_INSTALL: npm ci
#       JOB_PROMPT:
#         value: Bring CHANGES.md up to date
#         expand: false # Else GitLab puts a variable's value, a secret's too, in the place of each $NAME.
.byleave:
  image: $BYLEAVE_IMAGE
  timeout: 30 minutes
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
  variables:
    JOB_PROVIDER: anthropic
    JOB_BASE: HEAD
    JOB_RESULTS: byleave-results # An artifact must lie in the checkout.
  script:
    - |
      if [ -n "${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-}" ]; then
        export JOB_BASE=refs/byleave/base
        git fetch --quiet origin "+refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:$JOB_BASE"
      fi
    - byleave-job
  artifacts:
    when: always
    expose_as: Byleave patch and report
    paths: [byleave-results/]
    reports:
      junit: byleave-results/report.xml
