"""Find a GGUF model and serve it with llama.cpp, in this process, on a loopback port."""

import os
import re
import secrets
import tempfile
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from faircall.backends import hub
from faircall.core.errors import InputError, missing_extra
from faircall.providers.environment import cache_folder, thread_count

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CONTEXT = 8192


@dataclass(frozen=True, repr=False)
class Llama:
    url: str
    key: str
    server: Any
    has_our_template: bool


_running: dict[tuple[int, str], Llama] = {}
_starting = threading.Lock()


def require_extra() -> None:
    if not find_spec("xllamacpp") or not find_spec("gguf"):
        raise missing_extra("The local model", "local")


def serve(source: str) -> Llama:
    """Start the model at a GGUF path or in a Hugging Face repository, once a process."""
    require_extra()
    with _starting:
        key = (os.getpid(), source)
        if key not in _running:
            _running[key] = _start(gguf_file(source))
        return _running[key]


def gguf_file(source: str) -> Path:
    if Path(source).is_file():
        return Path(_shards(source)[0])
    owner, _, rest = source.partition("/")
    name, _, inside = rest.partition("/")
    repository = f"{owner}/{name}"
    if not owner or owner.startswith(".") or not name or name.endswith(".gguf"):
        raise InputError(f"{source} is neither a GGUF file nor a Hugging Face repository.")
    if inside:
        return _fetched(repository, inside)
    # The chosen file is linked or converted here, so that later runs need no network.
    kept = cache_folder() / f"{owner}--{name}-q8_0.gguf"
    found = kept.readlink() if kept.is_symlink() else kept
    if all(Path(shard).exists() for shard in _shards(str(found))):
        return found
    if "gguf" in name.lower():
        # An "mmproj" file is a model's image encoder, and an "imatrix" a table for quantising it.
        files = [file for file in sorted(hub.file_names(repository)) if file.endswith(".gguf")]
        files = [file for file in files if not re.search(r"mmproj|imatrix\.gguf", file.lower())]
        if not files:
            raise InputError(f"{repository} holds no GGUF file.")
        found = _fetched(repository, next((f for f in files if "q8_0" in f.lower()), files[0]))
        kept.unlink(missing_ok=True)
        kept.symlink_to(found)
        return found
    from faircall.backends.llama.gguf_convert import convert

    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        convert(repository, Path(scratch) / kept.name)
        (Path(scratch) / kept.name).replace(kept)
    return kept


def _shards(file: str) -> list[str]:
    """All the files of the model that `file` is a part of. llama.cpp is given the first, and finds
    the others by its name."""
    if not (split := re.fullmatch(r"(.*)-\d{5}-of-(?!0{5})(\d{5})\.gguf", file)):
        return [file]
    return [f"{split[1]}-{n:05}-of-{split[2]}.gguf" for n in range(1, int(split[2]) + 1)]


def _fetched(repository: str, file: str) -> Path:
    first, *_ = [hub.fetch(repository, shard) for shard in _shards(file)]
    return first


def _our_template(head: bytes) -> str | None:
    """The chat template that replaces the model's own, by the names at the start of its file."""
    # A GGUF string follows its length, in eight bytes.
    if b"\x07\0\0\0\0\0\0\0smollm3" in head:
        # Its own template thinks, holds today's date, and drops an assistant's earlier calls.
        return "smollm3.jinja"
    if b"\x06\0\0\0\0\0\0\0smollm" in head and b"smollm3" not in head.lower():
        # SmolLM2's own template silently drops the tools that the model was trained to use.
        return "smollm.jinja"
    return None


def _start(file: Path) -> Llama:
    import xllamacpp

    with file.open("rb") as opened:
        head = opened.read(2**20)
    if not head.startswith(b"GGUF"):
        raise InputError(f"{file} is not a GGUF file.")
    key = secrets.token_urlsafe()
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    if template := _our_template(head):
        params.chat_template = Path(__file__).with_name(template).read_text("utf-8")
    params.api_keys = [key]
    params.n_ctx = _CONTEXT
    params.n_parallel = 1  # One slot keeps the shared prefix in its cache.
    params.cache_ram_mib = 2048
    params.verbosity = 0
    params.warmup = params.ui = False
    if all(device["name"] == "CPU" for device in xllamacpp.get_device_info()):
        # On a CPU, flash attention slows the usual call: a few tokens after a long cached prefix.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if threads := thread_count():
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise InputError(f"llama.cpp could not load {file}: {error}") from None
    return Llama(server.listening_address, key, server, template is not None)
