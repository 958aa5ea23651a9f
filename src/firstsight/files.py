"""Writing that either finishes or leaves what was there before."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firstsight.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file at, which takes `target`'s place if the block succeeds.

    A device or pipe, such as /dev/stdout, cannot be replaced and is yielded as it is.
    """
    if target.is_dir():
        raise InputError(target, "is a folder; name a file to write")
    if target.exists() and not target.is_file():
        yield target
        return
    real = target.resolve()
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=real.parent, prefix=".firstsight-")
    except OSError as error:
        raise InputError(target, f"cannot be written: {error.strerror}") from error
    with scratch as folder:
        draft = Path(folder) / real.name
        yield draft
        if real.exists():
            draft.chmod(real.stat().st_mode)
        draft.replace(real)
