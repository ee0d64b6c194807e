"""Follows a command line from start to end, as the shell would, and notes what each part does."""

import re
import shlex
from collections.abc import Sequence

from approvals.enforcer.shell.call import Call, program_name
from approvals.enforcer.shell.files import is_stream
from approvals.enforcer.shell.find import fill_in, read_find
from approvals.enforcer.shell.hosts import is_address, is_remote_path
from approvals.enforcer.shell.lookup import Table
from approvals.enforcer.shell.notes import Notes
from approvals.enforcer.shell.reading import Finding, Reading
from approvals.enforcer.shell.rules import Level, Verdict
from approvals.enforcer.shell.state import DOWNLOADED, UNKNOWN_DIRECTORY, UNKNOWN_HOME, Allowance, Shell
from approvals.enforcer.shell.statements import read_code, read_sql
from approvals.enforcer.shell.syntax import SimpleCommand, Text, UnreadableError, Variable, Word, parse

MAX_DEPTH = 24
# In characters of the allowance, so that `eval` cannot turn a short line into a great many tiny commands.
_COST_OF_A_COMMAND = 16
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")
_DECLARATIONS = {"export", "local", "declare", "readonly", "typeset"}
_KEEP_ALL_VALUES = {"for", "select", *_DECLARATIONS}
_SHORT_LOOP = 12
_RUNS_DOWNLOAD = Finding("destructive", "Runs code that was just downloaded or decoded")
_WRITE = Verdict(does="write")

# What a command prints: its text, or one of several, as when `find` prints what it finds.
Output = list[str]


def read_command(
    table: Table,
    command: str | Sequence[str],
    directory: str | None = None,
    home: str | None = None,
    *,
    remote: bool = False,
) -> Reading:
    """A command given as a list of words is run by no shell, so nothing in it is expanded."""
    text = command if isinstance(command, str) else shlex.join(command)
    shell = Shell(UNKNOWN_DIRECTORY, UNKNOWN_HOME, Allowance(12 * len(text) + 30_000), remote=remote)
    shell.home = shell.resolve(home or UNKNOWN_HOME)
    shell.directory = shell.resolve(directory or ".")
    notes = Notes(table, shell.directory, text)
    reader = _Reader(table, notes)
    try:
        if isinstance(command, str):
            reader.script(shell, command)
        else:
            reader.run(shell, command, None)
    except UnreadableError as fault:
        notes.reading.findings[Finding("destructive", f"Cannot be checked, because {fault}")] = ""
    notes.reading.only_reads = notes.level == Level.READ
    return notes.reading


class _Reader:
    def __init__(self, table: Table, notes: Notes) -> None:
        self._table, self._notes = table, notes
        self._depth = 0

    # The shell's part.

    def script(self, shell: Shell, text: str, stdin: Output | None = None) -> Output:
        self._descend(shell, len(text))
        shells, output = [shell], [""]
        for step in parse(text):
            if step == "(":
                shells.append(shells[-1].child())
            elif step == ")":
                shells = shells[:-1] or shells
            elif isinstance(step, SimpleCommand):
                self._notes.open_commands.append(step)
                output = self._each_turn(shells[-1], step, output if step.piped else stdin)
                self._notes.open_commands.pop()
            if len(shells) > MAX_DEPTH:
                raise UnreadableError(f"it is nested more than {MAX_DEPTH} deep")
        self._depth -= 1
        return output

    def _descend(self, shell: Shell, size: int) -> None:
        shell.allowance.spend(size + _COST_OF_A_COMMAND)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise UnreadableError(f"it is nested more than {MAX_DEPTH} deep")

    def _each_turn(self, shell: Shell, command: SimpleCommand, stdin: Output | None) -> Output:
        """A command in a short loop is read once for each value. A long loop's values are taken as one list."""
        used = (part.name for word in command.words for part in word if isinstance(part, Variable))
        name = next((name for name in used if 1 < len(shell.variables.get(name, ())) <= _SHORT_LOOP), None)
        if name is None or _sets_variables(command):
            return self._simple(shell, command, stdin)
        values, output = shell.variables[name], []
        for value in values:
            shell.variables[name] = [value]
            output += self._each_turn(shell, command, stdin)
        shell.variables[name] = values
        return output

    def _simple(self, shell: Shell, command: SimpleCommand, stdin: Output | None) -> Output:
        def expand(word: Word, *, split: bool = True) -> list[str]:
            return shell.expand(word, lambda script: self.script(shell.child(), script), split=split)

        assigned: dict[str, list[str]] = {}
        words: list[str] = []
        for word in command.words:
            name = _assigned_name(word) if not words or words[0] in _DECLARATIONS else None
            if name:
                assigned[name] = [text.partition("=")[2] for text in expand(word, split=False)]
            else:
                words += expand(word)
        written = []
        for redirect in command.redirects:
            targets = expand(redirect.target, split=False)
            if redirect.operator == "<<<":
                stdin = targets
            elif redirect.operator == "<":
                self._notes.touch(shell, targets, "read")
                stdin = [shell.files.get(shell.resolve(target), _unknown(target)) for target in targets]
            elif not (redirect.operator.endswith("&") and "".join(targets).strip("-").isdigit()):
                written += targets
                if redirect.operator == ">" and words in ([], [":"], ["true"], ["cat", "/dev/null"]):
                    self._notes.remove(shell, targets, tree=False)
        self._notes.touch(shell, written, "write")
        if not words or words[0] in _DECLARATIONS:
            shell.variables.update(assigned)
            return stdin or [""]
        if assigned:
            shell = shell.child()
            shell.variables.update(assigned)
        output = self.run(shell, words, stdin)
        for path in map(shell.resolve, written):
            if not is_stream(path):
                shell.allowance.spend(sum(map(len, output)))
                shell.files[path] = "\n".join(output)
        return output

    def run(self, shell: Shell, words: Sequence[str], stdin: Output | None) -> Output:
        if not words:
            return [""]
        self._descend(shell, sum(map(len, words)) + len(shell.variables) + sum(map(len, stdin or ())))
        output = self._built_in(shell, words, stdin)
        if output is None:
            output = self._program(shell, words, stdin)
        self._depth -= 1
        return output

    def _built_in(self, shell: Shell, words: Sequence[str], stdin: Output | None) -> Output | None:
        """What changes the shell itself, or makes other commands. None for any other program."""
        program = program_name(words[0])
        written = shell.files.get(shell.resolve(words[0]), "") if shell.files else ""
        if words[0].startswith(DOWNLOADED) or written.startswith(DOWNLOADED):
            self._notes.find(_RUNS_DOWNLOAD, with_pipeline=True)
        elif written and not written.startswith("$") and (program.endswith(".sh") or "sh\n" in written[:32]):
            self.script(shell.child(), written)
        elif _ASSIGNMENT.match(words[0]):
            # As `env` and `sudo` take them.
            count = next((index for index, word in enumerate(words) if not _ASSIGNMENT.match(word)), len(words))
            shell = shell.child()
            shell.variables.update({name: [value] for name, _, value in (w.partition("=") for w in words[:count])})
            return self.run(shell, words[count:], stdin)
        elif program in ("cd", "pushd"):
            target = next((word for word in words[1:] if word == "-" or not word.startswith("-")), "~")
            previous = shell.variables.get("OLDPWD", [shell.directory])[0]
            shell.variables["OLDPWD"] = [shell.directory]
            shell.directory = previous if target == "-" else shell.resolve(target)
        elif program == "popd":
            shell.directory = shell.variables.get("OLDPWD", [shell.directory])[0]
        elif program in ("for", "select") and len(words) > 1:
            shell.variables[words[1]] = list(words[3:])
        elif program == "read":
            shell.variables[words[-1]] = stdin or []
        elif program == "pwd":
            return [shell.directory]
        elif program == "mktemp":
            return ["/tmp/tmp.XXXXXX"]
        elif program == "find":
            found, commands = read_find(words)
            for command in commands:
                self._run_on(shell, command, "{}", found)
            return found
        else:
            return None
        return [""]

    def _run_on(self, shell: Shell, command: Sequence[str], placeholder: str | None, items: Output) -> Output:
        uses = sum(word.count(placeholder) for word in command) if placeholder else 0
        shell.allowance.spend(uses * sum(map(len, items)) + len(items) * sum(map(len, command)) * bool(uses))
        return self.run(shell.child(), fill_in(command, placeholder, items), None)

    # A program's part.

    def _program(self, shell: Shell, words: Sequence[str], stdin: Output | None) -> Output:
        call = Call(self._table, shell, words, None if stdin is None else "\n".join(stdin))
        for directory in call.get("directory"):
            shell = shell.child()
            shell.directory = shell.resolve(directory)
        outer, self._notes.level = self._notes.level, Level.READ
        hosts = call.get("host") + [name for name in call.get("database") if is_address(name)]
        hosts += self._files(shell, call)
        verdicts = call.verdicts()
        output = None
        if not call.is_preview:
            output = self._inner(shell, call, stdin)
            verdicts += self._statements(shell, call)
        self._notes.judge(call, verdicts, hosts)
        self._notes.level = max(outer, self._notes.level)
        if call.first("downloads") and not all(self._notes.is_local(host) for host in hosts or ["."]):
            names = call.get("writes") + [host.partition("?")[0].rpartition("/")[2] for host in hosts]
            shell.files.update(dict.fromkeys(map(shell.resolve, filter(None, names)), DOWNLOADED))
            return [DOWNLOADED]
        return output or self._printed(shell, call, stdin) or [_unknown(" ".join(words[:8]))]

    def _printed(self, shell: Shell, call: Call, stdin: Output | None) -> Output | None:
        if call.takes_stdin("prints"):
            known = [shell.files[path] for path in map(shell.resolve, call.get("reads")) if path in shell.files]
            return known or stdin
        printed = call.get("prints")
        return [" ".join(printed).replace("\\n", "\n")] if printed else None

    def _files(self, shell: Shell, call: Call) -> list[str]:
        """Notes the local files, and returns the paths that are on other hosts."""
        copies = call.first("remote") is not None
        remote = []
        for role in ("reads",) if call.is_preview else ("reads", "writes", "removes", "removes_trees"):
            paths = call.get(role)
            elsewhere = {path for path in paths if copies and is_remote_path(path)}
            remote += [path.partition(":")[0] if "://" not in path else path for path in sorted(elsewhere)]
            if elsewhere and role != "reads":
                self._notes.level = Level.WRITE
            self._notes.touch(
                shell, [path for path in paths if path not in elsewhere], "read" if role == "reads" else "write"
            )
            if role.startswith("removes"):
                self._notes.remove(shell, paths, tree=role == "removes_trees")
        return remote

    def _inner(self, shell: Shell, call: Call, stdin: Output | None) -> Output | None:
        """Reads the commands that this one runs."""
        wrapped, scripts = call.wrapped, call.get("script")
        if call.takes_stdin("script") and call.stdin and not scripts and (not wrapped or DOWNLOADED in call.stdin):
            scripts, stdin = [call.stdin], None
        if not wrapped and not scripts:
            return None
        remote = call.first("remote") is not None
        inner = Shell(UNKNOWN_DIRECTORY, UNKNOWN_HOME, shell.allowance, remote=True) if remote else shell.child()
        for name in call.get("environment") + call.get("environment_if_writing"):
            inner.variables[f"WRAPPER_{len(inner.variables)}_ENV"] = [name]
        output = None
        for script in scripts:
            output = self.script(inner, script, stdin)
        if call.program == "xargs":
            marks = call.arguments.flags.get("-I") or ["{}" if "{}" in wrapped else ""]
            output = self._run_on(
                inner, wrapped, marks[0], [item for text in stdin or ["$input*"] for item in text.split()]
            )
        elif wrapped and (call.program in ("ssh", "eval") or len(wrapped[0].split()) > 1):
            # These join their arguments and hand them to a shell.
            output = self.script(inner, " ".join(wrapped) if call.program in ("ssh", "eval") else wrapped[0], stdin)
        elif wrapped and wrapped[0] != "-":
            output = self.run(inner, wrapped, stdin)
        if remote and self._notes.level > Level.READ:
            self._notes.level = Level.WRITE
        return output

    def _statements(self, shell: Shell, call: Call) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for language, read, rules in (("sql", read_sql, self._table.sql), ("code", read_code, self._table.code)):
            texts = call.get(language)
            if language == "sql" and any(selector.endswith("..") for selector in call.rule.sql or ()):
                texts = [" ".join(texts)] if texts else []
            if not texts and call.takes_stdin(language) and list(call.wrapped[:1]) in ([], ["-"]):
                texts = [call.stdin or "$input"]
            for text in texts:
                if language == "code":
                    verdicts.append(Verdict(does="unknown"))
                if text.startswith(DOWNLOADED):
                    self._notes.find(_RUNS_DOWNLOAD, with_pipeline=True)
                for rule, groups in read(rules, text):
                    verdicts += self._statement(shell, rule, groups)
        return verdicts

    def _statement(self, shell: Shell, rule: Verdict, groups: dict[str, str]) -> list[Verdict]:
        """A pattern's named groups say what the statement acts on."""
        if "tree" in groups:
            self._notes.touch(shell, [groups["tree"]], "write")
            self._notes.remove(shell, [groups["tree"]], tree=True)
        if "reads" in groups:
            self._notes.touch(shell, [groups["reads"]], "read")
        if "script" in groups:
            self.script(shell.child(), groups["script"])
        if "words" in groups:
            self.run(shell.child(), re.findall(r"[^\s'\",]+", groups["words"]), None)
        if "url" in groups:
            self.run(shell.child(), ["curl", "-X", groups.get("method", "POST").upper(), groups["url"]], None)
        if "sql" in groups:
            return [inner for inner, _ in read_sql(self._table.sql, groups["sql"].strip("'\"")) if inner.asks]
        if "file" in groups:
            return [_WRITE, *(said for said in self._table.name(groups["file"]) if said.destructive)]
        return [_WRITE if self._table.is_throwaway(groups.get("name", "")) else rule]


def _assigned_name(word: Word) -> str | None:
    start = "".join(part.value if isinstance(part, Text) and not part.quoted else " " for part in word[:2])
    assignment = _ASSIGNMENT.match(start)
    return assignment[1] if assignment else None


def _sets_variables(command: SimpleCommand) -> bool:
    is_keyword = any(isinstance(part, Text) and part.value in _KEEP_ALL_VALUES for part in command.words[0])
    return is_keyword or all(map(_assigned_name, command.words))


def _unknown(source: str) -> str:
    """Stands for output that cannot be known: any number of things, named after where they come from."""
    return "$" + re.sub(r"\W+", "_", source[:120]) + "*"
