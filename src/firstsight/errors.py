"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class FirstsightError(Exception):
    """Something that the user can mend. The message is one line that names the cause."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Come back from a cluster's worker as the same line, whatever `__init__` takes."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


class InputError(FirstsightError):
    """A file cannot be used. The message names the file, the place in it, and the cause."""

    def __init__(self, file: object, cause: str, place: str | None = None) -> None:
        super().__init__(f"{file}, {place}: {cause}" if place else f"{file}: {cause}")


@contextmanager
def needing(what: str, extra: str = "lab") -> Iterator[None]:
    """Wrap imports from an extra, so that their absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("firstsight"):
            raise
        raise FirstsightError(
            f"{what} needs {error.name}; install firstsight with its {extra} extra: "
            f'`pip install ".[{extra}]"` in its clone, or "WHEEL[{extra}]"'
        ) from error


def root_cause(error: BaseException) -> BaseException:
    """What the system said, under the exceptions that a library wrapped it in."""
    while error.__cause__:
        error = error.__cause__
    return error
