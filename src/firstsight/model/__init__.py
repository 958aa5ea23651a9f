"""A learnt model: its ensemble, its calibration and its memory of the baseline."""

import io
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import safetensors.numpy

from firstsight import detectors
from firstsight.detectors.base import Arrays
from firstsight.detectors.rarity import Rarity, RaritySettings
from firstsight.errors import InputError
from firstsight.features.baseline import TABLES, Baseline
from firstsight.features.directory import Directory
from firstsight.maths.tails import Tail
from firstsight.model import folder
from firstsight.model.ensemble import Ensemble, Member
from firstsight.model.manifest import FORMAT, Facts, Manifest, SavedMember


@dataclass(frozen=True)
class Model:
    facts: Facts
    ensemble: Ensemble
    memory: Baseline | Rarity
    """What was normal, to explain by: a network's habits, or the rarity of a table's values."""
    directory: Directory = field(default_factory=Directory.of)

    @property
    def kind(self) -> str:
        return "flows" if self.facts.network else "table"

    def save(self, path: str | Path) -> None:
        members = self.ensemble.members
        parts = {
            f"{name}.safetensors": _pack(m.detector.arrays() | {"fusion.tail": m.tail.knots})
            for name, m in members.items()
        }
        if isinstance(self.memory, Baseline):
            known = {"leases": self.directory.leases, "domains": self.directory.domains}
            parts |= {f"{n}.parquet": _parquet(t) for n, t in (self.memory.tables | known).items()}
        else:
            parts["memory.safetensors"] = _pack(self.memory.arrays())
        manifest = Manifest(
            format=FORMAT,
            written_by=f"firstsight {version('firstsight')}",
            facts=self.facts,
            members={
                name: SavedMember(
                    settings=m.detector.settings.model_dump(), weight=m.weight, ceiling=m.ceiling
                )
                for name, m in members.items()
            },
            files={name: folder.checksum(content) for name, content in parts.items()},
        )
        folder.write(Path(path), manifest, parts)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        manifest, parts = folder.read(Path(path))
        try:
            members = {
                name: _member(name, saved, safetensors.numpy.load(parts[f"{name}.safetensors"]))
                for name, saved in manifest.members.items()
            }
            facts, ensemble = manifest.facts, Ensemble(members)
            if facts.network is None:
                rarity = Rarity(RaritySettings())
                rarity.restore(safetensors.numpy.load(parts["memory.safetensors"]))
                return cls(facts, ensemble, rarity)
            tables = {
                name: pl.read_parquet(parts[f"{name}.parquet"])
                for name in (*TABLES, "leases", "domains")
            }
            directory = Directory(tables.pop("leases"), tables.pop("domains"))
            return cls(facts, ensemble, Baseline(tables, facts.network.watched), directory)
        except KeyError as error:
            raise InputError(path, f"is damaged: it lacks {error}") from error


def _member(name: str, saved: SavedMember, arrays: Arrays) -> Member:
    tail = Tail(arrays.pop("fusion.tail"))
    detector = detectors.create(name, saved.settings)
    detector.restore(arrays)
    return Member(detector, tail, saved.weight, saved.ceiling)


def _pack(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})


def _parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.sort(table.columns).write_parquet(buffer)
    return buffer.getvalue()
