import pytest

from support.origins import Origin, make_certificates


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


@pytest.fixture
def other():
    with Origin() as server:
        yield server


@pytest.fixture
def secure(certificates):
    with Origin(certificates[1]) as server:
        yield server
