"""The encoders by name, and their conversion from a checkpoint."""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from faircall.backends import hub
from faircall.core.case import content_hash
from faircall.core.errors import InputError, listing, located
from faircall.providers.environment import cache_folder

Layers = tuple[tuple[int, ...], ...]
"""Layers, counted from 1. The states of a group are summed, and the groups stand side by side."""


class Size(NamedTuple):
    repository: str
    layers: Layers


DEFAULT = "base"
SIZES = {
    "small": Size("sentence-transformers/all-MiniLM-L6-v2", ((2,), (4,))),
    "base": Size("sentence-transformers/all-mpnet-base-v2", ((6, 8),)),
    "large": Size("HuggingFaceTB/SmolLM3-3B", ((21,),)),
}
CHAT_TYPES = ("llama", "smollm3")
_BERT_TYPES = ("bert", "mpnet", "roberta", "xlm-roberta")
_VERSION = 1
"""A change to what an encoder computes needs a new version of the saved classifier too."""


def identity(name: str) -> str:
    """It changes when the files of a local encoder do."""
    files = [] if name in SIZES else sorted(Path(name).glob("*.safetensors"))
    stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return content_hash((_VERSION, SIZES.get(name, name), stamps))


def is_prompted(name: str) -> bool:
    """Whether the encoder is a chat model, which reads a prompt before each text."""
    if name in SIZES:
        return name == "large"
    return _config(name).get("model_type") in CHAT_TYPES


def _fetch(name: str, file: str) -> Path:
    if name in SIZES or not Path(name).is_dir():
        return hub.fetch(SIZES[name].repository if name in SIZES else name, file)
    if not Path(name, file).is_file():
        raise InputError(f"The encoder {name} has no {file}. Name a folder that holds a model.")
    return Path(name, file)


def _config(name: str) -> dict[str, Any]:
    return dict(json.loads(_fetch(name, "config.json").read_bytes()))


def converted(name: str, scratch: Path) -> Path:
    """The folder of a size, a Hugging Face repository or a local checkpoint, ready to run.

    It is made once, in the cache folder, or else under `scratch`.
    """
    try:
        (home := cache_folder() / "encoders").mkdir(exist_ok=True)
        if (home / identity(name)).is_dir():
            return home / identity(name)
        draft = Path(tempfile.mkdtemp(dir=home))
    except OSError:
        home, draft = scratch, Path(tempfile.mkdtemp(dir=scratch))
    try:
        _convert(name, draft)
        with suppress(OSError):  # Another process was quicker.
            draft.rename(home / identity(name))
    except OSError as error:
        raise InputError(f"The encoder {name} cannot be prepared in {home}: {error}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return home / identity(name)


def _convert(name: str, folder: Path) -> None:
    from faircall.backends.encoders import bert_graph, graph, llama_graph

    config, tokenizer = _config(name), _fetch(name, "tokenizer.json")
    if (kind := config.get("model_type")) not in (kinds := (*_BERT_TYPES, *CHAT_TYPES)):
        raise InputError(f"The encoder {name} is a {kind}. Name a {listing(kinds)} model.")
    if kind in CHAT_TYPES and b"<|im_start|>" not in tokenizer.read_bytes():
        raise InputError(f"The encoder {name} does not chat in ChatML. Name a SmolLM model.")
    shutil.copyfile(tokenizer, folder / tokenizer.name)
    layers = SIZES[name].layers if name in SIZES else _middle_layers(config)
    checkpoint = graph.Checkpoint(config, hub.weight_files(partial(_fetch, name)))
    print(f"Preparing the encoder {name}, once.", file=sys.stderr)
    with located(f"The encoder {name}"), (folder / graph.WEIGHTS).open("wb") as weights:
        built, family = graph.Graph(weights), llama_graph if kind in CHAT_TYPES else bert_graph
        built.save(family.build(built, checkpoint, layers), folder)


def _middle_layers(config: dict[str, Any]) -> Layers:
    """The last layers serve a model's own training task, and the middle ones serve any."""
    depth = config["num_hidden_layers"]
    middle, later = max(1, depth // 2), max(1, depth * 2 // 3)
    if config["model_type"] in CHAT_TYPES:
        return ((later,),)
    return ((middle, later),) if config["hidden_size"] > 512 else ((middle,), (later,))
