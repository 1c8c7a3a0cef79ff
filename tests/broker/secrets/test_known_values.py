"""Which values of a file or a call count as secrets."""

import base64
import random
import string

import pytest

from byleave_broker.secrets.credential_shapes import looks_generated, without_embedded
from byleave_broker.secrets.known import Secrets

TOKEN = "q7Zr4Lw9Xk2Vb8Nm"
LINES = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(2)]
KEY = f"-----BEGIN PRIVATE KEY-----\n{LINES[0]}\n-----END PRIVATE KEY-----"
SETTINGS = f"""NODE_ENV=development
PORT=3000
APP_NAME="My Shop"
AWS_REGION=eu-west-1
AUTH_ENABLED=true
AUTH_PROVIDER=google
TOKEN_TTL=3600
SSL_KEY=/etc/ssl/shop.key
API_URL=https://api.example.test/v2?page=1
CACHE=redis
WORKERS=1200
GIT_SHA={"0a1b" * 10}
PUBLIC_KEY={TOKEN[::-1]}
OTHER_TOKEN=${{API_TOKEN}}
"""

# A value between « and » is a secret. All else must be left as it is.
FILES = [
    (".env", SETTINGS),
    (".env", "DB_PASS=«long-enough-value»\nexport ADMIN_PW=«hunter2» # why\nPIN='«4711»'"),
    (".env", 'DB_PASSWORD="«two words»"\nWALLET=«horse battery staple»\nSMTP=«hunter2»'),
    (".env", 'A_SECRET="«say \\"hi\\"»"\n# OLD_TOKEN=«rotated-out»\nB_SECRET="«first»\n«second»"'),
    ("prod.env", f"DATABASE_URL=postgres://app:«p%40ss»@db/app\nANYTHING=«{TOKEN}»"),
    (".env", f"SLACK_WEBHOOK_URL=https://hooks.example.test/services/«{TOKEN}»"),
    (".env", "SQL=Server=db;User Id=app;Password=«hunter2»;".replace("SQL", "SQL_URL")),
    (".env", """ACCOUNT='{"type": "service", "client_secret": "«hunter2»"}'"""),
    (".env", "SIGNER=" + KEY.replace(LINES[0], f"«{LINES[0]}»")),
    (".npmrc", "registry=https://r.test/\n//r.test/:_authToken=«hunter2»\nalways-auth=true\n_auth=«YTpi==»"),
    (".yarnrc.yml", 'nodeLinker: pnp\nnpmScopes:\n  a:\n    npmAuthToken: "«hunter2»"\n'),
    (".yarnrc", '"//r.test/:_authToken" "«hunter2»"\nregistry "https://r.test"'),
    ("config", '[remote "o"]\n\turl = https://me:«hunter2»@git.test/a\n[credential]\n\thelper = store'),
    (
        "config",
        "[http]\n\textraheader = AUTHORIZATION: basic «YTpi»\n[user]\n\tsigningkey = 3AA5C34371567BD2",
    ),
    ("config", f"users:\n- name: admin\n  user:\n    token: «hunter2»\n    client-key-data: «{LINES[0]}»\n"),
    ("config", "clusters:\n- cluster:\n    certificate-authority-data: LS0t\n    server: https://k.test\n"),
    (
        "secrets.yml",
        "db: {host: db, password: «hunter2»}\nsecret: |\n  «one line»\n  «another»\nport: 5432\n",
    ),
    ("a.tfvars", 'region = "eu-west-1"\ndb_password = "«two words»"\ntoken = <<EOT\n«inside»\nEOT\n'),
    ("a.json", '{"user":"app","password":"«a\\"b\\u00e9»","auths":{"r.test":{"auth":"«YTpi»"}},"port":5432}'),
    ("credentials", "[default]\nregion = eu-west-1\naws_secret_access_key = «two words» ; why"),
    ("settings.xml", "<server><id>central</id><password>«a&amp;b»</password></server>"),
    (".netrc", 'machine a.test login app password «hunter2»\nmachine b.test\n  password "«two words»"'),
    (".pgpass", "# host:port:db:user:word\ndb:5432:*:app:«hun\\:ter2»"),
    (".git-credentials", f"https://me:«hunter2»@git.test\nhttps://«{TOKEN}»@git.test\n"),
    ("master.key", f"«{TOKEN}»\n"),
    ("a.pem", KEY.replace(LINES[0], f"«{LINES[0]}»") + f"\n-----BEGIN CERTIFICATE-----\n{LINES[1]}\n"),
]


def plain_and_masked(marked):
    pieces = marked.replace("»", "«").split("«")
    return "".join(pieces), "[secret]".join(pieces[::2])


@pytest.mark.parametrize(("name", "marked"), FILES)
@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_given_file_has_its_secrets_masked_and_its_settings_left(tmp_path, name, marked, mark, ending):
    plain, masked = plain_and_masked(mark + marked.replace("\n", ending))
    (path := tmp_path / name).write_bytes(plain.encode())
    secrets = Secrets()
    secrets.learn_file(str(path))
    assert secrets.masker([str(path)]).mask(plain) == masked


def test_only_plain_credentials_are_masked_everywhere_and_they_outlast_their_file(tmp_path):
    secrets, path = Secrets(), tmp_path / ".env"
    weak = "A_PASSWORD=password\nB_SECRET=change-me-in-production\nC_KEY=https://a.test/x1\nD_PASS=hunter2\n"
    for text in (f"{weak}API_TOKEN={TOKEN}\n", f"API_TOKEN={TOKEN.swapcase()}\n"):
        path.write_text(text)
        secrets.learn_file(str(path))
    secrets.add("not-needed")
    assert (
        secrets.redact(f"{weak}not-needed {TOKEN} {TOKEN.swapcase()}")
        == f"{weak}not-needed [secret] [secret]"
    )
    assert secrets.masker([str(path)]).mask("hunter2") == "[secret]"


@pytest.mark.parametrize("alphabet", ["0123456789abcdef", string.ascii_letters + string.digits + "+/"])
def test_generated_values_are_known_by_their_shape(alphabet):
    pick = random.Random(1).choices
    assert all(looks_generated("".join(pick(alphabet, k=32))) for _ in range(500))


@pytest.mark.parametrize(
    "value",
    ["development", "mySuperSecretKeyForTheTests", "postgres_password_1", "python3.11-slim", "1234567890"],
)
def test_words_are_not(value):
    assert not looks_generated(value)


@pytest.mark.parametrize(
    "marked",
    [
        "git clone https://me:«p@ss»@git.test/a.git ssh://git@git.test:22/b",
        f"git push https://«{TOKEN}»@git.test/a",
        "curl 'https://a.test/x?page=2&access_token=«abc»&sig=«d%2F»#top'",
        'curl -H "Authorization: Bearer «abc»" -H \'X-Api-Key: «abc»\' -H "Accept: text/html" a.test',
        'curl -u me:«abc» -H "Cookie: «a=1; b=2»" a.test',
        'git -c http.extraheader="AUTHORIZATION: basic «YTpi»" fetch',
        'curl -H "Authorization: Bearer $TOKEN" https://me:${PASS}@a.test',
        "def f(authorization: str, cookie: Cookie): ...",
    ],
)
def test_credentials_in_urls_and_headers(marked):
    plain, masked = plain_and_masked(marked)
    assert without_embedded(plain) == masked
