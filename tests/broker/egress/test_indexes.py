import pytest

from byleave_broker.base.errors import UsageError
from byleave_broker.settings.package_indexes import package_indexes


@pytest.fixture
def home(tmp_path):
    for name, text in {
        ".config/pip/pip.conf": "[global]\nindex_url = https://me:hunter2@pip.test/simple\n"
        "extra-index-url =\n  http://a.test:8080/\n  file:///wheels\n",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://uv.test/simple"\n',
        ".npmrc": "; note\nregistry = https://npm.test/\n@us:registry=https://scoped.test/\n//npm.test/:_auth=x\n",
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "ours"\n'
        '[registries.ours]\nindex = "sparse+https://crates.test/"\ntoken = "hunter2"\n',
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    return tmp_path


def test_the_configured_indexes_replace_the_public_ones(home):
    expected = (
        "pip.test:443",
        "a.test:8080",
        "uv.test:443",
        "npm.test:443",
        "scoped.test:443",
        "crates.test:443",
    )
    assert package_indexes(str(home), {}) == expected


def test_variables_win(home):
    environ = {"PIP_INDEX_URL": "http://[fd00::1]:81/", "NPM_CONFIG_REGISTRY": "https://B.test"}
    hosts = set(package_indexes(str(home), environ))
    assert {"[fd00::1]:81", "b.test:443"} <= hosts
    assert not {"pip.test:443", "npm.test:443"} & hosts


@pytest.mark.parametrize("name", [".config/pip/pip.conf", ".cargo/config.toml"])
def test_a_broken_file_is_named(home, name):
    (home / name).write_text("hunter2 [")
    with pytest.raises(UsageError, match=name) as caught:
        package_indexes(str(home), {})
    assert "hunter2" not in str(caught.value)
