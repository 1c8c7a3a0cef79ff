import io
import json
import stat
import zipfile

import pytest

from byleave_broker.base.errors import UsageError
from byleave_broker.settings import config, config_editing
from byleave_broker.settings.model_endpoint import NotSetUp, choose_endpoint
from byleave_console.chat.first_run import set_up
from support.model import Raw, ScriptedModel, refusal

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", str(tmp_path))
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    config.config_file().parent.mkdir()
    return config.config_file()


def put(key, text):
    config_editing.set_value(config_editing.parse_key(key), text)


def test_set_keeps_comments_and_types_and_makes_the_file_private(file):
    file.write_bytes(b"\xef\xbb\xbf# mine\r\nretries = 1\r\n")
    put('models."qwen3:8b".input_price', "3")
    put("models.org/m-1.5:8b.thinking", "true")
    put("openai.model", "4.1")
    put("max_steps", "7")
    loaded = config.load_config()
    assert (loaded.models["qwen3:8b"].input_price, loaded.openai.model, loaded.max_steps) == (3, "4.1", 7)
    assert loaded.models["org/m-1.5:8b"].thinking
    assert "# mine" in file.read_text() and stat.S_IMODE(file.stat().st_mode) == 0o600
    config_editing.unset_value(("openai", "model"))
    assert config.load_config().openai.model is None
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("key", "text", "words"),
    [
        ("provder", "openai", "Did you mean provider"),
        ("provider", "nobody", "'anthropic' or 'openai'"),
        ("retries", "many", "integer"),
        ("retries.deeper", "1", "not a table"),
        ("openai.api_key_env", KEY, "the name of a variable"),
        ("a b", "1", "is not a key"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(file, key, text, words):
    file.write_text("retries = 2\n")
    with pytest.raises(UsageError, match=words):
        put(key, text)
    assert file.read_text() == "retries = 2\n"


def test_a_newer_or_broken_file_is_refused(file):
    for text, words in (("version = 2", "newer Byleave"), ("provider = ", "line 1|end of document")):
        file.write_text(text)
        with pytest.raises(UsageError, match=words):
            config.load_config()


def test_where_the_key_comes_from(file, monkeypatch):
    with pytest.raises(NotSetUp):
        choose_endpoint(config.load_config())
    monkeypatch.setenv("ANTHROPIC_API_KEY", "usual\n")
    assert choose_endpoint(config.load_config()).key == "usual"
    put("anthropic.api_key", "${MINE}")
    with pytest.raises(UsageError, match=r"\$\{MINE\}, which is not set"):
        choose_endpoint(config.load_config())
    monkeypatch.setenv("MINE", "expanded")
    monkeypatch.setenv("OTHER", "named")
    assert choose_endpoint(config.load_config()).key == "expanded"
    put("anthropic.api_key_env", "OTHER")
    assert choose_endpoint(config.load_config()).key == "named"
    assert "named" not in repr(choose_endpoint(config.load_config()))


@pytest.mark.parametrize(
    "url", ["localhost:11434", "ftp://x", "http://u:p@x/v1", "http://x?key=1", "http://x:y"]
)
def test_a_bad_base_url_is_refused(file, url):
    with pytest.raises(UsageError, match="base URL"):
        choose_endpoint(config.load_config(), "openai", "m", url)


def test_no_command_shows_a_key(project):
    assert project.run("config", "set", "openai.api_key", input=f"{KEY}\n").returncode == 0
    assert project.run("config", "get", "openai.api_key").stdout == "********\n"
    assert project.run("config", "get", "openai").stdout == "openai.api_key = ********\n"
    assert json.loads(project.run("config", "list", "--json").stdout)["openai.api_key"] == "********"
    assert KEY in (project.base / "byleave/config/config.toml").read_text()
    (project.base / "byleave/state").mkdir(exist_ok=True)
    (project.base / "byleave/state/debug.log").write_text(f"seen {KEY} in {project.home}/x\n")
    assert project.run("config", "diagnostics", "report.zip").returncode == 0
    with zipfile.ZipFile(project.root / "report.zip") as bundle:
        parts = {name: bundle.read(name).decode() for name in bundle.namelist()}
    assert parts["debug.log"] == "seen [secret] in ~/x\n" and KEY not in str(parts)
    assert (
        "trio" in json.loads(parts["system.json"])["packages"] and "landlock" in parts["doctor.txt"].lower()
    )


def test_the_guide_lists_the_tools_within_80_columns(project):
    page = project.run("guide").stdout
    assert "- write(path, content, overwrite?)" in page and max(map(len, page.splitlines())) <= 80


def test_a_new_set_up_never_sends_the_old_key_to_the_new_endpoint(project):
    project.run("config", "set", "openai.api_key", KEY)
    with ScriptedModel(Raw(['{"data": [{"id": "only"}]}'])) as model:
        assert project.run("config", "setup", input=f"3\n{model.url('openai')}\n\n\n").returncode == 0
    saved = (project.base / "byleave/config/config.toml").read_text()
    assert 'model = "only"' in saved and KEY not in saved + str(model.requests)


def test_the_set_up_keeps_to_the_usual_url_survives_a_wrong_key_and_narrows_a_long_list(file, monkeypatch):
    listing = Raw([json.dumps({"data": [{"id": f"m{n}-x", "max_model_len": 9000 + n} for n in range(40)]})])
    with ScriptedModel(refusal(401, "Wrong"), listing) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url("openai"))
        answers = iter(["wrong", KEY])
        monkeypatch.setattr("click.termui.hidden_prompt_func", lambda _: next(answers))
        monkeypatch.setattr("sys.stdin", io.StringIO(f"y\n3\n{model.url('openai')}\nnone\nn\nM39\n\n"))
        set_up("openai")
        endpoint = choose_endpoint(config.load_config())
    assert [each.headers["authorization"] for each in model.requests] == ["Bearer wrong", f"Bearer {KEY}"]
    assert (endpoint.model, endpoint.key, endpoint.context_tokens) == ("m39-x", KEY, 9039)
