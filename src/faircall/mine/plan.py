"""The options of mining, checked before any log is read."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypedDict

from faircall.core.case import column_key
from faircall.core.errors import InputError, check_options, listing
from faircall.core.messages import Tool
from faircall.datasets.selection import Selection
from faircall.evaluation.engines import choose_engine
from faircall.evaluation.evaluate import as_store
from faircall.evaluation.runner import Engine, Settings, in_process
from faircall.mine.ranking import check_ranker, criterion_columns
from faircall.mine.turns import RANKED, TAKEN
from faircall.pipeline.decision import Decision, load
from faircall.providers.budget import Budget
from faircall.store.store import Store

Progress = Callable[[int, str], AbstractContextManager[Callable[..., None] | None]]
MOST_CONTEXT = 40


class Options(TypedDict, total=False):
    tool: str | Path | None
    """A name, `NAME=what it does`, or a definition file with one tool. Default: web_search."""
    rank: bool
    ranker: Decision | str | Path | None
    criteria: Sequence[Decision | str | Path]
    """Further definitions, each of which adds columns under its own name."""
    model: str | None
    """For the ranker and the criteria, in place of their own."""
    mask: bool
    """Whether to mask email addresses, phone and card numbers in the cases. Default: true."""
    max_context: int
    """The most earlier messages that a case keeps."""
    where: str | Sequence[str]
    since: str | None
    until: str | None
    concurrency: int | None
    max_cost: float | None
    store: Store | str | Path | None
    """Where to cache replies. By default nothing is written but `out`."""
    cache: bool
    batch: bool
    """Use the provider's batch API: half price, within 24 hours. Needs a store."""
    ray: str | None
    """The address of a Ray cluster to spread the work over."""
    announce: Callable[[str], None]
    """Is told how batches are getting on."""
    progress: Progress
    """Given a total and a name, opens a context with a function to call at each step."""


class Plan:
    """The options, resolved. `described` is whether the caller described the tool, which outranks
    what the logs say of it."""

    def __init__(self, options: Options) -> None:
        check_options("mine", options, Options)
        model, ranker, test = options.get("model"), None, _tool_test(options.get("tool"))
        if options.get("rank", True):
            check_ranker(ranker := _decision(options.get("ranker") or "ranker", model, test))
        criteria = [_decision(each, model, test) for each in options.get("criteria", ())]
        names = [column_key(each.name) for each in criteria]
        if clash := [name for name in names if name in TAKEN or names.count(name) > 1]:
            raise InputError(f'Cases already have a column "{clash[0]}". Rename that criterion.')
        if (most_context := options.get("max_context", MOST_CONTEXT)) < 0:
            raise InputError("max_context cannot be negative.")
        given = options.get("where", ())
        where = [given] if isinstance(given, str) else list(given)
        decided = {*RANKED, "expected", *map(str.casefold, ranker.extras if ranker else ())}
        decided.update(name.casefold() for each in criteria for name in criterion_columns(each))
        late = [
            test for test in where if re.split("[<>=!~]", test)[0].strip().casefold() in decided
        ]
        early = tuple(test for test in where if test not in late)
        limit, store = options.get("max_cost"), as_store(options.get("store"))
        engine: Engine = in_process
        if ranker or criteria:
            announce = options.get("announce", lambda _: None)
            engine = choose_engine(options.get("batch", False), options.get("ray"), store, announce)
        self.tool, self.described = (
            (test.shape.tools[0], True) if test else _tool(options.get("tool"))
        )
        self.ranker, self.criteria, self.most_context = ranker, criteria, most_context
        self.mask, self.decided = options.get("mask", True), decided
        self.progress: Progress = options.get("progress", lambda *_: nullcontext())
        # Applied before ranking, so that no call is spent on a turn that is then left out.
        self.before = Selection(None, early, options.get("since"), options.get("until"))
        self.after = Selection(None, tuple(late))
        self.settings = Settings(
            store=store,
            cache=options.get("cache", True),
            concurrency=options.get("concurrency"),
            budget=None if limit is None else Budget(max_cost=limit),
            need="all",
            engine=engine,
        )


def _decision(given: Decision | str | Path, model: str | None, test: Decision | None) -> Decision:
    """Unless it has an address of its own, it takes that of `test` for the same provider."""
    decision = given if isinstance(given, Decision) else load(given)
    own = decision.document.get("model") or decision.model.name
    has_address = isinstance(own, dict) and "base_url" in own
    moved = test.overridden(model or own) if test and not has_address else None
    if chosen := moved if isinstance(moved, dict) and moved.get("base_url") else model:
        decision = decision.replace(model=chosen)
    trained = decision.cases or decision.examples or decision.backend.file
    if decision.backend.trainable and (decision.extras or not trained):
        raise InputError(
            f"{decision.name} cannot run on the learned model, which only repeats what labelled "
            "cases have taught it. Name a chat model, such as `--model local`, or leave the cases "
            "unlabelled with `--no-rank`."
        )
    return decision


def _tool_test(given: str | Path | None) -> Decision | None:
    """The definition that `given` names, if it names one."""
    is_file = "=" not in str(given) and Path(given or "").suffix in (".yaml", ".yml")
    if not given or not (is_file or given == "web-search"):
        return None
    if len(tools := (test := load(given)).shape.tools) != 1:
        has = listing([tool.name for tool in tools], "and") if tools else "no tool"
        raise InputError(f"{given} has {has}. Name one tool, as --tool NAME.")
    return test


def _tool(given: str | Path | None) -> tuple[Tool, bool]:
    if given in (None, "web_search"):
        return Tool("web_search", "Search the web for recent or changing facts."), False
    name, _, description = str(given).partition("=")
    if not name.strip():
        raise InputError('The tool needs a name, as in --tool "get_weather=Gives a forecast".')
    return Tool(name.strip(), description.strip()), bool(description)
