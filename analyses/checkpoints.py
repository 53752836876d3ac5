"""A folder of a sweep's finished results, as plain JSON, tied to the study that made them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bayesobs.models.files import replace_atomically

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """One file describes the study, and one file holds each result."""

    folder: Path
    study: dict[str, Any]

    @classmethod
    def open(cls, folder: str | os.PathLike[str], study: dict[str, Any]) -> Self:
        """Start a checkpoint, or continue one of the same study."""
        checkpoint = cls(Path(folder).expanduser().absolute(), study)
        description = checkpoint.folder / "study.json"
        if checkpoint.folder.exists() and not checkpoint.folder.is_dir():
            raise ValueError(f"checkpoint must be a folder, but {folder} is a file.")
        checkpoint.folder.mkdir(parents=True, exist_ok=True)
        if not description.exists():
            checkpoint._write(description)
        elif checkpoint._read(description) is None:
            raise ValueError(f"{description} is damaged or is not a checkpoint's. Choose another folder.")
        return checkpoint

    def load(self, index: int) -> dict[str, Any] | None:
        """A task's result, or None if it has to be computed; a damaged file counts as none."""
        record = self._read(self._path(index)) or {}
        return record.get("result") if record.get("task") == index else None

    def store(self, index: int, result: dict[str, Any]) -> None:
        self._write(self._path(index), task=index, result=result)

    def _path(self, index: int) -> Path:
        return self.folder / f"result-{index:06d}.json"

    def _write(self, path: Path, **content: object) -> None:
        # Every file names its study, so results copied in from another one cannot pass.
        record = {"format_version": FORMAT_VERSION, "study": self.study, **content}
        with replace_atomically(path) as temporary:
            temporary.write_text(json.dumps(record), encoding="utf-8")

    def _read(self, path: Path) -> dict[str, Any] | None:
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            version, study = record["format_version"], dict(record.get("study", {}))
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return None
        if version != FORMAT_VERSION:
            raise ValueError(
                f"The checkpoint in {self.folder} has format version {version}, but this version of bayesobs "
                f"reads {FORMAT_VERSION}. Choose another folder."
            )
        if differences := [name for name, value in self.study.items() if study.get(name) != value]:
            raise ValueError(
                f"The checkpoint in {self.folder} belongs to a different study: it differs in "
                f"{' and '.join(differences)}. Choose another folder, or delete this one to start afresh."
            )
        return record
