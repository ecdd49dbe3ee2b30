"""The saved file: a zip of one JSON manifest and raw arrays. ``docs/format.rst`` describes it."""

import json
import os
import uuid
import zipfile
import zlib
from pathlib import Path

from supermice.engine.record import Record
from supermice.exceptions import DataError
from supermice.imputations.migration import record_of_version_1
from supermice.imputations.packing import Packer, unpack
from supermice.imputations.store import Store

FORMAT = "supermice.imputations"
VERSION = 2

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError)


def save(store: Store, record: Record, path: str | os.PathLike[str]) -> None:
    """Write the file beside its place, read it back, and only then move it there."""
    path, packer = Path(path), Packer()
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "sets": {field: packer.pack(value) for field, value in vars(store).items()},
        "record": {field: packer.pack(value) for field, value in vars(record).items()},
    }
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr("manifest.json", json.dumps(manifest, allow_nan=False))
                for number, content in enumerate(packer.blobs):
                    archive.writestr(f"arrays/{number}", content)
            file.flush()
            os.fsync(file.fileno())
        if not load(draft)[0].base.equals(store.base):
            raise DataError("The frame holds values that would not read back as they are.")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> tuple[Store, Record]:
    """Read a saved file. The zip's checksums catch damage."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except DataError:
            raise
        except (*_DAMAGE, OSError, RuntimeError) as error:
            raise DataError(
                f"{path} is damaged, or is not a file of saved imputations ({error})."
            ) from error


def _read(archive: zipfile.ZipFile, path: object) -> tuple[Store, Record]:
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its format is {manifest['format']!r}")
    if manifest["version"] > VERSION:
        raise DataError(
            f"{path} has format version {manifest['version']}, which is newer than this supermice "
            f"reads ({VERSION}). Upgrade supermice."
        )
    sets, record = (
        {k: unpack(v, lambda n: archive.read(f"arrays/{n}")) for k, v in manifest[part].items()}
        for part in ("sets", "record")
    )
    store = Store(**sets)
    if any(len(store.cells[n]) != store.count * len(rows) for n, rows in store.rows.items()):
        raise ValueError("the imputed cells do not match their rows")
    return store, record_of_version_1(record) if manifest["version"] == 1 else Record(**record)
