"""Days and weeks of use: two clean days, an Internet-facing server, and a simulated office.

python benchmarks/weeks.py DATA [--seed N] [--validation]

--validation swaps the days, and simulates another office, for making design choices on.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl
from network_cases import BEACON

import firstsight
from firstsight.synthetic.simulator import simulate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--validation", action="store_true")
parser.add_argument("--show", action="store_true", help="print the incidents too")
args = parser.parse_args()
order = -1 if args.validation else 1


def incidents(baseline, exam, home=(), allow=None) -> list[firstsight.Incident]:
    model = firstsight.learn(baseline, options=firstsight.LearnOptions(seed=args.seed, home=home))
    found = firstsight.detect(exam, model, allow)
    for incident in found.incidents if args.show else ():
        print(f"    {incident.score:.1f} over {found.threshold:.1f}: {incident.summary}")
    return found.incidents


def rank_of(found: list[firstsight.Incident], marked: pl.Series) -> int | None:
    return next((i.rank for i in found if marked[i.rows].mean() > 0.5), None)


days = sorted((args.data / "flows/ctu-sme-11").glob("ubuntu*.conn.*"))[::order]
print(f"clean days: {len(incidents(*days))} incidents")

first, *later = sorted((args.data / "flows/rita-vps").iterdir())[::order]
baseline = firstsight.flows(first).filter(pl.col("src_ip") != BEACON, pl.col("dst_ip") != BEACON)
exam = firstsight.flows(later[-1:] if args.validation else later)
found = incidents(baseline, exam)
print(f"server: the beacon is {rank_of(found, exam['src_ip'] == BEACON)} of {len(found)} incidents")

office = simulate(200, 7, 7, args.seed + 100 * args.validation, scanner=True)
with tempfile.TemporaryDirectory() as folder:
    allow = Path(folder) / "allow.toml"
    allow.write_text(f'[[allow]]\nhost = "{office.scanner}"\nreason = "the scanner"')
    found = incidents(office.baseline, office.exam, office.home, allow)
ranks = {a.name: rank_of(found, office.exam["label"] == a.name) for a in office.attacks}
others = len(found) - len(set(ranks.values()) - {None})
print(f"simulated office: ranks {ranks}, beside {others / 7:.1f} other incidents a day")
