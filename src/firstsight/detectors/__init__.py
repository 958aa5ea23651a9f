"""The detectors, by name. Each is imported only when it is asked for."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from firstsight import words
from firstsight.detectors.base import Detector
from firstsight.errors import FirstsightError

REGISTRY = {
    "autoencoder": "autoencoder:Autoencoder",
    "rarity": "rarity:Rarity",
    "trees": "trees:Trees",
}


def create(name: str, settings: Mapping[str, Any] | None = None) -> Detector[Any]:
    """An unfitted detector. A setting that it does not have is an error."""
    if name not in REGISTRY:
        choices = words.listing(REGISTRY, most=len(REGISTRY))
        raise FirstsightError(f"there is no detector called {name!r}; there are {choices}")
    module, _, title = REGISTRY[name].partition(":")
    kind: type[Detector[Any]] = getattr(import_module(f"{__name__}.{module}"), title)
    try:
        return kind(kind.settings_type.model_validate(settings or {}))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (name, *first["loc"])))
        raise FirstsightError(f"setting {place}: {first['msg']}") from error
