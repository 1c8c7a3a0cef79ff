"""What tells a session apart among an organisation's: its labels, and the CI run that it is part of."""

from collections.abc import Iterable, Mapping

_FIELDS = ("repository", "commit", "run")
_SYSTEMS = {
    "github": ("GITHUB_REPOSITORY", "GITHUB_SHA", "GITHUB_RUN_ID"),
    "gitlab": ("CI_PROJECT_PATH", "CI_COMMIT_SHA", "CI_PIPELINE_ID"),
    "azure": ("BUILD_REPOSITORY_NAME", "BUILD_SOURCEVERSION", "BUILD_BUILDID"),
    "bitbucket": ("BITBUCKET_REPO_FULL_NAME", "BITBUCKET_COMMIT", "BITBUCKET_BUILD_NUMBER"),
    "buildkite": ("BUILDKITE_REPO", "BUILDKITE_COMMIT", "BUILDKITE_BUILD_ID"),
    "circleci": ("CIRCLE_REPOSITORY_URL", "CIRCLE_SHA1", "CIRCLE_WORKFLOW_ID"),
    "jenkins": ("GIT_URL", "GIT_COMMIT", "BUILD_TAG"),
}


def context(labels: Iterable[tuple[str, str]], environ: Mapping[str, str]) -> dict[str, object]:
    """Fields of a session's row. A repository's URL may hold a login, so the caller masks them."""
    facts: dict[str, object] = {"labels": named} if (named := dict(labels)) else {}
    for system, names in _SYSTEMS.items():
        found = {
            field: environ[name] for field, name in zip(_FIELDS, names, strict=True) if environ.get(name)
        }
        if found.keys() & {"repository", "run"}:
            return facts | {"ci": system} | found
    return facts
