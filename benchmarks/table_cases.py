"""Validation cases for the table detector, assembled from public data.

Of UNSW-NB15, CICIDS2017 and NSL-KDD, only rows that the reported figures train on are used.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

BENIGN = "benign"
MOST_BENIGN, MOST_PER_FAMILY, FEWEST_PER_FAMILY = 20_000, 3000, 30
POLLUTION, DRIFT = 0.02, 0.025
WITH_FAMILIES = ("unsw", "cicids", "kdd")


class Case(NamedTuple):
    name: str
    train: pd.DataFrame
    exam: pd.DataFrame
    """Both have a `family` column."""

    @property
    def families(self) -> list[str]:
        counts = self.exam.family.value_counts().drop(BENIGN)
        return sorted(counts.index[counts >= FEWEST_PER_FAMILY])


def _distinct(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(frac=1, random_state=0).drop_duplicates(list(table.columns.drop("family")))


def _training_part(table: pd.DataFrame) -> pd.DataFrame:
    table = _distinct(table)
    return table[: int(len(table) * 0.6)]


@cache
def tables(data: Path) -> dict[str, pd.DataFrame]:
    def read(name: str, **options: object) -> pd.DataFrame:
        return pd.read_csv(data / f"tables/{name}.xz", **options).rename(columns=str.strip).copy()

    def two_classes(table: pd.DataFrame, label: str, benign: int) -> pd.DataFrame:
        family = np.where(table[label] == benign, BENIGN, "attack")
        return _distinct(table.drop(columns=label).dropna(axis=1, how="all").assign(family=family))

    unsw = read("UNSW_NB15_testing-set.csv").drop(columns=["id", "label"])
    unsw["family"] = unsw.pop("attack_cat").replace("Normal", BENIGN)
    cicids = read("cic_ids2017_multiclass_sample.csv")
    labels = cicids.pop("Label").replace("BENIGN", BENIGN)
    cicids = cicids.assign(family=labels.str.replace("Web Attack.*", "Web", regex=True))
    names = [f"f{at}" for at in range(41)] + ["family", "difficulty"]
    kdd = read("KDDTrain+.txt", names=names, usecols=names[:-1])
    raw = read("UNSW-NB15_1_first20000.csv").sort_values("Stime", kind="stable")
    raw["family"] = raw.pop("attack_cat").str.strip().fillna(BENIGN)
    ctu = pd.read_csv(data / "flows/ctu-13/capture20110816.binetflow.xz")
    ctu["family"] = np.where(ctu.pop("Label").str.contains("Botnet"), "botnet", BENIGN)
    ctu["Dport"] = pd.to_numeric(ctu.Dport, errors="coerce")
    return {
        "unsw": _training_part(unsw),
        "cicids": _training_part(cicids),
        "kdd": kdd.replace({"family": {"normal": BENIGN}}),
        "raw": raw.drop(columns=["srcip", "sport", "dstip", "dsport", "Stime", "Ltime", "Label"]),
        "ctu": ctu.drop(columns=["StartTime", "SrcAddr", "Sport", "DstAddr"]),
        "celosia": two_classes(read("celosia_Danmini_Doorbell.csv"), "Normal", 1),
        "tuff96": two_classes(read("tuff96_data.csv", sep="|").iloc[:, 2:], "legitimate", 1),
        "clamp": two_classes(read("ClaMP_Raw-5184.csv"), "class", 0),
    }


def cases(data: Path, seed: int) -> Iterator[Case]:
    """Each table split anew, `raw` by time; and some with attacks hidden in the baseline."""
    for name, table in tables(data).items():
        if name == "raw":
            train = table[: len(table) // 2]
            yield Case(name, train, pd.concat([table[len(train) :], _attacks(train)]))
            continue
        table = table.sample(frac=1, random_state=seed + 1)
        most = np.where(table.family == BENIGN, MOST_BENIGN, MOST_PER_FAMILY)
        table = table[table.groupby("family").cumcount() < most]
        train, exam = table[: len(table) * 2 // 3], table[len(table) * 2 // 3 :]
        yield Case(name, train, exam)
        if name in (*WITH_FAMILIES, "tuff96"):
            clean = train[train.family == BENIGN]
            dirt = _attacks(train).sample(int(POLLUTION * len(clean)), random_state=seed)
            yield Case(f"{name}-polluted", pd.concat([clean, dirt]).assign(family=BENIGN), exam)


def drifted(truth: np.ndarray, unseen: str, seed: int) -> np.ndarray:
    """Exam rows that count as benign when some benign traffic has come to look like known attacks.

    Each such row is one of a known family, so a detector must rank the unseen family above it.
    """
    benign = np.flatnonzero(truth == BENIGN)
    known = np.flatnonzero((truth != BENIGN) & (truth != unseen))
    return np.r_[benign, np.random.default_rng(seed).choice(known, int(DRIFT * len(benign)))]


def _attacks(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.family != BENIGN]
