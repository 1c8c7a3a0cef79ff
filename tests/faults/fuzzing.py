"""Seeded damage to good input. BYLEAVE_FUZZ=50 runs every test here for fifty times as many rounds."""

import itertools
import os
import random

TEXTS = [
    *" \0\n\ufeff\u202eéİ²\U0001f350\udcff\ud800-.*[(\\'\"$%:=",
    *("", "\r\n", "\x1b[2J", "--x", "**", "a/**b", "[z-a]", "{a,", "{}", "::", "(?<=a*)"),
    *("a" * 300, "a/" * 300, "(" * 600, "{a,b}" * 40, "9" * 5000, "a{99999999999999999999}"),
]
NUMBERS = [0, -1, 1, 2, 65536, 2**31, 2**63, -(2**63), 10**30, 10**400, 0.5, 1e-320, 1e308]
VALUES = [*TEXTS, *NUMBERS, None, True, False, [], {}, [[]], [None], [""], {"": ""}, {"\ud800": 1}]


def rounds(count):
    """A source of chance for each round. Its seed is the round's number, so a round can be run alone."""
    return map(random.Random, range(count * int(os.environ.get("BYLEAVE_FUZZ", 1))))


def damaged_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randint(0, len(data)), chance.randint(0, len(data))
        odd = chance.choice(TEXTS).encode(errors="surrogatepass")
        put = chance.choice([b"", chance.randbytes(1), odd, data[other : other + chance.randint(1, 40)]])
        data[at : at + chance.choice([0, 1, len(put), chance.randint(1, 20)])] = put
    return bytes(data)


def damaged_value(value, chance):
    """A copy of a JSON value with one part changed, lost or added."""
    if isinstance(value, dict) and value and chance.random() < 0.95:
        key = chance.choice(list(value))
        if chance.random() < 0.85:
            return value | {key: damaged_value(value[key], chance)}
        rest = {name: each for name, each in value.items() if name != key}
        return rest | chance.choice([{}, {chance.choice(TEXTS): value[key]}])
    if isinstance(value, list) and value and chance.random() < 0.9:
        at = chance.randrange(len(value))
        return [*value[:at], damaged_value(value[at], chance), *value[at + 1 :]]
    if isinstance(value, str) and chance.random() < 0.75:
        at = chance.choice([0, len(value), chance.randint(0, len(value))])
        return value[:at] + chance.choice(TEXTS) + value[at + chance.choice([0, 0, 1, len(value)]) :]
    if type(value) in (int, float) and chance.random() < 0.75:
        return chance.choice(NUMBERS)
    return chance.choice(VALUES)


def pieces(data, chance):
    """`data`, cut at random places."""
    cuts = sorted({0, len(data), *(chance.randint(0, len(data)) for _ in range(chance.randrange(12)))})
    return [data[start:end] for start, end in itertools.pairwise(cuts)]
