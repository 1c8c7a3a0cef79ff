"""Taking the logins out of a file of settings, and putting git's back."""

import pytest

from byleave_broker.secrets.stand_ins import with_logins, without_logins
from byleave_policies.credentials import HOLDING

GIT = HOLDING["a git login"]


@pytest.mark.parametrize(
    "line",
    [
        "//npm.example.test/:_authToken=«abc»",
        "\ufeff_auth = «abc==»",
        '; //old.example.test/:_password="«a b»"',
        "_AUTHTOKEN=«abc»",
        "registry=https://«me:p@ss@»npm.example.test/",
        "npmAuthToken: «abc»",
        "npmAuthIdent: '«me:abc»'",
        "npmAuthToken: «>-\n    abc»",
        "npmAuthToken:«\n    abc»",
        "acme: { npmAuthToken: «abc», npmAlwaysAuth: true }",
        '{"env": {"API_KEY": "«a\\"b»", "maxTokens": 100}}',
        "<password>«abc»</password>",
        "export DB_PASSWORD=«a,b}c»",
        "_authToken=${NPM_TOKEN}",
        'npmAuthToken: "${NPM_TOKEN}"',
        "always-auth=true",
        "registry=https://token:4873/",
        "keyfile=/etc/client.key",
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", ""])
def test_only_the_login_goes(line, end):
    before, _, rest = line.partition("«")
    _, _, after = rest.partition("»")
    data = f"a=1\n{line.replace('«', '').replace('»', '')}{end}".encode()
    assert without_logins(data, HOLDING["a login"]) == f"a=1\n{before}{after}{end}".encode()


CONFIG = b"""[remote "origin"]
\turl = https://ghp_0123456789abcdef@forge.example.test/app.git
\tfetch = +refs/heads/token:refs/remotes/origin/token
[remote "other"]
\turl = ssh://a-rather-long-name@forge.example.test/app.git
[http "https://a.example.test/"]
\textraHeader = AUTHORIZATION: \\
 basic for-a
[http "https://b.example.test/"]
\textraHeader = AUTHORIZATION: basic for-b
"""


def test_gits_logins_come_back_where_they_were():
    shown = without_logins(CONFIG, GIT)
    assert not any(login in shown for login in (b"ghp_", b"for-a", b"for-b"))
    assert b"a-rather-long-name@" in shown
    assert b"refs/heads/token:refs/remotes/origin/token" in shown
    assert with_logins(shown + b"[user]\n", CONFIG, GIT) == CONFIG + b"[user]\n"
    assert with_logins(shown.replace(b'"origin"', b'"up"'), CONFIG, GIT) == CONFIG.replace(
        b'"origin"', b'"up"'
    )


def test_a_login_never_goes_to_another_host():
    shown = without_logins(CONFIG, GIT)
    edited = shown.replace(b"https://a.example", b"https://c.example").replace(
        b"https://forge", b"https://new"
    )
    merged = with_logins(edited, CONFIG, GIT)
    assert merged == edited.removesuffix(b"\n") + b"AUTHORIZATION: basic for-b\n"
