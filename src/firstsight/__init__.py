"""Learns what is normal on a network, and finds attacks that no signature knows yet.

The names below are imported when first used, so that `firstsight --help` starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firstsight.console import serve as serve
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
    from firstsight.pipeline.live import WatchOptions as WatchOptions
    from firstsight.pipeline.live import watch as watch
    from firstsight.pipeline.options import LearnOptions as LearnOptions
    from firstsight.pipeline.reading import flows as flows
    from firstsight.pipeline.refreshing import refresh as refresh
    from firstsight.pipeline.scoring import score as score
    from firstsight.pipeline.verdicts import judge as judge
    from firstsight.read import ReadOptions as ReadOptions
    from firstsight.store import Store as Store

_HOMES = {
    "Findings": "incidents.incident",
    "FirstsightError": "errors",
    "Incident": "incidents.incident",
    "LearnOptions": "pipeline.options",
    "Model": "model",
    "Network": "defence.network",
    "Protocol": "lab.evaluation",
    "ReadOptions": "read",
    "Store": "store",
    "TableDetector": "pipeline.estimator",
    "WatchOptions": "pipeline.live",
    "advise": "pipeline.advising",
    "demo": "pipeline.demonstration",
    "detect": "pipeline.detecting",
    "draft_network": "pipeline.drafting",
    "evaluate": "lab.evaluation",
    "export_rules": "pipeline.advising",
    "flows": "pipeline.reading",
    "judge": "pipeline.verdicts",
    "learn": "pipeline.learning",
    "plan": "defence.plan",
    "refresh": "pipeline.refreshing",
    "reproduce": "lab.reproduction",
    "score": "pipeline.scoring",
    "serve": "console",
    "synthesize": "lab.synthesis",
    "tune": "lab.tuning",
    "watch": "pipeline.live",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
