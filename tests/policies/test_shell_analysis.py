"""What the analysis says of a script's rarer forms. test_bash_agrees.py holds it to what bash really runs."""

import pytest

from byleave_policies.shell import reasons
from byleave_policies.shell.analyse import analyse_argv, analyse_script
from byleave_policies.shell.model import Word
from byleave_policies.templates import tables
from byleave_policies.templates.audit import audit


def analysed(script):
    return analyse_script(script, "/w", "/h")


def texts(analysis):
    return [command.text for command in analysis.commands]


@pytest.mark.parametrize(
    ("script", "why", "seen"),
    [
        ("make <<EOF", reasons.UNCLOSED, ["make"]),
        ("cat <<EOF\nmake", reasons.UNCLOSED, ["cat <<< make", "make"]),
        ("make <<'a b'\na b\n", reasons.HERE_DOCUMENT, ["make <<< ''"]),
        ("make 'a", reasons.UNCLOSED, ["make a"]),
        ('make "a', reasons.UNCLOSED, ["make a"]),
        ("make $'a", reasons.UNCLOSED, ["make a"]),
        ("((i++)); make", reasons.EXPANSION, ["make"]),
        ("((make) )", reasons.EXPANSION, ["make"]),
        ("make $((1 + 2))", reasons.EXPANSION, ["make $((1 + 2))"]),
        ('make $"a"', reasons.EXPANSION, ["make a"]),
        ("echo $\\\n(make)", reasons.EXPANSION, ["make", "echo"]),
        ("make\r\nls", reasons.CARRIAGE_RETURN, ["make", "ls"]),
        ("ma\\\nke", reasons.CONTINUATION, ["make"]),
        ("make >", reasons.REDIRECT, ["make"]),
        ("make 12>log", reasons.REDIRECT, ["make 12"]),
        ("cd $x; make >log", reasons.REDIRECT, ["make"]),
        ("make >/dev/tcp/localhost/1", reasons.NETWORK_REDIRECT, ["make"]),
        (r"$'\x6d\141\ke'", reasons.ESCAPE, ["make"]),
        ("(ls) make", reasons.SYNTAX, ["ls", "make"]),
        ("case a in a) make;; esac", reasons.KEYWORD.format("case"), ["case a in a", "make", "esac"]),
        ("{ " * 250 + "make" + "; }" * 250, reasons.SYNTAX, ["make"]),
        ("for a; do make; done", reasons.SYNTAX, ["make"]),
        ("for >log; do make; done", reasons.SYNTAX, ["make"]),
        ("for PATH in a; do make; done", reasons.ASSIGNMENT.format("PATH"), ["make"]),
        ("alias a='make b'", reasons.BUILTIN.format("alias"), ["alias 'a=make b'", "make b"]),
        ("wait -p a", reasons.BUILTIN.format("wait"), []),
        ("sudo", reasons.OTHER_USER.format("sudo"), []),
        ("env CI=$a make", reasons.WRAPPER.format("env"), ["CI=$a make"]),
        ("find $a -exec make", reasons.WRAPPER.format("find"), ["find $a", "make"]),
    ],
)
def test_an_opaque_script_says_why_and_still_lists_its_commands(script, why, seen):
    analysis = analysed(script)
    assert (analysis.opaque, texts(analysis)) == (why, seen)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        (r"$'a\tb\''", "a\tb'"),
        ("a$", "a$"),
        ('"a$"', "a$"),
        ("\"$(cat <<'EOF'\nIt costs $5.\nEOF\n)\"", "It costs $5."),
        ('"$(cat <<EOF\nPlain.\nEOF\n)"', "Plain."),
    ],
)
def test_a_quoted_word_has_the_value_that_bash_gives_it(source, value):
    analysis = analysed(f"echo {source}")
    assert (analysis.opaque, [each.words[1:] for each in analysis.commands]) == ("", [(Word(value),)])


@pytest.mark.parametrize("text", ["$(make)\nEOF\n", "a\nEOF b\n"])
def test_a_here_document_in_a_substitution_is_no_constant_if_it_expands_or_may_end_early(text):
    analysis = analysed(f'echo "$(cat <<EOF\n{text})"')
    assert analysis.opaque and analysis.commands[0].words == (Word("cat"),)


@pytest.mark.parametrize(
    ("script", "folders"),
    [
        ("{ cd a; } && make", ["/w/a"]),
        ("for i in 1 2; do cd a; done; make", [None]),
        ("if true; then cd a || exit; else cd b || exit; fi; make", ["/w/a", "/w/b"]),
        ("cd - && make", [None]),
        ("env -C a make", ["/w/a"]),
    ],
)
def test_the_folders_that_a_command_may_run_in(script, folders):
    assert [each.cwd for each in analysed(script).commands if each.text == "make"] == folders


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("cp a", []),
        ("cp a/b c/", [("read", "/w/a/b"), ("write", "/w/c/b")]),
        ("find -L a -name b", [("read", "/w/a")]),
        ("cd $x; cat a /b", [("read", "/b")]),
    ],
)
def test_the_paths_that_a_script_names(script, paths):
    assert [(use.nature, use.path) for use in analysed(script).paths] == paths


def test_comments_and_blank_lines_are_no_commands():
    analysis = analysed("# first\n\nls # then; rm a\n\nmake\n")
    assert (analysis.opaque, texts(analysis)) == ("", ["ls", "make"])


def test_a_glob_is_shown_with_only_its_other_characters_quoted():
    assert texts(analysed("ls 'a b'*.txt")) == ["ls 'a b'*.txt"]


def test_an_empty_argument_vector_is_opaque():
    analysis = analyse_argv([], "/w", (), "/h")
    assert (analysis.opaque, analysis.commands) == (reasons.SYNTAX, ())


def test_a_git_alias_that_is_not_called_adds_no_command():
    assert [each.text for each in analysed("git -c alias.p=push").wrappers] == ["git -c alias.p=push"]


def test_a_tool_in_the_project_has_a_template_of_its_own_and_an_unknown_one_has_none():
    (known,), (unknown,) = (analysed(f".venv/bin/{name}").commands for name in ("pytest", "other"))
    assert audit(known).scope.startswith(".venv/bin/pytest")
    assert audit(unknown) is None


def test_once_the_tables_are_loaded_no_file_is_needed_to_audit_a_command():
    tables._load.cache_clear()
    tables.load_all()
    loaded = tables._load.cache_info().misses
    commands = analyse_script("ls; pytest; git commit -m a; sed -i s/a/b/ c; $tool", "/w", "/h").commands
    assert [bool(audit(command)) for command in (*commands[:2], commands[-1])] == [True, True, False]
    assert tables._load.cache_info().misses == loaded
