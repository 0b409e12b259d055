"""Values by key, kept on disk, so that memory does not grow with the text in a log."""

from collections.abc import Iterator
from typing import IO, Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


class Shelf(Generic[T]):
    """Keeps values of type `kind` in a temporary `file`, in the order of their first `put`."""

    def __init__(self, kind: Any, file: IO[bytes]) -> None:
        self._decode = msgspec.json.Decoder(kind).decode
        self._file = file
        self._places: dict[str, tuple[int, int]] = {}
        self._end = 0
        self._at_end = True

    def put(self, key: str, value: T) -> None:
        data = _encode(value)
        if not self._at_end:
            self._file.seek(self._end)
            self._at_end = True
        self._file.write(data)
        self._places[key] = self._end, len(data)
        self._end += len(data)

    def get(self, key: str) -> T | None:
        return self[key] if key in self._places else None

    def __getitem__(self, key: str) -> T:
        start, size = self._places[key]
        self._file.seek(start)
        self._at_end = False
        return self._decode(self._file.read(size))  # type: ignore[no-any-return]

    def __delitem__(self, key: str) -> None:
        del self._places[key]

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        """The keys as they are now, so that values may be replaced or removed meanwhile."""
        return iter(list(self._places))

    def __len__(self) -> int:
        return len(self._places)

    def values(self) -> Iterator[T]:
        return map(self.__getitem__, self)
