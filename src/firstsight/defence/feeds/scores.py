"""From a CVSS vector to the impact and probability of an attack edge."""

from functools import lru_cache
from typing import NamedTuple

from cvss import CVSS2, CVSS3, CVSS4, CVSSError

STAND_IN = (10.0, 0.75)
"""Impact and probability where nothing gives a score: the worst harm, likelier than not."""
KEV_EVIDENCE = 0.9
"""Known exploitation counts as this EPSS score."""

_V2_MOST, _V3_MOST = (10.0, 10.0), (6.048, 3.887)


class Subscores(NamedTuple):
    """Unrounded, on the scale of the vector's own version."""

    impact: float
    exploitability: float
    most: tuple[float, float]

    def scaled(self) -> tuple[float, float]:
        """Impact from 0 to 10 and probability from 0 to 1, so that versions can be mixed."""
        impact, probability = 10 * self.impact / self.most[0], self.exploitability / self.most[1]
        return round(min(impact, 10), 2), round(min(probability, 1), 3)


@lru_cache(maxsize=4096)
def subscores(vector: str) -> Subscores:
    """The base subscores of a v2, v3 or v4 vector. Raises ValueError for anything else."""
    text = vector.strip().strip("()")
    try:
        if text.startswith("CVSS:4"):
            text = _as_v3(CVSS4(text).metrics)
        if text.startswith("CVSS:3"):
            three = CVSS3(text)
            return Subscores(max(float(three.isc), 0), float(three.esc), _V3_MOST)
        two = CVSS2(text.removeprefix("CVSS:2.0/"))
    except CVSSError as error:
        raise ValueError(f"{vector!r} is not a CVSS vector: {error}") from error
    ease = 20 * two.get_value("AV") * two.get_value("AC") * two.get_value("Au")
    return Subscores(float(two.impact_equation()), float(ease), _V2_MOST)


def _as_v3(v4: dict[str, str]) -> str:
    """Version 4 has no subscores, so take those of the nearest version 3.1 vector."""
    harm = {kind: max(v4[f"V{kind}"], v4[f"S{kind}"], key="NLH".index) for kind in "CIA"}
    metrics = {
        "AV": v4["AV"],
        "AC": "H" if v4["AC"] == "H" or v4["AT"] == "P" else "L",
        "PR": v4["PR"],
        "UI": "N" if v4["UI"] == "N" else "R",
        "S": "U" if all(v4[f"S{kind}"] == "N" for kind in "CIA") else "C",
        **harm,
    }
    return "/".join(["CVSS:3.1", *(f"{name}:{value}" for name, value in metrics.items())])


def raised(probability: float, exploited: bool, epss: float) -> float:
    """Evidence of real attacks closes that share of the gap to certainty."""
    evidence = max(KEV_EVIDENCE * exploited, epss)
    return round(probability + (1 - probability) * evidence, 3)
