"""The format of the table of programs, which a policy's `[shell]` shares. docs/commands.md introduces it.

A key of the type `Selectors` picks arguments: by a flag (`-o`), a position after the pattern's operands (`1`, or `2..`
for the rest), `all`, `last`, `others` (all but the last), `stdin`, a variable (`$PGHOST`), a prefix (`of=`), `@` for
curl's `@file`, or a fixed path. A list of single words may be written as one text with spaces.
"""

import re
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from approvals.enforcer.shell.arguments import check_selector
from approvals.values.fields import Input, Name, OneOrMany

Reason = Literal["destructive", "publishes"]


class Level(IntEnum):
    """How far a command reaches."""

    READ = 0
    # It changes only the machine that it runs on, as a build does.
    ROUTINE = 1
    UNKNOWN = 2
    # It changes the database, cluster or service that it is pointed at.
    WRITE = 3


def _split(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as fault:
        raise ValueError(f"must be a regular expression: {fault}") from None
    return text


Texts = Annotated[list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]], OneOrMany]
Words = Annotated[list[Name], BeforeValidator(_split)]
Selectors = Annotated[list[Annotated[str, AfterValidator(check_selector)]], BeforeValidator(_split)]


class Verdict(Input):
    """`destructive` and `publishes` ask, with their words on the card.

    `does` is `read`, apart from any files that the same rule `writes`; `routine`, which changes only the machine that
    it runs on; `unknown`; or `write`, which changes what it is pointed at. The last two ask if that is production or
    a host outside the scope.
    """

    does: Literal["read", "routine", "unknown", "write"] | None = None
    destructive: Name | None = None
    publishes: Name | None = None

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if sum(said is not None for said in (self.does, self.destructive, self.publishes)) > 1:
            raise ValueError("takes only one of does, destructive and publishes")
        return self

    @cached_property
    def asks(self) -> tuple[Reason, str] | None:
        if self.destructive:
            return "destructive", self.destructive
        return ("publishes", self.publishes) if self.publishes else None

    @cached_property
    def level(self) -> Level:
        return Level.WRITE if self.asks else Level[(self.does or "read").upper()]


class CommandRule(Verdict):
    """The first rule that fits and `decides` gives the verdict. The other keys are taken from any rule that fits."""

    match: Texts
    # The flags that take a value.
    options: Words = Field(default_factory=list)
    # Where the program's verdict comes from, if the rule states none: the words of its subcommands or of its scripts'
    # and targets' names, a command that it wraps, or shell text, database statements or inline code that it is given.
    verbs: Selectors | None = None
    names: Selectors | None = None
    runs: Selectors | None = None
    script: Selectors | None = None
    sql: Selectors | None = None
    code: Selectors | None = None
    # Files.
    reads: Selectors | None = None
    writes: Selectors | None = None
    removes: Selectors | None = None
    removes_trees: Selectors | None = None
    # The folder that it changes to, and what it passes down a pipe.
    directory: Selectors | None = None
    prints: Selectors | None = None
    # What it is pointed at.
    host: Selectors | None = None
    database: Selectors | None = None
    environment: Selectors | None = None
    # The same, but only when the command is known to write.
    environment_if_writing: Selectors | None = None
    # Any write by it asks as `publishes`, with these words.
    shared: Name | None = None
    # What it runs is on another machine, or its paths may be `host:path`.
    remote: bool = False
    # Running its output asks.
    downloads: bool = False

    @cached_property
    def roles(self) -> dict[str, list[str]]:
        stated = {name: getattr(self, name) for name in self.model_fields_set - {"match", "options"}}
        return {name: selectors for name, selectors in stated.items() if isinstance(selectors, list)}

    @cached_property
    def decides(self) -> bool:
        sources = {"does", "destructive", "publishes", "verbs", "names", "runs", "script", "sql", "code"}
        return not sources.isdisjoint(self.model_fields_set)


class WordRule(Verdict):
    match: Words
    # For a name: one of these words must be in it too.
    beside: Words = Field(default_factory=list)


class StatementRule(Verdict):
    match: Annotated[list[Annotated[str, AfterValidator(_regex)]], OneOrMany]

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        return [re.compile(text, re.IGNORECASE | re.DOTALL) for text in self.match]


class PathRule(Verdict):
    match: Words


class Rules(Input):
    """A comment above each of these in the files of `table/` says how it is used."""

    commands: list[CommandRule] = Field(default_factory=list)
    verbs: list[WordRule] = Field(default_factory=list)
    names: list[WordRule] = Field(default_factory=list)
    sql: list[StatementRule] = Field(default_factory=list)
    code: list[StatementRule] = Field(default_factory=list)
    paths: list[PathRule] = Field(default_factory=list)
    temporary: Words = Field(default_factory=list)
    rebuilt: Words = Field(default_factory=list)
    single_files: Words = Field(default_factory=list)
    data_files: Words = Field(default_factory=list)
    local_hosts: Words = Field(default_factory=list)
    local_environments: Words = Field(default_factory=list)
    throwaway: Words = Field(default_factory=list)
