"""Files from the Hugging Face Hub, downloaded once with a progress bar."""

import json
from collections.abc import Callable
from pathlib import Path

from faircall.core.errors import InputError


def fetch(repository: str, name: str) -> Path:
    """The file's local path. Once it is cached, the network is not touched."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except Exception as error:  # The hub raises errors of several unrelated libraries.
        raise _failed(repository, error) from None


def weight_files(fetch: Callable[[str], Path]) -> list[Path]:
    """A checkpoint's safetensors, in one file or in shards. `fetch` gets a file by its name."""
    try:
        return [fetch("model.safetensors")]
    except InputError as error:
        try:
            index = json.loads(fetch("model.safetensors.index.json").read_bytes())
        except InputError:
            raise error from None
    return [fetch(shard) for shard in sorted(set(index["weight_map"].values()))]


def file_names(repository: str) -> list[str]:
    from huggingface_hub import list_repo_files

    try:
        return list_repo_files(repository)
    except Exception as error:
        raise _failed(repository, error) from None


def _failed(repository: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(
        f"{repository} could not be downloaded from huggingface.co ({cause}). "
        "Check the name and the connection."
    )
