"""A person's change to a command, as the words to run."""

import re
import shlex

from approvals.client.edits import CannotEdit
from approvals.client.fields import Json

_PLAIN_QUOTES = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_FOR_A_SHELL = re.compile(r"""[|&;<>()$`*?\[\]{}\\'"\n]|(?:^|\s)[~#]|^\s*\w+=""")


def edited_words(changes: Json) -> tuple[str, ...]:
    """The card was read as a shell command, so a pipe or a variable must not be passed on as a plain word."""
    command = changes.get("command")
    if changes.keys() != {"command"} or not isinstance(command, str):
        raise CannotEdit("only the command can be changed")
    if _FOR_A_SHELL.search(_PLAIN_QUOTES.sub("-", command)):
        raise CannotEdit("the new command needs a shell, and exec runs none")
    if not (words := shlex.split(command)) or not words[0]:
        raise CannotEdit("the new command is empty")
    return tuple(words)
