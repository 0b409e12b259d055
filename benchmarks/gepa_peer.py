"""The `gepa` package on the same definition, model and splits as `faircall improve`.

    pip install gepa
    python -m benchmarks.gepa_peer web-search CASES --model local --calls 500

GEPA keeps its default settings. It rewrites the instructions and each tool's description, learns on
train and validates on dev. Its best candidate is then compared with the start, on test.
"""

import argparse
import asyncio
import json

import gepa
from gepa.core.adapter import EvaluationBatch

import faircall
from faircall.backends.registry import chat_model
from faircall.core.messages import Message, Request
from faircall.datasets.cases import load_cases
from faircall.datasets.selection import Selection
from faircall.evaluation.comparison import compare
from faircall.evaluation.job import Job
from faircall.evaluation.runner import Settings, execute


def with_texts(decision, texts):
    changes = {"instructions": texts["instructions"]}
    if decision.shape.tools:
        changes["tools"] = {
            tool.name: {"description": texts[tool.name], "parameters": tool.parameters}
            for tool in decision.shape.tools
        }
    return decision.replace(**changes)


class Adapter:
    propose_new_texts = None

    def __init__(self, decision, store):
        self.decision = decision
        self.settings = Settings(store, history=False, need="outcome")

    def evaluate(self, batch, candidate, capture_traces=False):
        # A batch may hold one case twice, and each is a trial of its own.
        job = Job(with_texts(self.decision, candidate), list(batch), scored=False)
        trials = list(asyncio.run(execute(job, self.settings)).trials)
        scores = [
            float(t.verdict is not None and self.decision.shape.is_right(t.case, t.verdict.answer))
            for t in trials
        ]
        return EvaluationBatch(trials, scores, trials if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        records = [
            {
                "Inputs": trial.case.text,
                "Generated Outputs": trial.error.message
                if trial.error
                else self.decision.shape.shown(trial.verdict.answer),
                "Feedback": "Right."
                if score
                else f"Wrong. Expected: {self.decision.shape.shown(trial.case.expected)}.",
            }
            for trial, score in zip(eval_batch.trajectories, eval_batch.scores, strict=True)
        ]
        return dict.fromkeys(components_to_update, records)


class Writer:
    def __init__(self, spec):
        self.model = chat_model(spec)
        self.calls = 0

    def __call__(self, prompt):
        self.calls += 1
        request = Request(messages=(Message("user", prompt),), temperature=0.7)
        return asyncio.run(self.model(request)).text


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("definition")
    parser.add_argument("cases")
    parser.add_argument("--model", default="local")
    parser.add_argument("--calls", type=int, default=500, help="GEPA's max_metric_calls")
    parser.add_argument("--state", help="a folder from which GEPA can resume")
    parser.add_argument("--writer-tokens", type=int, default=200)
    parser.add_argument("--goal", default="f1")
    arguments = parser.parse_args()

    decision = faircall.load(arguments.definition).replace(model=arguments.model)
    cases = list(load_cases(decision, arguments.cases))
    train, dev = ([c for c in cases if c.assigned_split == name] for name in ("train", "dev"))
    store = faircall.Store()
    limited = {"name": arguments.model, "max_tokens": arguments.writer_tokens}
    writer = Writer(decision.replace(model=limited).model)
    seed = {"instructions": decision.instructions}
    seed |= {tool.name: tool.description for tool in decision.shape.tools}
    result = gepa.optimize(
        seed_candidate=seed,
        trainset=train,
        valset=dev,
        adapter=Adapter(decision, store),
        reflection_lm=writer,
        run_dir=arguments.state,
        max_metric_calls=arguments.calls,
    )
    before = after = faircall.evaluate(decision, cases, split="test", store=store)
    if result.best_candidate != seed:
        # Only whether a call begins is scored, so the embedded model need not finish it.
        job = Job(with_texts(decision, result.best_candidate), cases, Selection("test"))
        after = asyncio.run(execute(job, Settings(store, need="outcome")))
    metrics = compare(before, after, metric=arguments.goal).as_dict()["metrics"]
    found = {
        "verdicts": result.total_metric_calls,
        "rewrites": writer.calls,
        "dev_accuracy_by_verdicts": dict(
            zip(result.discovery_eval_counts, result.val_aggregate_scores, strict=True)
        ),
        "best": result.best_candidate,
        "metrics": {name: figure for name, figure in metrics.items() if "." not in name},
    }
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
