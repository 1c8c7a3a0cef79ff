"""The tools that read and change single files, and list folders."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from byleave_broker.calls.tool import Arguments, FileTool


def _whole_characters(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the text holds half of a surrogate pair") from None
    return text


Path = Annotated[str, Field(min_length=1)]
Text = Annotated[str, AfterValidator(_whole_characters)]


class OnePath(Arguments):
    path: Path


class ReadArguments(OnePath):
    offset: int | None = Field(None, ge=0, description="Lines to skip.")
    limit: int | None = Field(None, ge=1, description="Lines to show.")
    start_line: int | None = Field(None, ge=1)
    end_line: int | None = Field(None, ge=1, description="Inclusive.")

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if (self.offset is not None or self.limit) and (self.start_line or self.end_line):
            raise ValueError("Give `offset` and `limit`, or `start_line` and `end_line`, not both")
        if self.end_line and self.end_line < (self.start_line or 1):
            raise ValueError("`end_line` comes before `start_line`")
        return self


class WriteArguments(OnePath):
    content: Text
    overwrite: bool = Field(False, description="Replace the file if it exists.")

    @model_validator(mode="after")
    def _names_a_file(self) -> Self:
        if self.path.endswith("/"):
            raise ValueError("`path` ends with a slash. Name a file: its folders are made for it")
        return self


class Operation(Arguments):
    op: Literal["replace", "delete", "insert_before", "insert_after"]
    line: int = Field(ge=1, description="A line's number, as `read` showed it.")
    end_line: int | None = Field(None, ge=1, description="The last line to replace or delete.")
    content: Text | None = Field(None, description="Whole lines.")

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (self.content is None) != (self.op == "delete"):
            raise ValueError("every operation but `delete` takes `content`")
        if self.end_line and self.op not in ("replace", "delete"):
            raise ValueError("only `replace` and `delete` take `end_line`")
        if self.end_line and self.end_line < self.line:
            raise ValueError("`end_line` comes before `line`")
        return self


class EditArguments(OnePath):
    old_string: str | None = Field(None, min_length=1)
    new_string: Text | None = None
    replace_all: bool = False
    snapshot_id: str | None = Field(None, min_length=1, description="From `read`.")
    operations: list[Operation] | None = Field(None, min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        by_text = [self.old_string is not None, self.new_string is not None]
        by_line = [self.snapshot_id is not None, self.operations is not None]
        if (all(by_text) and not any(by_line)) or (
            all(by_line) and not any(by_text) and not self.replace_all
        ):
            return self
        raise ValueError("Give either `old_string` and `new_string`, or `snapshot_id` and `operations`")


class LsArguments(Arguments):
    path: str | None = None
    all: bool = Field(False, description="Include names that start with a dot.")
    recursive: bool = False
    long: bool = Field(False, description="Include mode, size and time.")


class TreeArguments(Arguments):
    path: str | None = None
    max_depth: int = Field(3, ge=1, le=64)


class DiffArguments(Arguments):
    old_path: Path
    new_path: Path


TOOLS = (
    FileTool(
        "read",
        "Read a text file. Lines follow their number and a tab. The footer gives a snapshot_id for `edit`.",
        ReadArguments,
        {"path": "read"},
    ),
    FileTool("write", "Create a file, and any folders that it needs.", WriteArguments, {"path": "write"}),
    FileTool(
        "edit",
        "Change part of a file. Either replace `old_string`, which must occur once unless `replace_all` is "
        "set, or apply `operations` to the line numbers of the read that gave `snapshot_id`.",
        EditArguments,
        {"path": "write"},
    ),
    FileTool("delete", "Delete a file, symlink or empty folder.", OnePath, {"path": "write"}, follow=False),
    FileTool("ls", "List a folder.", LsArguments, {"path": "read"}),
    FileTool("tree", "Show a folder as a tree, without what git ignores.", TreeArguments, {"path": "read"}),
    FileTool("stat", "Give a path's type, size, mode and time.", OnePath, {"path": "read"}, follow=False),
    FileTool("diff", "Compare two text files.", DiffArguments, {"old_path": "read", "new_path": "read"}),
)
