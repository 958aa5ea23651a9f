"""What `learn` can be told."""

import logging
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from firstsight import words
from firstsight.errors import FirstsightError

log = logging.getLogger(__name__)


class LearnOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    label: str | None = None
    """The column that marks known attacks."""
    benign: tuple[str, ...] = ()
    """The values of that column that are not attacks."""
    false_alarm_rate: float = Field(0.001, gt=0, lt=1)
    incidents_per_day: float = Field(2, gt=0)
    home: tuple[str, ...] = ()
    names: bool = True
    """Know outside servers by their domains, where the input names them."""
    seed: int = Field(0, ge=0, lt=2**31)
    members: dict[str, float] = {}
    """Detectors and their weights in the fusion. None: the default for the kind of input."""
    settings: dict[str, dict[str, Any]] = {}
    """Hyperparameters, by detector."""

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            first = error.errors()[0]
            raise FirstsightError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error

    def warn_if_few(self, held_back: int, noun: str) -> None:
        """Say so if the held-back rows cannot show a rate as low as the one asked for."""
        if (held_back + 1) * self.false_alarm_rate < 1:
            log.warning(
                "The baseline is too short for a false-alarm rate of %g: %s held back can vouch "
                "for about %.2g. Learn from more, or expect more alerts.",
                self.false_alarm_rate,
                words.count(held_back, noun),
                1 / (held_back + 1),
            )
