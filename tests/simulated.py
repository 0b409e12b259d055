"""Simulated cases and models, for checking statistics and searches against a known truth."""

import random
import zlib

import faircall

FLAG = {"instructions": "Check it.", "flags": ["bad"]}


def run_of(document, cases, answers):
    """A run in which a function gives `answers[input]`; an exception among them is raised."""

    def model(text):
        if isinstance(answers[text], Exception):
            raise answers[text]
        return answers[text]

    return faircall.evaluate(faircall.load(document | {"model": model}), cases)


def labelled(expected, **more):
    return [
        {"id": f"c{n}", "input": f"text {n}", "expected": label}
        | {name: values[n] for name, values in more.items()}
        for n, label in enumerate(expected)
    ]


def scored(document, expected, actual, **more):
    answers = {f"text {n}": answer for n, answer in enumerate(actual)}
    return run_of(document, labelled(expected, **more), answers)


def coin(*seeds):
    """A number in [0, 1) that depends on its seeds alone."""
    return random.Random(zlib.crc32(repr(seeds).encode())).random()
