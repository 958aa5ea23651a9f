"""Learns what is normal on a network, and finds attacks that no signature knows yet.

The names below are imported when first used, so that `firstsight --help` starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firstsight.defence.network import Network as Network
    from firstsight.defence.plan import plan as plan
    from firstsight.errors import FirstsightError as FirstsightError
    from firstsight.incidents.incident import Findings as Findings
    from firstsight.incidents.incident import Incident as Incident
    from firstsight.lab.evaluation import Protocol as Protocol
    from firstsight.lab.evaluation import evaluate as evaluate
    from firstsight.lab.reproduction import reproduce as reproduce
    from firstsight.lab.synthesis import synthesize as synthesize
    from firstsight.lab.tuning import tune as tune
    from firstsight.model import Model as Model
    from firstsight.pipeline.advising import advise as advise
    from firstsight.pipeline.advising import export_rules as export_rules
    from firstsight.pipeline.demonstration import demo as demo
    from firstsight.pipeline.detecting import detect as detect
    from firstsight.pipeline.drafting import draft_network as draft_network
    from firstsight.pipeline.estimator import TableDetector as TableDetector
    from firstsight.pipeline.learning import learn as learn
    from firstsight.pipeline.options import LearnOptions as LearnOptions
    from firstsight.pipeline.reading import flows as flows
    from firstsight.pipeline.scoring import score as score
    from firstsight.read import ReadOptions as ReadOptions

_HOMES = {
    "Findings": "incidents.incident",
    "FirstsightError": "errors",
    "Incident": "incidents.incident",
    "LearnOptions": "pipeline.options",
    "Model": "model",
    "Protocol": "lab.evaluation",
    "ReadOptions": "read",
    "TableDetector": "pipeline.estimator",
    "Network": "defence.network",
    "plan": "defence.plan",
    "advise": "pipeline.advising",
    "export_rules": "pipeline.advising",
    "draft_network": "pipeline.drafting",
    "demo": "pipeline.demonstration",
    "detect": "pipeline.detecting",
    "evaluate": "lab.evaluation",
    "flows": "pipeline.reading",
    "learn": "pipeline.learning",
    "reproduce": "lab.reproduction",
    "score": "pipeline.scoring",
    "synthesize": "lab.synthesis",
    "tune": "lab.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
