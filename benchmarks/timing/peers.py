"""What a defender would write with zat, NFStream and PyOD. It runs in the peers' environment.

    python peers.py learn DETECTOR BASELINE MODEL
    python peers.py detect MODEL EXAM           prints the twenty most suspicious rows
    python peers.py score MODEL EXAM OUT.csv
    python peers.py flows EXAM OUT.csv

Only the columns that are used are read, and the model is fitted beforehand, as firstsight's is.
With a last argument --plain, zat reads every column and the forest scores on one core, as they do
unless told otherwise.
"""

import sys
from importlib import import_module

import joblib
import numpy as np
import pandas as pd

ZEEK = ["id.resp_p", "proto", "service", "conn_state", "duration", "orig_bytes", "resp_bytes"]
ZEEK += ["orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"]
METERED = ["dst_port", "protocol", "bidirectional_duration_ms", "src2dst_packets"]
METERED += ["dst2src_packets", "src2dst_bytes", "dst2src_bytes"]
OPTIONS = {
    "IForest": {"random_state": 0, "n_jobs": -1},
    "HBOS": {},
    "KNN": {"algorithm": "brute", "n_jobs": -1},
}
MOST_NEIGHBOURS = 20_000  # scoring slows with each row that is kept
PLAIN = sys.argv[-1] == "--plain"


def read(path):
    """The rows, and the names of those columns that are features."""
    if path.endswith(".log"):
        from zat.log_to_dataframe import LogToDataFrame

        used = None if PLAIN else [*ZEEK, "id.orig_h", "id.resp_h"]
        rows = LogToDataFrame().create_dataframe(path, usecols=used)
        return rows.assign(duration=rows["duration"].dt.total_seconds()), ZEEK
    if path.endswith(".pcap"):
        return metered(path).to_pandas(), METERED
    rows = pd.read_csv(path, engine="pyarrow")
    return rows, list(rows)


def metered(path):
    from nfstream import NFStreamer

    return NFStreamer(source=path, n_dissections=0)  # without its costly protocol detection


def encode(rows, levels):
    """The logarithm of numbers, and a column for each common value of text."""
    x = np.empty((len(rows), sum(len(v) or 1 for v in levels.values())), np.float32, order="F")
    at = 0
    for name, values in levels.items():
        if values:
            codes = pd.Index(values).get_indexer(rows[name])
            x[:, at : at + len(values)] = codes[:, None] == np.arange(len(values))
        else:
            x[:, at] = np.log1p(np.abs(rows[name].to_numpy(np.float32, na_value=0)))
        at += len(values) or 1
    return x


def detector(name):
    return getattr(import_module(f"pyod.models.{name.lower()}"), name)(**OPTIONS[name])


def fit(name, rows, features):
    numeric = set(rows.select_dtypes("number"))
    levels = {f: [] if f in numeric else list(rows[f].value_counts().index[:20]) for f in features}
    x = encode(rows[:MOST_NEIGHBOURS] if name == "KNN" else rows, levels)
    return detector(name).fit(x), levels


def scores(model, rows):
    fitted, levels = model
    # scikit-learn's forest scores on one core unless it is told otherwise in this way.
    with joblib.parallel_config("threading", n_jobs=-1 if len(rows) > 1000 and not PLAIN else 1):
        return fitted.decision_function(encode(rows, levels))


def learn(name, baseline, model):
    joblib.dump(fit(name, *read(baseline)), model)


def detect(model, exam):
    rows, _ = read(exam)
    print(rows.iloc[np.argpartition(scores(joblib.load(model), rows), -20)[-20:]].to_string())


def score(model, exam, out):
    from pyarrow import csv, table

    model = joblib.load(model)
    found = scores(model, read(exam)[0])
    csv.write_csv(table({"score": found, "alert": found > model[0].threshold_}), out)


def flows(exam, out):
    if exam.endswith(".pcap"):
        metered(exam).to_csv(out)
    else:
        from zat.log_to_dataframe import LogToDataFrame

        LogToDataFrame().create_dataframe(exam).to_parquet(out)


if __name__ == "__main__":
    {f.__name__: f for f in (learn, detect, score, flows)}[sys.argv[1]](
        *sys.argv[2 : len(sys.argv) - PLAIN]
    )
