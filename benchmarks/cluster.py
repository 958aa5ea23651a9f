"""What `detect --cluster` costs the command, the scheduler and two workers, on loopback.

python benchmarks/cluster.py MODEL INPUT...
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

import firstsight

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import clusters


def counters(processes):
    seconds = [sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes]
    sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    return [time.monotonic(), time.process_time(), sum(seconds[:1]), sum(seconds[1:]), sent / 1e6]


def timed(where, model, inputs, processes=(), address=None):
    before = counters(processes)
    findings = firstsight.detect(inputs, model, cluster=address)
    each = [(b - a) / findings.rows * 1e6 for a, b in zip(before, counters(processes), strict=True)]
    print(f"| {where} | {' | '.join(f'{value:.2f}' for value in each[:-1])} | {each[-1]:.0f} |")
    return findings


def main(model, *inputs):
    print("For each million flows:\n")
    print("| Run | Wall, s | Command, CPU s | Scheduler, CPU s | Workers, CPU s | Network, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    alone = timed("One process", model, inputs)
    with tempfile.TemporaryDirectory() as folder, clusters.running(Path(folder)) as cluster:
        spread = timed("Two workers", model, inputs, cluster.processes, cluster.address)
    if spread != alone:
        sys.exit("The findings differ.")
    print(f"\nBoth found the same {len(alone.incidents)} incidents in {alone.rows:,} flows.")


if __name__ == "__main__":
    main(*sys.argv[1:])
