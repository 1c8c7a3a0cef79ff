"""pyproject.toml declares what the source imports and no more, and constraints.txt pins all of it."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from byleave_executor.files import grammars

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LISTS = [PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"].values()]
DECLARED = [Requirement(text) for listed in LISTS for text in listed]


def imported_modules():
    packages = [ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    names = {module for module, *_ in grammars._SOURCES.values()}  # These are imported by name.
    for package in packages:
        for path in package.rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    names.add(node.module)
    tops = {name.partition(".")[0] for name in names}
    return tops - sys.stdlib_module_names - {package.name for package in packages}


def test_the_dependencies_are_what_the_source_imports():
    owners = metadata.packages_distributions()
    declared = {canonicalize_name(each.name) for each in DECLARED}
    # Several distributions share a namespace such as `google`.
    imported = {name: set(map(canonicalize_name, owners.get(name, [name]))) for name in imported_modules()}
    assert [name for name, found in imported.items() if not found & declared] == []
    assert declared <= set().union(*imported.values())


def test_each_dependency_is_pinned_to_a_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    for wanted in DECLARED:
        same = [pin for pin in pins if canonicalize_name(pin.name) == canonicalize_name(wanted.name)]
        versions = [clause.version for pin in same for clause in pin.specifier]
        assert versions and all(version in wanted.specifier for version in versions), wanted
