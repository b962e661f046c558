"""One coarse step of an analysis: a typed function, its arguments, and where its results go."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from bids_app.workflows.cache import Stored, fingerprint, store


def staged(result: Stored[Any]) -> Path:
    """The folder of the derivatives that were written along with a result."""
    return result.path.with_name("staged")


@dataclass(frozen=True)
class Step:
    """`function` is `module.name` under `steps`, so that planning imports no numerical code.

    It is called with a folder for the derivatives that it writes, then `arguments`, and `context`,
    on which its results do not depend. It waits for the steps that make its `Stored` arguments.
    """

    folder: Path
    title: str
    function: str
    arguments: dict[str, Any]
    mem_gb: float
    context: dict[str, Any]

    @cached_property
    def key(self) -> str:
        return fingerprint(self.function, self.arguments)

    @property
    def result(self) -> Stored[Any]:
        return Stored(self.folder / f"{self.key}.pkl")

    @property
    def needs(self) -> list[Stored[Any]]:
        return _stored_in(self.arguments)

    @property
    def is_done(self) -> bool:
        """Scratch disks lose old files one by one, so each is looked for."""
        if not (self.result.path.is_file() and self._listing.path.is_file()):
            return False
        return all(path.is_file() for path in self._listing.load())

    @property
    def _listing(self) -> Stored[list[Path]]:
        return Stored(self.folder / "staged.pkl")

    def run(self) -> None:
        module, _, name = self.function.rpartition(".")
        function: Callable = getattr(import_module(f"bids_app.workflows.steps.{module}"), name)
        value = function(staged(self.result), **self.arguments, **self.context)
        store(self._listing.path, [p for p in staged(self.result).rglob("*") if p.is_file()])
        store(self.result.path, value)


def _stored_in(value: Any) -> list[Stored[Any]]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [stored for item in value for stored in _stored_in(item)]
    return [value] if isinstance(value, Stored) else []
