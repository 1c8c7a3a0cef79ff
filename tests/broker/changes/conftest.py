import pytest


@pytest.fixture(autouse=True)
def _state_of_project(project, monkeypatch):
    """Code that a test calls directly shares its state folder with the `byleave` that it starts."""
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])


@pytest.fixture
def trusting(project):
    """A policy that stages every command and allows its writes."""
    return project.policy('[allow]\nwrite = ["**"]\n', extends="review")
