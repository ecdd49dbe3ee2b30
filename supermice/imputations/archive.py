"""The saved file: a zip of one JSON manifest and raw arrays. ``docs/format.rst`` describes it."""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from supermice.engine.record import Record
from supermice.exceptions import DataError
from supermice.imputations.migration import record_of_version_1
from supermice.imputations.packing import Packer, unpack
from supermice.imputations.store import Store

FORMAT = "supermice.imputations"
VERSION = 2
#: A file may expand to so many bytes, or to so many times its size if that is more.
FREE_BYTES, MOST_EXPANSION = 2**27, 200

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError)


def save(store: Store, record: Record, path: str | os.PathLike[str]) -> None:
    """Write the file beside its place, read it back, and only then move it there.

    A link is followed, and an existing file keeps its permissions.
    """
    path, packer = Path(path).resolve(), Packer()
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "sets": {field: packer.pack(value) for field, value in vars(store).items()},
        "record": {field: packer.pack(value) for field, value in vars(record).items()},
    }
    entries = {f"arrays/{number}": content for number, content in enumerate(packer.blobs)}
    entries = {"manifest.json": json.dumps(manifest, allow_nan=False).encode(), **entries}
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        _write(draft, entries, zipfile.ZIP_DEFLATED)
        if sum(map(len, entries.values())) > _limit(draft.stat().st_size):
            _write(draft, entries, zipfile.ZIP_STORED)
        _check_same(load(draft)[0].base, store.base)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, entries: Mapping[str, bytes], compression: int) -> None:
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
            for name, content in entries.items():
                archive.writestr(name, content)
        file.flush()
        os.fsync(file.fileno())


def _check_same(read: pd.DataFrame, frame: pd.DataFrame) -> None:
    if not read.equals(frame):
        names = [n for j, n in enumerate(frame.columns) if not read.iloc[:, j].equals(frame[n])]
        what = f"The columns {names}" if read.index.equals(frame.index) else "The index's labels"
        raise DataError(f"{what} would not read back as they are. Convert them to text first.")


def _limit(size: int) -> int:
    return max(FREE_BYTES, MOST_EXPANSION * size)


def load(path: str | os.PathLike[str], max_bytes: int | None = None) -> tuple[Store, Record]:
    """Read a saved file. The zip's checksums catch damage."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                limit = max_bytes or _limit(os.fstat(file.fileno()).st_size)
                return _read(_Reader(archive, limit, path), path)
        except DataError:
            raise
        except (*_DAMAGE, OSError, RuntimeError) as error:
            raise DataError(
                f"{path} is damaged, or is not a file of saved imputations ({error})."
            ) from error


class _Reader:
    """Reads a zip's entries, while all that it has read stays within a limit."""

    def __init__(self, archive: zipfile.ZipFile, limit: int, path: object) -> None:
        self._archive, self._limit, self._left, self._path = archive, limit, limit, path
        self._check(sum(entry.file_size for entry in archive.infolist()))

    def _check(self, size: int) -> None:
        if size > self._left:
            raise DataError(
                f"{self._path} would expand past the limit of {self._limit:,} bytes. If you trust "
                "it, give Imputations.load(path, max_bytes=...)."
            )

    def __call__(self, name: str) -> bytes:
        entry = self._archive.getinfo(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed by another method")
        self._check(entry.file_size)
        self._left -= entry.file_size
        with self._archive.open(entry) as file:
            return file.read(entry.file_size + 1)


def _read(read: _Reader, path: object) -> tuple[Store, Record]:
    manifest = json.loads(read("manifest.json"))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its format is {manifest['format']!r}")
    if manifest["version"] > VERSION:
        raise DataError(
            f"{path} has format version {manifest['version']}, which is newer than this supermice "
            f"reads ({VERSION}). Upgrade supermice."
        )
    sets, record = (
        {k: unpack(v, lambda n: read(f"arrays/{n}")) for k, v in manifest[part].items()}
        for part in ("sets", "record")
    )
    store = Store(**sets)
    if any(len(store.cells[n]) != store.count * len(rows) for n, rows in store.rows.items()):
        raise ValueError("the imputed cells do not match their rows")
    if any(
        len(rows) and not 0 <= rows.min() <= rows.max() < len(store.base)
        for rows in (*store.rows.values(), *store.gaps.values())
    ):
        raise ValueError("an imputed cell lies outside the frame")
    return store, record_of_version_1(record) if manifest["version"] == 1 else Record(**record)
