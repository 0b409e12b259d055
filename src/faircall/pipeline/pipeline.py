"""Put together the one Decider that `decide`, `eval`, guards and the server all use."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from faircall.backends.backend import Cache, Decider
from faircall.backends.chat import ChatDecider
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.core.messages import Need
from faircall.datasets.cases import load_cases
from faircall.definitions.loading import default_follow_up
from faircall.pipeline.stages import FollowUps, GradedArguments, Patterned, Thresholded
from faircall.providers.budget import Budget, Metered, Spend
from faircall.providers.model import Model
from faircall.providers.registry import CHAT_PROVIDERS, open_model
from faircall.providers.remote import RemoteModel

if TYPE_CHECKING:
    from faircall.backends.classifier.fits import Source

MOST_TRAINING_CASES = 20_000


@dataclass
class Services:
    """What a decider is given to work with, and what it reports back."""

    cache: Cache | None = None
    budget: Budget | None = None
    concurrency: int | None = None
    need: Need = "all"
    follow_ups: bool = False
    """Whether the cases need questions told from answers."""
    training_cases: Callable[[], Sequence[Case]] | None = None
    """What the learned model is fitted on. Default: the definition's own cases."""
    route: Callable[[RemoteModel], Model] | None = None
    """Another way to reach each model, such as a batch API."""
    spend: Spend = field(default_factory=Spend)
    models: list[Model] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def model_for(self, definition: Definition) -> Model:
        found = open_model(definition.model, self.concurrency)
        self.models.append(self.route(found) if self.route else found)
        return Metered(self.models[-1], self.spend, self.budget)

    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self.notes, *(n for m in self.models for n in m.notes)]))


def is_chat(definition: Definition) -> bool:
    """Whether deciding calls a chat model."""
    only_patterns = definition.patterns and len(definition.patterns) == len(definition.labels)
    return definition.model.provider in CHAT_PROVIDERS and not only_patterns


def open_decider(definition: Definition, services: Services | None = None) -> Decider:
    """May block for a while, to download or fit a model. Raises InputError for a missing key."""
    services = services or Services()
    if definition.patterns and len(definition.patterns) == len(definition.labels):
        return Patterned(definition, None)
    follow_up = _follow_up(definition, services)
    decider = _model_decider(definition, services, reads_text=follow_up is not None)
    if definition.thresholds:
        decider = Thresholded(definition, decider)
    if follow_up:
        always = definition.follow_up is not None
        decider = FollowUps(decider, _second(follow_up, services), always)
    if definition.argument_judge and is_chat(definition):
        decider = GradedArguments(decider, _second(definition.argument_judge, services))
    if has_cascade(definition):
        from faircall.backends.classifier.cascade import CascadeDecider

        source = _source(definition, services)
        decider = CascadeDecider(definition, source.fit_for, source.max_loss, decider)
    return Patterned(definition, decider) if definition.patterns else decider


def _follow_up(definition: Definition, services: Services) -> Definition | None:
    if not is_chat(definition) or definition.follow_up is False:
        return None
    if isinstance(definition.follow_up, Definition):
        return definition.follow_up
    return default_follow_up(definition) if services.follow_ups else None


def _second(definition: Definition, services: Services) -> Decider:
    training_cases, services.training_cases = services.training_cases, None
    try:
        return open_decider(definition, services)
    finally:
        services.training_cases = training_cases


def _model_decider(definition: Definition, services: Services, *, reads_text: bool) -> Decider:
    if definition.model.provider == "python":
        from faircall.backends.function import FunctionDecider

        return FunctionDecider(definition)
    if definition.model.provider == "learned":
        from faircall.backends.classifier.backend import LearnedDecider

        return LearnedDecider(definition, _source(definition, services).fit_for)
    need = services.need
    if definition.model.provider != "local":
        need = "all"  # Only the embedded model stops early, so others share one cache entry.
    elif reads_text and need != "all":
        need = "gist"
    elif definition.argument_judge and need == "outcome":
        need = "calls"
    return ChatDecider(definition, services.model_for(definition), services.cache, need)


def labelled(cases: Iterable[Case]) -> list[Case]:
    return list(islice((case for case in cases if case.expected is not None), MOST_TRAINING_CASES))


def own_training_cases(definition: Definition) -> list[Case]:
    own = labelled(load_cases(definition)) if definition.cases else []
    return [*definition.examples, *own]


def has_cascade(definition: Definition) -> bool:
    """Whether the classifier stands before the model. On `learned` there is nothing behind it."""
    return definition.cascade is not None and definition.model.provider != "learned"


def classifier_file(definition: Definition) -> Path | None:
    """The saved classifier that deciding uses, if any."""
    if definition.model.provider == "learned":
        file = definition.model.id
    else:
        file = (definition.cascade and definition.cascade.file) or ""
    return definition.folder / file if file else None


def _source(definition: Definition, services: Services) -> "Source":
    from faircall.backends.classifier import fits

    if definition.extras:
        raise InputError(f"{definition.name} has extras, which the learned model cannot give.")
    if file := classifier_file(definition):
        source = fits.from_file(definition, file)
    elif services.training_cases is None:
        source = fits.from_all(definition, own_training_cases(definition))
    else:
        source = fits.from_folds(definition, services.training_cases())
    services.notes.append(" ".join(["The learned model ignores instructions.", *source.notes]))
    return source
