"""What a test wants the model to say, in no particular API's words."""

import json
from dataclasses import KW_ONLY, dataclass, replace

from .schemas import minimal_instance
from .seen import dig


@dataclass(frozen=True)
class Answer:
    """One reply. Given no content, it carries the default content for the request.

    `usage` is (input, output) or (input, output, cached), where input includes cached.
    `queued` is the seconds of keep-alive newlines that come before the body.
    """

    text: str | None = None
    _: KW_ONLY
    json: dict | None = None
    calls: list | tuple = ()
    status: int = 200
    error: dict | None = None
    headers: dict | None = None
    ending: str | None = None
    logprobs: list | None = None
    delay: float = 0
    queued: float = 0
    raw: dict | str | bytes | None = None
    chunks: list | None = None
    usage: tuple | None = None
    model: str | None = None

    def __post_init__(self):
        if self.ending not in (None, "length", "refusal"):
            raise ValueError(f'ending is {self.ending!r}. Use "length" or "refusal".')


def as_answer(value):
    if isinstance(value, Answer):
        return value
    if isinstance(value, str):
        return Answer(value)
    if isinstance(value, dict):
        return Answer(json=value)
    raise TypeError(f"{value!r} is not a reply. Give an Answer, a str or a dict.")


def complete(answer, seen):
    """The answer with its text, calls and usage worked out for this request."""
    text, calls = _content(answer, seen)
    written = (text or "") + "".join(name + json.dumps(arguments) for name, arguments in calls)
    limit = dig(seen.body, "options", "num_predict") if answer.ending == "length" else None
    usage = answer.usage or (_tokens(_prompt(seen)), limit or _tokens(written))
    return replace(answer, text=text, calls=calls, usage=(*usage, 0)[:3])


def _content(answer, seen):
    text, value, calls = answer.text, answer.json, list(answer.calls)
    if text is None and answer.chunks is not None:
        text = "".join(answer.chunks)
    if text is None and answer.logprobs is not None:
        text = "".join(token for token, _ in answer.logprobs)
    if text is None and value is None and not calls:
        if answer.ending == "refusal":
            return None, []
        if seen.schema is None and not seen.forced:
            return "ok", []
        value = minimal_instance(seen.schema or {"type": "object"})
        if answer.ending == "length":
            whole = json.dumps(value)
            return whole[: len(whole) // 2], []
    if value is None:
        return text, calls
    if forced := seen.forced:
        return answer.text, [(forced["name"], value), *calls]
    return json.dumps(value) if text is None else text, calls


def _prompt(seen):
    definitions = [json.dumps(part) for part in (seen.functions, seen.format) if part]
    return "".join([seen.system, *(text for _, text in seen.turns), *definitions])


def _tokens(text):
    return -(-len(text) // 4)
