import pytest


@pytest.fixture(params=["full", "container"])
def either(project, request):
    """The project, in each tier."""
    return project.on(request.param)
