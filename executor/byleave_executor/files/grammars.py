"""What counts as a definition and as an import in each language, as tree-sitter queries.

A definition's capture is named for its kind. `@name` is its name, and `@owner` the type that it is
declared on. An `@impl` only lends its name to what is inside. Where two patterns find the same name,
the first wins.
"""

import importlib
from dataclasses import dataclass
from functools import cache

from tree_sitter import Language, Parser, Query

PYTHON = """
(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @class
(type_alias_statement left: (type [(identifier) @name (generic_type (identifier) @name)])) @type
(assignment left: [(identifier) @name (pattern_list (identifier) @name)]) @variable
"""
PYTHON_IMPORTS = "[(import_statement) (import_from_statement) (future_import_statement)] @import"

SCRIPT = """
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(class_declaration name: (_) @name) @class
(variable_declarator name: (identifier) @name value: (class)) @class
(method_definition name: (_) @name) @method
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @method
(assignment_expression
  left: (member_expression property: (_) @name) right: [(arrow_function) (function_expression)]) @function
(variable_declarator name: (identifier) @name) @variable
"""
JAVASCRIPT = """
(field_definition property: (_) @name value: (arrow_function)) @method
(field_definition property: (_) @name) @variable
"""
TYPESCRIPT = """
(function_signature name: (_) @name) @function
(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @enum
(internal_module name: (_) @name) @module
(method_signature name: (_) @name) @method
(abstract_method_signature name: (_) @name) @method
(public_field_definition name: (_) @name value: (arrow_function)) @method
(public_field_definition name: (_) @name) @variable
"""
SCRIPT_IMPORTS = """
(import_statement) @import
(export_statement source: (_)) @import
(call_expression function: (import)) @import
(call_expression function: (identifier) @called (#eq? @called "require")) @import
"""

RUST = """
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(struct_item name: (_) @name) @struct
(union_item name: (_) @name) @struct
(enum_item name: (_) @name) @enum
(trait_item name: (_) @name) @trait
(type_item name: (_) @name) @type
(mod_item name: (_) @name) @module
(macro_definition name: (_) @name) @macro
(const_item name: (_) @name) @variable
(static_item name: (_) @name) @variable
(impl_item type: (generic_type type: (_) @name)) @impl
(impl_item type: [(type_identifier) (scoped_type_identifier) (primitive_type) (reference_type)] @name) @impl
"""
RUST_IMPORTS = "[(use_declaration) (extern_crate_declaration)] @import"

GO = """
(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @method
(method_elem name: (_) @name) @method
(type_spec name: (_) @name type: (struct_type)) @struct
(type_spec name: (_) @name type: (interface_type)) @interface
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(const_spec (identifier) @name) @variable
(var_spec (identifier) @name) @variable
"""
GO_IMPORTS = "(import_spec) @import"

_SOURCES = {
    "python": ("tree_sitter_python", "language", PYTHON, PYTHON_IMPORTS),
    "javascript": ("tree_sitter_javascript", "language", SCRIPT + JAVASCRIPT, SCRIPT_IMPORTS),
    "typescript": ("tree_sitter_typescript", "language_typescript", SCRIPT + TYPESCRIPT, SCRIPT_IMPORTS),
    "tsx": ("tree_sitter_typescript", "language_tsx", SCRIPT + TYPESCRIPT, SCRIPT_IMPORTS),
    "rust": ("tree_sitter_rust", "language", RUST, RUST_IMPORTS),
    "go": ("tree_sitter_go", "language", GO, GO_IMPORTS),
}


@dataclass(frozen=True)
class Grammar:
    parser: Parser
    definitions: Query
    imports: Query


@cache
def _loaded(language: str) -> Language:
    module, function, *_ = _SOURCES[language]
    return Language(getattr(importlib.import_module(module), function)())


def parser(language: str) -> Parser:
    return Parser(_loaded(language))


@cache
def grammar(language: str) -> Grammar:
    *_, definitions, imports = _SOURCES[language]
    return Grammar(parser(language), Query(_loaded(language), definitions), Query(_loaded(language), imports))
