"""The encoders by name, and their conversion from a checkpoint."""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache, partial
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
KINDS = "small, base, large, a Hugging Face repository as OWNER/NAME, or a folder"


def is_repository(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))


def resolved(name: str, home: Path) -> str:
    """An encoder's name as all else here takes it: a size, a repository, or the absolute path of
    a folder, which `name` may give relative to `home`. Raises InputError for any other."""
    if name not in SIZES and os.path.isdir(home / name):
        return os.path.abspath(home / name)
    if name not in SIZES and not is_repository(name):
        raise InputError(f'There is no encoder "{name}". Use {KINDS}.')
    return name


def _local_weights(name: str) -> list[Path]:
    return sorted(Path(name).glob("*.safetensors")) if os.path.isabs(name) else []


@cache
def identity(name: str) -> str:
    """It changes when the files of a local encoder do, but not within a process, which keeps the
    encoder that it has loaded."""
    stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in _local_weights(name)]
    return content_hash((_VERSION, SIZES.get(name, name), stamps))


@cache
def weights_digest(name: str) -> list[str]:
    """The hashes of a local encoder's weights, which a copy shares. Other encoders have none."""
    digests = []
    for path in _local_weights(name):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def is_prompted(name: str) -> bool:
    """Whether the encoder is a chat model, which reads a prompt before each text."""
    if name in SIZES:
        return name == "large"
    return _config(name).get("model_type") in CHAT_TYPES


def _fetch(name: str, file: str) -> Path:
    if not os.path.isabs(name):
        return hub.fetch(SIZES[name].repository if name in SIZES else name, file)
    if not Path(name, file).is_file():
        raise InputError(f"The encoder {name} has no {file}. Name a folder that holds a model.")
    return Path(name, file)


def _config(name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((file := _fetch(name, "config.json")).read_bytes()))
    except InputError:
        raise
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{file} cannot be read: {error}. Name another encoder.") from None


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
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"The encoder {name} cannot be prepared in {home}: {error}.") from None
    except Exception as error:  # A checkpoint can be unlike what is expected in any way.
        raise InputError(
            f"The encoder {name} is damaged or unusual ({type(error).__name__}: {error}). "
            "Fetch it again, or name another."
        ) from None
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
        # After a power cut, weights that never reached the disk would load as zeros.
        weights.flush()
        os.fsync(weights.fileno())


def _middle_layers(config: dict[str, Any]) -> Layers:
    """The last layers serve a model's own training task, and the middle ones serve any."""
    depth = config["num_hidden_layers"]
    middle, later = max(1, depth // 2), max(1, depth * 2 // 3)
    if config["model_type"] in CHAT_TYPES:
        return ((later,),)
    return ((middle, later),) if config["hidden_size"] > 512 else ((middle,), (later,))
