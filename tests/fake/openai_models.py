"""What an OpenAI model id implies. An id that is not recognised is a plain model."""

import re
from dataclasses import dataclass

BASIC = ("low", "medium", "high")


@dataclass(frozen=True)
class Traits:
    version: tuple = (0, 0)
    efforts: tuple = ()
    default_effort: str = "none"
    needs_responses: bool = False


def traits_of(model):
    needs_responses = bool(re.search(r"-(pro|healthcare)\b", model))
    if re.match(r"o[134](-|$)", model):
        return Traits((0, 0), BASIC, "medium", needs_responses)
    match = re.match(r"gpt-([56])(?:\.(\d+))?(-|$)", model)
    if not match or "-chat" in model:
        return Traits()
    version = (int(match[1]), int(match[2] or 0))
    efforts = BASIC + ("xhigh",) * (version >= (5, 2)) + ("max",) * (version >= (5, 6))
    if version == (5, 0):
        return Traits(version, ("minimal", *efforts), "medium", needs_responses)
    if "-astra" in model or "-pro" in model or ("-sol" in model and version >= (6, 1)):
        return Traits(version, efforts, "medium", needs_responses)
    default = "medium" if version >= (5, 5) else "none"
    return Traits(version, ("none", *efforts), default, needs_responses)
