import pytest

from byleave_broker.secrets.assignments import assignments

BODY = "bWFkZS11cA" * 6 + "\nbWFkZQ=="
PEM = f"-----BEGIN MADE UP KEY-----\n{BODY}\n-----END MADE UP KEY-----"


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=plain", "plain"),
        ("  export A = two words  # why", "two words"),
        ("A: colon", "colon"),
        ("A=", ""),
        ("A= # only a comment", ""),
        ("A=x#y", "x#y"),
        ('A="x # y" # why', "x # y"),
        (r'A="say \"B=1\"\nnext"', 'say "B=1"\nnext'),
        (r"A='x\ny'", r"x\ny"),
        ('A="C:\\tools\\"', "C:\\tools\\"),
        ('A="one\nB=two\n"', "one\nB=two\n"),
        ("A='one\nB=two'", "one\nB=two"),
        ("A=`one\nB=two`", "one\nB=two"),
        ('A="""\nB=two\n"""', "\nB=two\n"),
        (f"A={PEM}", PEM),
        (f"A={BODY}", BODY),
        (f"{PEM}\n# B=1\nno assignment\n\nA=1", "1"),
    ],
)
@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_no_part_of_a_value_is_taken_for_a_name(line, value, mark, ending):
    text = mark + f"{line}\nZ=last".replace("\n", ending)
    assert assignments(text) == [("A", value), ("Z", "last")]


def test_a_quote_that_is_never_closed_takes_the_rest():
    assert assignments('A=1\nB="open\nC=3\n') == [("A", "1"), ("B", "open\nC=3")]


def test_an_empty_variable_after_a_long_token_keeps_its_name():
    assert assignments(f"A={'0a' * 20}\nEMPTY=\n") == [("A", "0a" * 20), ("EMPTY", "")]
