"""Prometheus metrics, which hold no text, and the decision log, which is opt-in."""

import logging
import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from faircall.core.case import Case
from faircall.core.errors import InputError
from faircall.datasets.case_fields import case_record
from faircall.files.private import make_private
from faircall.guard import Check
from faircall.pipeline.decision import Decision

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Records:
    def __init__(
        self, names: Iterable[str], log: Path | None, in_flight: Callable[[], int]
    ) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"faircall_{name}", meaning, labels, registry=registry)

        self.responses = counter("responses", "HTTP responses.", "code")
        self._checks = counter("checks", "Checks made.", "guard", "status", "allowed")
        self._triggered = counter("triggered", "Rules triggered.", "guard", "rule")
        self._errors = counter("errors", "Checks without a verdict.", "guard", "kind")
        self._tokens = counter("tokens", "Tokens that guards used.", "guard", "direction")
        self._cost = counter("cost_dollars", "What guards cost, where known.", "guard")
        self._unlogged = counter("log_failures", "Decisions that could not be logged.")
        self._seconds = Histogram(
            "faircall_check_seconds",
            "Time a check.",
            ["guard"],
            registry=registry,
            buckets=_SECONDS,
        )
        Gauge("faircall_in_flight", "Requests under way.", registry=registry).set_function(
            in_flight
        )
        self._log = log
        self._warned = False
        if log:
            try:
                log.mkdir(mode=0o700, parents=True, exist_ok=True)
                files = [f"{name}.jsonl" for name in names]
                for file in files:
                    _append(log / file, b"")
                # A log that was rotated keeps the start of its name.
                make_private(log, [f"{file}*" for file in files])
            except OSError as error:
                raise InputError(f"{log} cannot hold the log: {error.strerror}.") from None

    def note(self, decision: Decision, case: Case | None, check: Check) -> None:
        name = decision.name
        self._checks.labels(name, check.status, str(check.allowed).lower()).inc()
        self._seconds.labels(name).observe(check.latency)
        for rule in check.triggered:
            # A caller can bring tools of any name, and each label value is kept for ever.
            known = rule in decision.labels or rule == name
            self._triggered.labels(name, rule if known else "other").inc()
        if check.error:
            self._errors.labels(name, check.error.kind).inc()
        usage = check.usage
        for direction, count in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            if count and count > 0:
                self._tokens.labels(name, direction).inc(count)
        if usage.cost and usage.cost > 0:
            self._cost.labels(name).inc(usage.cost)
        if self._log and case:
            self._write(self._log / f"{name}.jsonl", decision, case, check)

    def _write(self, path: Path, decision: Decision, case: Case, check: Check) -> None:
        # The guard's own verdict is never `expected`: it would be marking its own work.
        facts = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "status": check.status,
            "allowed": check.allowed,
            "triggered": check.triggered,
            "error": check.error.kind if check.error else None,
            "definition": decision.hash,
        }
        record = case_record(decision, msgspec.structs.replace(case, metadata=facts))
        try:
            _append(path, msgspec.json.encode(record) + b"\n")
        except OSError as error:
            self._unlogged.inc()
            if not self._warned:
                logging.getLogger("faircall").error("%s cannot be written: %s", path, error)
            self._warned = True


def _append(path: Path, line: bytes) -> None:
    """Opened each time, so that the file can be moved away while the server runs."""
    with open(path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as file:
        if (written := file.write(line)) < len(line):
            file.truncate(file.tell() - written)
            raise OSError("the disk is full")
