"""`watch` on simulated traffic: its pace, its memory, its delay, and fifty kills.

python benchmarks/live.py [pace] [crowd] [kills]
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import polars as pl

import firstsight
from firstsight.store import Store
from firstsight.synthetic.simulator import simulate, write_zeek

RATE, SECONDS, TICK, KILLS = 50_000, 100, 0.1, 50


def prepared(folder, hosts, days):
    simulation = simulate(hosts=hosts, baseline_days=2, days=days)
    options = firstsight.LearnOptions(home=simulation.home)
    firstsight.learn(simulation.baseline, folder / "model", options)
    return simulation.exam


def started(folder, log, store, *more):
    Store(folder / store).close()
    flags = ["--model", folder / "model", "--store", folder / store, *more]
    command = [sys.executable, "-m", "firstsight", "watch", log, *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) // 1024


def scan(host, second):
    """The rows of one host trying 2,000 ports, which is an incident at once."""
    return "".join(
        f"{second:.6f}\tS{port}\t{host}\t50000\t10.20.0.10\t{port}\ttcp\t-\t0.0\t0\t0\tREJ"
        "\t-\t-\t0\t-\t1\t60\t1\t40\t-\n"
        for port in range(1, 2001)
    ).encode()


def replay(folder, source, rate, seconds):
    """Append `rate` flows a second to a log, and a scan by a new host every three seconds."""
    (log := folder / f"live-{rate}.log").touch()
    process = started(folder, log, f"{rate}.db")
    with Store(folder / f"{rate}.db") as store, source.open("rb") as lines, log.open("ab") as out:
        while not store.get("health"):
            time.sleep(TICK)
        began, waiting, delays, memory, behind, written = time.monotonic(), {}, [], [], [], -8
        for tick in range(round((seconds + 10) / TICK)):
            if tick < seconds / TICK:
                rows = list(islice(lines, round(rate * TICK)))
                written += len(rows)
                if tick % 30 == 15:
                    rows.append(scan(host := f"10.20.200.{tick // 30}", float(rows[-1].split()[0])))
                    written, waiting[host] = written + 2000, time.monotonic()
                out.write(b"".join(rows))
                out.flush()
                behind.append((written - store.get("read", [0])[0]) / rate)
                memory += [megabytes(process)] * (tick % 100 == 99)
            elif not waiting:
                break
            for host in [host for host in waiting if store.incidents.queue(host=host)]:
                delays.append(time.monotonic() - waiting.pop(host))
            time.sleep(max(began + (tick + 1) * TICK - time.monotonic(), 0))
    process.kill()
    process.wait()
    print(f"{rate:,} flows a second for {seconds} s")
    print(f"  unread: at most {max(behind):.1f} s of input, at the end {behind[-1]:.1f} s")
    print(f"  MB every 10 s: {memory}")
    print(
        f"  evidence to store: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s"
        f" of {len(delays)}; never raised {len(waiting)}"
    )


def pace(folder):
    day = prepared(folder, hosts=500, days=1)
    copies = range(RATE * SECONDS // len(day) + 1)
    flows = pl.concat(day.with_columns(pl.col("start").dt.offset_by(f"{n}d")) for n in copies)
    write_zeek(flows, source := folder / "all.log")
    print(f"Simulated: {len(day):,} flows a day, repeated on {len(copies)} days")
    began = time.monotonic()
    assert started(folder, source, "once.db", "--once").wait() == 0
    print(f"Catching up: {len(flows) / (time.monotonic() - began):,.0f} flows a second")
    replay(folder, source, RATE, SECONDS)
    replay(folder, source, 1_000, 20)


def crowd(folder):
    """A pass scores the whole day so far, so the delay grows with the day's size."""
    write_zeek(day := prepared(folder, hosts=2000, days=1), source := folder / "all.log")
    print(f"Simulated: one day of {len(day):,} flows")
    replay(folder, source, RATE, len(day) // RATE)


def standing(path):
    with Store(path) as store:
        return {e.incident.id: e.incident for e in store.incidents.every(["open"])}


def kills(folder):
    """The log grows between runs. Each is killed up to 0.6 s after it has started to follow."""
    write_zeek(exam := prepared(folder, hosts=60, days=2), log := folder / "conn.log")
    assert started(folder, log, "unbroken.db", "--once").wait() == 0
    data, chance = log.read_bytes(), random.Random(0)
    cuts = [0, *sorted(chance.sample(range(len(data)), KILLS - 1)), len(data)]
    log.write_bytes(b"")
    with Store(folder / "killed.db") as store, log.open("ab", buffering=0) as out:
        for n in range(KILLS):
            out.write(data[cuts[n] : cuts[n + 1]])
            store.put("setup", None)
            process = started(folder, log, "killed.db")
            while not store.get("setup") and process.poll() is None:
                time.sleep(0.005)
            time.sleep(chance.random() ** 2 * 0.6)
            assert process.poll() is None
            process.kill()
            process.wait()
        assert started(folder, log, "killed.db", "--once").wait() == 0
        kept = sum(store.flows.days().values())
    killed, unbroken = standing(folder / "killed.db"), standing(folder / "unbroken.db")
    print(f"{KILLS} kills: {kept:,} of {len(exam):,} simulated flows kept")
    print(f"  {len(killed)} incidents, unbroken {len(unbroken)}; identical: {killed == unbroken}")


if __name__ == "__main__":
    for part in (pace, crowd, kills):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
