import pytest


@pytest.mark.parametrize(
    ("name", "good", "old", "new", "said"),
    [
        ("a.py", "if a:\n    b\n    c\n", "    c", "      c", "line 3: unexpected indent"),
        ("a.PY", "\ufeffa = 1\r\nb = (2)\r\n", "(2)", "(2", "line 2: '(' was never closed"),
        ("a.js", "let a = 1;\nf(a, 2);\n", "2)", "2", "line 2: `)` is missing.\n2\tf(a, 2;"),
        ("a.ts", "let a = 1;\nlet b: number = 2;\n", "= 2", "= = 2", "line 2"),
        ("a.rs", "fn a() {\n    let b = 1;\n}\n", "1;", "(1;", "line 2"),
        ("a.go", "package a\nfunc b() {}\n", "b()", "b(", "line 2"),
        ("a.json", '\ufeff{\n"a": 1\n}\n', "1", "1 2", "line 2"),
        ("a.toml", "a = 1\nb = 2\n", "b", "a", "line 2"),
    ],
)
def test_only_the_change_that_breaks_a_file_gets_a_note(folder, name, good, old, new, said):
    assert folder.call("write", path=name, content=good).notes == ()
    [note] = folder.call("edit", path=name, old_string=old, new_string=new).notes
    assert said in note
    broken = good.replace(old, new)
    assert (folder.root / name).read_bytes() == broken.encode()
    assert folder.call("write", path=name, content=f"{broken}\n", overwrite=True).notes == ()
    assert said in folder.call("write", path=f"new-{name}", content=broken).notes[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "("), ("deep.json", "[" * 100_000), ("long.json", "1" * 5000), ("big.py", "(" + " " * 2**20)],
    ids=lambda value: value[:9],
)
def test_what_cannot_be_checked_is_saved_with_no_note(folder, name, content):
    outcome = folder.call("write", path=name, content=content)
    assert (outcome.change, outcome.notes) == ("added", ())
