"""The analyser against real bash. Every program is a stand-in that records how and where it was started."""

import os
import random
import re
import shutil
import subprocess

import pytest

from byleave_policies.shell.analyse import analyse_script

WRAPPERS = ("env", "timeout", "nice", "nohup", "stdbuf", "xargs", "find", "sh", "bash", "cat")
# A word that bash takes for a program is recorded too, though there is no stand-in of that name.
RECORD = """r="$PWD"; for w in "$name" "$@"; do r="$r\x1f$w"; done; printf '%s\\0' "$r" >>"/dev/fd/$LOG"\n"""

WORDS = [
    *(
        "x",
        "-f",
        "a=b",
        "'p q'",
        '"p  q"',
        "p\\ q",
        "''",
        '""',
        "'a;b'",
        '"a|b"',
        "\\;",
        "\\#",
        "a#b",
        "'#'",
        "é",
    ),
    *(
        "'$(no)'",
        '"\\$(no)"',
        '"\\`no\\`"',
        "'\\'",
        '"\\\\"',
        '"\\a"',
        '"it\'s"',
        "$'a\\nb'",
        "{a,b}",
        "x{,.c}",
    ),
    *(
        "{}",
        "~",
        "~/x",
        "'~'",
        "$HOME/x",
        '"$HOME"',
        '"a\nb"',
        '"a\\\nb"',
        "$",
        "a$",
        "!",
        "if",
        "]",
        "%",
        "\\\n x",
    ),
    "\"$(cat <<'E'\n$(no) `no`\n\nb\nE\n)\"",
]
SOUP = [
    *(
        "ok",
        "ok",
        "ok ",
        "no ",
        " no",
        " ",
        " ",
        " ",
        "\t",
        "\n",
        "\n",
        ";",
        "; ",
        "&",
        "&&",
        "||",
        "|",
        "|&",
        "\r",
    ),
    *(
        "(",
        ")",
        "{ ",
        "; }",
        "{",
        "}",
        ",",
        "'",
        '"',
        "\\",
        "\\\n",
        "#",
        " #",
        "\\ ",
        "`",
        "$",
        "$(",
        "${",
        "$((",
        "$[",
    ),
    *(
        "$x",
        "${x}",
        "${x:-",
        "x=",
        "x=no",
        "TZ=",
        "$'",
        '$"',
        "<",
        ">",
        ">f",
        "2>&1",
        "<(",
        "<<<",
        "<<E",
        "<<-E",
    ),
    *(
        "<<'E'",
        "\nE\n",
        "\n\tE\n",
        "E",
        "! ",
        "time ",
        "~",
        "*",
        "?",
        "[",
        "]",
        "=",
        "if ",
        "; then ",
        "; fi",
        "cd d",
    ),
    *(
        "env ",
        "command ",
        "xargs ",
        "bash -c ",
        "sh -c ",
        "for x in ",
        "; do ",
        "; done",
        "$(cat <<'E'\n",
        "\nE\n)",
    ),
    *(
        "$HOME",
        "echo ",
        "read x",
        "test ",
        "printf ",
        "-v ",
        "export ",
        "$@",
        "$_",
        "\xa0",
        "\x1b",
        "exit",
        ": ",
    ),
]
AWKWARD = [
    *(
        "ok \\ #; no",
        "ok <<E\n$(no)\nE",
        "ok <<E\n`no`\nE",
        "ok ${x:-$(no)}",
        "ok `no`",
        "o\\\nk",
        "ok\r\nno",
    ),
    *("ok <<E\nE\\\n\nno\nE", "ok <<-E\n\tE\nno", 'ok "$\\\n(no)"', "x='a[$(no)]'; ok $((x))", "ok a#b; no"),
    *("printf -v 'a[$(no)]' x", "test -v 'a[$(no)]'", "read 'a[$(no)]'", "x=no; $x", "{no,x}", "ok <(no)"),
    *("ok() { no; }; ok", "ok # \\\nno", "ok $'\\''; no", "env -S 'no x'", "PS4='$(no)'; set -x; ok", "n?"),
    *(
        'ok "$(cat <<\'E\'\nE)"; no "\nE\n)"',
        "ok <<'E' | no\nx\nE",
        "ok <<A <<B\nA\n$(no)\nB",
        "trap no EXIT",
    ),
    *(
        "cd d; ok",
        "cd missing; ok",
        "cd d || exit; ok",
        "(cd d); ok",
        "cd d | ok",
        "cd d & ok",
        "! cd d || ok",
    ),
    *("find . -name d -exec ok {} \\; -exec no {} +", "echo a | xargs ok", "echo no | xargs -I% % x"),
    *("ok <<E\n${x@P}\nE", "for x in a b; do cd d; ok; done", "sh -c 'ok &>f no'", 'ok ~"/x"', "ok x=~"),
]


@pytest.fixture(scope="module")
def bash(tmp_path_factory):
    base = tmp_path_factory.mktemp("bash")
    programs, home = base / "bin", base / "home"
    (home / "d").mkdir(parents=True)
    programs.mkdir()
    for name, status in (("ok", 0), ("no", 1)):
        (programs / name).write_text(f"#!/bin/sh\nname={name}\n{RECORD}exit {status}\n")
        (programs / name).chmod(0o755)
    (programs / "time").write_text('#!/bin/sh\nexec "$@"\n')  # Not every system has the program.
    (programs / "time").chmod(0o755)
    for name in WRAPPERS:
        (programs / name).symlink_to(shutil.which(name))
    handler = f"() {{ name=$1; shift\n{RECORD}return 127\n}}"

    def run(script):
        """The analysis, and the folder and words of all that ran. An opaque script is not run."""
        analysis = analyse_script(script, str(home), str(home))
        if analysis.opaque:
            return analysis, None
        reading, writing = os.pipe()
        env = {"PATH": str(programs), "HOME": str(home), "LOG": str(writing), "LC_ALL": "C.UTF-8"}
        env["BASH_FUNC_command_not_found_handle%%"] = handler
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(["/bin/bash", "-c", "--", script], cwd=home, env=env, pass_fds=[writing], **quiet)
        os.close(writing)
        with open(reading, "rb") as log:
            return analysis, [tuple(each.split("\x1f")) for each in log.read().decode().split("\0")[:-1]]

    return run


def describes(command, record):
    """Whether a listed command is what ran. From its first word that bash expands, it may be anything."""
    known = next((n for n, word in enumerate(command.words) if word.kind != "literal"), None)
    words = tuple(word.text for word in command.words[:known])
    return command.cwd in (None, record[0]) and record[1:][:known] == words


def unlisted(analysis, ran):
    return [each for each in ran or () if not any(describes(command, each) for command in analysis.commands)]


def simple(pick):
    command = " ".join(["ok", *pick.choices(WORDS, k=pick.randint(0, 3))])
    prefix = pick.choice(
        ["", "", "", "TZ=UTC ", "env CI=1 ", "timeout 9 ", "nice -n 1 ", "command ", "stdbuf -oL "]
    )
    return prefix + command + pick.choice(["", "", "", " >/dev/null", " 2>&1", " >f", " <<<x"])


def certain(pick, depth=0):
    """A script in which every command runs."""
    if depth > 2 or pick.random() < 0.3:
        return simple(pick)
    first, second = certain(pick, depth + 1), certain(pick, depth + 1)
    quoted = "'" + first.replace("'", "'\\''") + "'"
    shapes = ["{}; {}", "{} && {}", "{}\n{}", "{} | {}", "( {} ); {}", "{{ {}; }} && {}", "{} # no\n{}"]
    shapes += [
        "if {}; then {}; fi",
        "for x in a; do {}; done; {}",
        "no || {{ {}; }}; {}",
        "(cd . && {}) && {}",
    ]
    shapes += ["while {}; do {}; break; done", "ok <<'E' && {{\n$(no)\nE\n{}; }}; {}"]
    shapes += ["x=$( {} ); {}", 'for x in "$( {} )"; do {}; done'] * (not re.search("\n|#|<<", first))
    shape = pick.choice([*shapes, None])
    return shape.format(first, second) if shape else f"bash -c {quoted}; {second}"


def test_bash_runs_exactly_what_is_listed(bash):
    pick = random.Random(1)
    for _ in range(150):
        script = certain(pick)
        analysis, ran = bash(script)
        assert not analysis.opaque, script
        assert set(ran) == {(c.cwd, *(word.text for word in c.words)) for c in analysis.commands}, script


def test_whatever_is_accepted_runs_nothing_unlisted(bash):
    pick, accepted = random.Random(1), 0
    while accepted < 900:
        script = pick.choice(["", "ok ", "ok "]) + "".join(pick.choices(SOUP, k=pick.randint(2, 9)))
        analysis, ran = bash(script)
        accepted += ran is not None
        assert not unlisted(analysis, ran), script


@pytest.mark.parametrize("script", AWKWARD)
def test_an_awkward_script_is_opaque_or_right(bash, script):
    assert not unlisted(*bash(script))


def test_a_substitution_hides_no_command(bash):
    pick, accepted = random.Random(2), 0
    while accepted < 300:
        inner, after = ("".join(pick.choices(SOUP, k=pick.randint(0, most))) for most in (5, 2))
        script = (
            pick.choice(["ok $(ok {})", 'ok "$({})"', "ok <({})", "x=$({})", "ok ${{x:-{}}}"]).format(inner)
            + after
        )
        analysis, ran = bash(script)
        accepted += ran is not None
        assert not unlisted(analysis, ran), script


def test_the_stand_ins_would_show_a_missed_command(bash):
    _, ran = bash("ok 'a b'; unheard-of x")
    assert [each[1:] for each in unlisted(bash("ok 'a b'")[0], ran)] == [("unheard-of", "x")]
