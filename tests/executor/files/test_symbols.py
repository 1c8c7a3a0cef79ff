import pytest

SOURCES = {
    "a.py": (
        "\ufeffimport os\r\nfrom x import (a,\r\n  b)\r\nLIMIT = 3\r\nclass Scale:\r\n    @property\r\n"
        "    async def weigh(self):\r\n        local = 1\r\n"
        "        def inner(): pass\r\ntype Rows = list\r\n",
        "variable LIMIT, class Scale, method Scale.weigh, function Scale.weigh.inner, type Rows",
        ["import os", "from x import (a, b)"],
    ),
    "a.js": (
        "import x from 'x';\nconst y = require('y');\nexport * from './z';\n"
        "export const pick = () => { let local = other('n') };\nclass Scale { weigh() {} tare = () => 0 }\n"
        "function* rows() {}\nexports.sell = function () {};\n",
        "variable y, function pick, class Scale, method Scale.weigh, method Scale.tare, function rows, "
        "function sell",
        ["import x from 'x';", "require('y')", "export * from './z';"],
    ),
    "a.ts": (
        "import type {X} from 'x';\ninterface Crate { open(): void }\ntype Id = string;\nenum Size { Big }\n"
        "namespace Shed { export function lock<T>(a: T) {} }\n"
        "abstract class Scale { abstract weigh(): number }\n",
        "interface Crate, method Crate.open, type Id, enum Size, module Shed, function Shed.lock, "
        "class Scale, method Scale.weigh",
        ["import type {X} from 'x';"],
    ),
    "a.tsx": ("const App = () => <b>hi</b>;\n", "function App", []),
    "a.rs": (
        "use std::fmt;\nconst MAX: u8 = 1;\nstruct Scale<T>(T);\ntrait Weigh { fn tare(&self); }\n"
        "impl<T> Weigh for Scale<T> { fn tare(&self) {} }\nmod shed { pub fn lock() {} }\n"
        "macro_rules! pick { () => {} }\n",
        "variable MAX, struct Scale, trait Weigh, method Weigh.tare, method Scale.tare, module shed, "
        "function shed.lock, macro pick",
        ["use std::fmt;"],
    ),
    "a.go": (
        'package a\nimport (\n"fmt"\nx "os"\n)\nconst Min, Max = 1, 2\ntype Scale[T any] struct{}\n'
        "type Id int\n"
        "type Weigher interface { Weigh() }\nfunc (s *Scale[T]) Weigh() { var local int }\nfunc main() {}\n",
        "variable Min, variable Max, struct Scale, type Id, interface Weigher, method Weigher.Weigh, "
        "method Scale.Weigh, function main",
        ['"fmt"', 'x "os"'],
    ),
}


def described(lines):
    return [line.split(": ", 1)[1] for line in lines if ": " in line]


@pytest.mark.parametrize("name", SOURCES)
def test_symbols_and_imports(folder, name):
    source, symbols, imports = SOURCES[name]
    folder.put(name, source)
    assert ", ".join(described(folder.lines("list_symbols", path=name))) == symbols
    assert described(folder.lines("list_imports", file=name)) == imports


def test_a_name_is_found_across_languages(folder):
    for name, (source, _, _) in SOURCES.items():
        folder.put(name, source)
    outcome = folder.call("find_symbol", {"hidden": (str(folder.root / "a.ts"),)}, name="weigh")
    assert outcome.output.splitlines()[1:] == ["a.py:7-9: method Scale.weigh: async def weigh(self):"]
    assert outcome.output.startswith("a.js:5: method Scale.weigh")
    assert outcome.notes == ("1 file was withheld by the policy.",)
    assert len(folder.lines("find_symbol", name="Scale::tare", path="a.rs")) == 1
    assert folder.lines("list_symbols", path=".", kind="macro") == ["a.rs:7: macro pick"]


def test_references_are_names_in_code(folder):
    folder.put("a.py", "# plum\nx = 'plum'\nplums = é.plum + plum\nf'{plum}'\ndef broken(:\n")
    assert folder.lines("find_references", name="plum") == [
        "a.py:3: plums = é.plum + plum",
        "a.py:4: f'{plum}'",
    ]


def test_a_long_file_has_true_line_numbers(folder):
    folder.put("a.py", "".join(f"def f{n}(): pass\n" for n in range(5000)))
    assert folder.lines("find_symbol", name="f4999") == ["a.py:5000: function f4999: def f4999(): pass"]


def test_what_cannot_be_parsed_is_named(folder):
    folder.put("a.c", "int main;")
    folder.put("big.js", " " * (3 << 20))
    assert "Use grep" in folder.refusal("list_symbols", path="a.c")
    assert "2 MiB" in folder.refusal("list_symbols", path="big.js")
    assert folder.call("find_symbol", name="main").notes == ("1 path could not be read.",)
