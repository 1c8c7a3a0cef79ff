"""The tools that find files by name and by content."""

from pydantic import Field, field_validator

from byleave_broker.calls.tool import Arguments, FileTool

MAX_PATTERN = 4096


class GlobArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN, description="Such as src/**/*.{js,ts}.")
    path: str | None = Field(None, description="The folder that the pattern starts from.")

    @field_validator("pattern")
    @classmethod
    def _stays_inside(cls, pattern: str) -> str:
        if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
            raise ValueError("a pattern is relative, and has no `..`: name the folder in `path`")
        return pattern


class GrepArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=MAX_PATTERN, description="A Python regular expression.")
    path: str | None = Field(None, description="A file or folder.")
    include: str | None = Field(None, max_length=MAX_PATTERN, description="Only files like this: *.py.")
    max_results: int = Field(200, ge=1, le=100_000)


TOOLS = (
    FileTool("glob", "Find files by name, without what git ignores.", GlobArguments, {"path": "read"}),
    FileTool("grep", "Find lines in text files, without what git ignores.", GrepArguments, {"path": "read"}),
)
