"""Define a language model's decision once; measure it, improve it and run it in production."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faircall.backends.backend import Backend as Backend
    from faircall.core.case import Case as Case
    from faircall.core.errors import DecisionError as DecisionError
    from faircall.core.errors import FaircallError as FaircallError
    from faircall.core.errors import InputError as InputError
    from faircall.core.verdict import Trial as Trial
    from faircall.core.verdict import Verdict as Verdict
    from faircall.evaluation.comparison import Comparison as Comparison
    from faircall.evaluation.comparison import compare as compare
    from faircall.evaluation.evaluate import aevaluate as aevaluate
    from faircall.evaluation.evaluate import evaluate as evaluate
    from faircall.evaluation.evaluate import load_run as load_run
    from faircall.evaluation.results import rescore as rescore
    from faircall.evaluation.run import Run as Run
    from faircall.guard import Blocked as Blocked
    from faircall.guard import Check as Check
    from faircall.guard import Guard as Guard
    from faircall.optimize.improvement import aimprove as aimprove
    from faircall.optimize.improvement import improve as improve
    from faircall.pipeline.decision import Decision as Decision
    from faircall.pipeline.decision import load as load
    from faircall.providers.model import Model as Model
    from faircall.store.store import Store as Store

# Each name is imported when first used, which keeps the command line quick to start.
_HOMES = {
    "backends.backend": ["Backend"],
    "core.case": ["Case"],
    "core.errors": ["DecisionError", "FaircallError", "InputError"],
    "core.verdict": ["Trial", "Verdict"],
    "guard": ["Blocked", "Check", "Guard"],
    "optimize.improvement": ["aimprove", "improve"],
    "providers.model": ["Model"],
    "evaluation.comparison": ["Comparison", "compare"],
    "evaluation.results": ["rescore"],
    "pipeline.decision": ["Decision", "load"],
    "evaluation.evaluate": ["aevaluate", "evaluate", "load_run"],
    "evaluation.run": ["Run"],
    "store.store": ["Store"],
}
if not TYPE_CHECKING:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"faircall.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'faircall' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
