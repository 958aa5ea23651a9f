"""The one exception that users are meant to see."""


class FirstsightError(Exception):
    """Something that the user can mend. The message is one line that names the cause."""


class InputError(FirstsightError):
    """A file cannot be used. The message names the file, the place in it, and the cause."""

    def __init__(self, file: object, cause: str, place: str | None = None) -> None:
        super().__init__(f"{file}, {place}: {cause}" if place else f"{file}: {cause}")
