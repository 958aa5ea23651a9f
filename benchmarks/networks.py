"""Recall, false alarms and incidents on the validation networks.

python benchmarks/networks.py DATA [--members rarity=1 trees=0.2] [--seed N]
"""

import argparse
from pathlib import Path

import numpy as np
from network_cases import BENIGN, Case, cases, exams, recorded_attacks

import firstsight

RATE = 0.001


def measure(
    case: Case, recorded: dict, members: dict[str, float], seed: int
) -> tuple[float, float]:
    options = firstsight.LearnOptions(home=case.home, members=members, seed=seed)
    model = firstsight.learn(case.baseline, options=options)
    recalls, raised = {}, []
    for name, exam in exams(case, recorded):
        score, label = firstsight.score(exam, model)["score"].to_numpy(), exam["label"].to_numpy()
        bar = np.quantile(score[label == BENIGN], 1 - RATE, method="higher")
        recalls[name] = (score[label == name] > bar).mean()
        own = (exam["id"] == name).fill_null(False).to_numpy()
        top = firstsight.detect(exam, model).incidents[:3]
        raised.append(any((own[incident.rows]).mean() > 0.5 for incident in top))
    alerts = firstsight.score(case.exam, model)["alert"].filter(case.exam["label"] == BENIGN)
    others = len(firstsight.detect(case.exam, model).incidents)
    recall = float(np.mean(list(recalls.values())))
    print(
        f"{case.name}: recall {recall:.2f}; raised {sum(raised)}/{len(raised)}; "
        f"{others} incidents when clean; false alarms {alerts.mean() / RATE:.1f}x"
    )
    missed = zip(recalls.items(), raised, strict=True)
    notes = [
        f"{n} {r:.2f}{'' if up else ' (not raised)'}" for (n, r), up in missed if r < 0.9 or not up
    ]
    print("   ", ", ".join(notes), flush=True)
    return recall, float(np.mean(raised))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--members", nargs="*", default=[], metavar="NAME=WEIGHT")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    members = {name: float(weight) for name, weight in (m.split("=") for m in args.members)}
    recorded = recorded_attacks(args.data)
    results = [measure(case, recorded, members, args.seed) for case in cases(args.data)]
    print("mean: recall {:.3f}, raised {:.3f}".format(*np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
