"""A run's corrected voxels on disk. Plain reads and writes keep them out of resident memory."""

from typing import IO, Any

import numpy as np

_ITEM = np.dtype(np.float32).itemsize


class SeriesFile:
    """A `Series`: written a volume at a time, and read a span of voxels at a time."""

    def __init__(self, stream: IO[bytes], shape: tuple[int, int]) -> None:
        self._stream, self.shape = stream, shape

    def __setitem__(self, volume: int, values: np.ndarray) -> None:
        self._stream.seek(volume * self.shape[1] * _ITEM)
        self._stream.write(np.ascontiguousarray(values, np.float32).data)

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        start, stop, _ = key[1].indices(self.shape[1])
        block = np.empty((self.shape[0], stop - start), np.float32)
        stream: Any = self._stream
        for volume, row in enumerate(block):
            stream.seek((volume * self.shape[1] + start) * _ITEM)
            if stream.readinto(row) != row.nbytes:
                raise EOFError(f"{stream.name} is cut short.")
        return block[key[0]]
