"""Why a script is opaque. Each reason ends with what to write instead."""

SUBSTITUTION = (
    "A substitution is read only as `$(...)` or `<(...)` on one line, with no comment or here-document. "
    "Write it so, or run the inner command first and write its result out."
)
EXPANSION = (
    "An expansion such as `${x/a/b}` or `$((...))` can run commands. Write the value out, or use `$x`."
)
ESCAPE = "A `$'...'` string has an escape other than \\n, \\t, \\r, \\\\ or a quote. Write the text out."
CONTROL = "The script holds a control character. Remove it."
CARRIAGE_RETURN = (
    "The script holds a carriage return, which bash takes as part of a word. Use LF line endings."
)
CONTINUATION = "A backslash joins two lines in the middle of a word. Put a space before it, or use one line."
UNCLOSED = "A quote or a here-document is never closed. Close it."
HERE_DOCUMENT = "A here-document is expanded by the shell. Quote its delimiter, as in <<'EOF'."
REDIRECT = (
    "A redirect is unusual or has no literal target. Use <, >, >> or &> with the path written out, or 2>&1."
)
NETWORK_REDIRECT = "A redirect to /dev/tcp or /dev/udp opens a connection. Use a program such as curl."
FUNCTION = "A function or an array hides what runs. Write the commands out."
SYNTAX = "The script is not a plain sequence of commands, pipelines, `if` and loops. Check its syntax."
TOO_LARGE = "The script has too many commands or is nested too deeply. Split it into several calls."
PROGRAM = "The program `{}` is not known in advance. Write its name out."
KEYWORD = "`{}` is not analysed. Use plain commands, `[ ... ]`, `if` and `for`."
BUILTIN = "`{}` can run other commands or change how later ones run. Write the commands out without it."
VARIABLE = "The variable {} is not known to be harmless, and may change what a command does."
ASSIGNMENT = VARIABLE + " Leave it out or, for a variable of the script's own, use a lower-case name."
WRAPPER = "What `{}` runs is not clear from its arguments. Run that command directly."
OTHER_USER = (
    "`{}` runs a command as another user, which the sandbox does not allow. Run the command without it."
)
SHELL = "The script that `{}` runs is not constant text for bash. Give the commands directly."
GIT_OPTION = "The option `git {}` can change which programs git runs or which repository it uses."
