"""Which secrets one call's job was given, and the masking of its output that follows from that."""

import functools
from collections.abc import Iterable, Mapping

from byleave_broker.calls import revealing
from byleave_broker.secrets.known import NOTE, Secrets
from byleave_broker.secrets.masking import MaskedStream, Masker
from byleave_executor.protocol import FileJob
from byleave_policies.policy import Policy

_MAX_FILE = 1 << 23


class Exposure:
    def __init__(self, secrets: Secrets, notes: list[str]) -> None:
        """`notes` are those of the call's result."""
        self._secrets, self._notes = secrets, notes
        self._sources: set[str] = set()
        self._files: set[str] = set()

    def give(self, source: str) -> None:
        self._sources.add(source)
        self._secrets.given.add(source)

    def give_variables(self, source: str, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._secrets.learn(name, value, source)
        self.give(source)

    def give_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._files.add(path)
            self.give(path)
        self._refresh()

    def give_command(self, policy: Policy, reveal: Iterable[str], env: Mapping[str, str], epoch: int) -> None:
        """`reveal` is what its templates add to the policy's, and `env` is what every command starts with."""
        self.give_files(revealed_files(policy, reveal, epoch))
        if policy.environment.passed:
            for name, value in revealing.passed(policy.environment.passed):
                if env.get(name) == value:
                    self.give_variables(f"${name}", {name: value})

    def for_result(self, *, quiet: bool = False) -> MaskedStream:
        """For output that is kept. `quiet` is for a copy that only the ledger gets."""
        return MaskedStream(self._masker) if quiet else MaskedStream(self._masker, self._say)

    def for_relay(self) -> MaskedStream:
        """For output that goes straight to the caller. Only what the job was given is masked in it."""
        return MaskedStream(functools.partial(self._masker, certain=False), self._say)

    def mask(self, text: str) -> str:
        return self._masker().mask(text)

    def mask_diff(self, diff: str) -> str:
        """A diff is mostly the project's own text, so a password that is an ordinary word stays in it."""
        return self._masker(words=False).mask(diff)

    def mask_file_diff(self, job: FileJob, diff: str) -> str:
        """The diff of a file that holds secrets has all of its own values masked."""
        return self._secrets.masker([job.args.get("path") or ""]).mask(diff)

    def mask_file_output(self, tool: str, output: str, paths: list[str], workspace: str) -> str:
        """Mask what a file tool shows of the files that it was given. Its call names `paths`."""
        if not self._files:
            return output
        if tool == "grep":
            masked = revealing.masked_matches(output, self._files, self._secrets, workspace)
        elif tool not in revealing.LISTINGS and self._files.intersection(paths):
            masked = self.mask(output)
        else:
            return output
        if masked != output:
            self._say()
        return masked

    def _masker(self, *, certain: bool = True, words: bool = True) -> Masker:
        self._refresh()
        return self._secrets.masker(self._sources, certain=certain, words=words)

    def _refresh(self) -> None:
        """A file may be rotated at any time, even while a job that reads it runs."""
        for path in self._files:
            self._secrets.learn_file(path, _MAX_FILE)

    def _say(self) -> None:
        if NOTE not in self._notes:
            self._notes.append(NOTE)


def revealed_files(policy: Policy, more: Iterable[str], epoch: int) -> list[str]:
    """The secret files that the policy's `reveal` and `more` name. `epoch` changes when one comes or goes."""
    return revealing.files(policy, patterns, epoch) if (patterns := (*policy.reveal, *more)) else []
