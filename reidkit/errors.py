"""The error that users can act on, and the wording shared by all checks of names."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class ReidkitError(ValueError):
    """Something that the user can fix. The message says what was expected, what was found and what to do."""

    def _render_traceback_(self) -> list[str]:
        """Returns what Jupyter shows in place of a traceback."""
        return [f"ReidkitError: {self}"]


def reason(error: BaseException) -> str:
    """Says in one line why something failed."""
    return str(error) if isinstance(error, ReidkitError) else f"{type(error).__name__}: {error}"


def unknown(kind: str, name: object, known: Iterable[str]) -> ReidkitError:
    """Makes the error for a mistyped name, which suggests the nearest known one."""
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return ReidkitError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices) or 'nothing here'}.")


def check_known(kind: str, *names: object, among: Collection) -> None:
    """Raises the error of `unknown` for the first of `names` that is not among the known ones."""
    for name in names:
        if name not in among:
            raise unknown(kind, name, map(str, among))
