import pytest

from byleave_broker.backends.landlock.backend import LandlockBackend
from byleave_broker.backends.namespaces.backend import NamespaceBackend

BACKENDS = {"full": NamespaceBackend, "container": LandlockBackend}
"""Each back end, by the kind of host on which it is chosen."""


@pytest.fixture(params=BACKENDS)
def either(project, request):
    """The project, on each back end. Where back ends differ, a test asks its `capabilities`."""
    project.capabilities = BACKENDS[request.param].capabilities
    return project.on(request.param)
