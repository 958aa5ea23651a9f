"""A finding in plain words: what happened, and what was normal."""

from typing import Any, NamedTuple

import polars as pl

from firstsight import words
from firstsight.incidents.evidence import BORROWED
from firstsight.words import count

Row = dict[str, Any]


class Story(NamedTuple):
    happened: str
    normal: list[str]


def story(finding: pl.DataFrame) -> Story:
    """`finding` holds one actor's evidence of one kind and subject, the strongest first."""
    if finding["kind"][0] in BORROWED:
        flows = finding["flows"].sum()
        ours = "Its flows alone did not stand out." if flows else "No flow in the input matches it."
        return Story(finding["told"][0], [ours])
    finding = _as_people_know_them(finding)
    row = finding.row(0, named=True)
    actor, service, flows = row["actor"], row["service"], int(finding["flows"].sum())
    targets = finding["target"].unique(maintain_order=True)
    whom = f"{targets[0]} on {service}"
    times = "once" if flows == 1 else count(flows, "time")
    # Multicast is never answered, so its silence is no failure.
    failed = "" if row["direction"] == "multicast" else _failed(finding)
    match row["kind"]:
        case "beacon":
            every = f", every {words.span(row['period'])}" if row["clockwork"] > 0.4 else ""
            happened = f"{actor} contacted {whom} {times}{every}{failed}."
            return Story(happened, [_peer(row), _recurrence(row), *_service(row)])
        case "scan" | "fan-out" | "lateral movement":
            where = "internal " if row["direction"] == "internal" else ""
            reached = count(len(targets), f"new {where}address", f"new {where}addresses")
            happened = f"{actor} contacted {reached} on {service}{failed}."
            return Story(happened, _service(row) or [_reach(row, "it contacted")])
        case "fan-in":
            happened = (
                f"{count(len(targets), 'new client')} contacted {actor} on {service}{failed}."
            )
            return Story(happened, _service(row) or [_reach(row, "it was contacted by")])
        case "port scan":
            ports = count(finding["service"].n_unique(), "port")
            on = targets[0] if len(targets) == 1 else count(len(targets), "host")
            most = count(max(row["band_sweep"], row["usual_sweep"], 1), "port")
            normal = f"Up to about {most} a day is usual between two hosts."
            return Story(f"{actor} tried {ports} on {on}{failed}.", [normal])
        case "upload":
            sent, back = (words.size(int(finding[way].sum())) for way in ("sent", "received"))
            habit = _habit(words.size(row["expected_sent"]), row["expected_sent"])
            happened = f"{actor} sent {sent} to {whom}, and received {back}."
            return Story(happened, [_peer(row), *habit, *_service(row)])
        case "flood" | "failures":
            happened = f"{actor} opened {count(flows, 'connection')} to {whom}{failed}."
            usual = row["expected_flows" if row["kind"] == "flood" else "expected_failed"]
            noun = "connection" if row["kind"] == "flood" else "failure"
            return Story(happened, [_peer(row), *_habit(count(usual, noun), usual), *_service(row)])
        case "long connection":
            happened = f"{actor} held a connection to {whom} open for {words.span(row['longest'])}."
            lasted = row["expected_longest"]
            habit = [f"Up to about {words.span(lasted)} is usual there."] if lasted >= 1 else []
            return Story(happened, [_peer(row), *habit, *_service(row)])
        case "DNS tunnel":
            asked = words.size(int(finding["asked"].sum()))
            happened = f"{actor} looked up {asked} of long, ever-changing names under {targets[0]}."
            return Story(happened, [f"One of them was {row['peer_name']}.", _peer(row)])
        case "new service":
            whom = words.listing(targets, most=3)
            happened = f"{actor} used {service} with {whom}, {times}{failed}."
            return Story(happened, [*_service(row), _peer(row)])
    sizes = f"{words.size(row['sent'])} out and {words.size(row['received'])} back"
    happened = f"{actor} had {count(flows, 'connection')} with {whom}{failed}."
    odd = (
        f"No one habit is broken, but the mix is rare: {sizes}, over {words.span(row['longest'])}."
    )
    return Story(happened, [odd, _peer(row)])


def _as_people_know_them(finding: pl.DataFrame) -> pl.DataFrame:
    """Put "name (address)" in place of the identities, which may be devices and domains."""

    def known_as(end: str) -> pl.Expr:
        named = pl.format("{} ({})", f"{end}_name", f"{end}_ip")
        return (
            pl.when(pl.col("asked") > 0, end == "peer")
            .then(end)
            .otherwise(named.fill_null(pl.col(f"{end}_ip")))
        )

    host, peer, theirs = known_as("host"), known_as("peer"), pl.col("theirs")
    return finding.with_columns(
        actor=pl.when(theirs).then(peer).otherwise(host),
        target=pl.when(theirs).then(host).otherwise(peer),
        host=pl.coalesce("host_name", "host_ip"),
        peer=pl.when(pl.col("direction") == "outbound").then("peer").otherwise(peer),
    )


def _failed(finding: pl.DataFrame) -> str:
    share = int(finding["failed"].sum()) / int(finding["flows"].sum())
    if share == 1:
        return "; no attempt succeeded"
    return f"; {min(share, 0.99):.0%} of the attempts failed" if share >= 0.3 else ""


def _peer(row: Row) -> str:
    peer, host = row["peer"], row["host"]
    if not row["new"]:
        return "These two have talked before, but not like this."
    if row["pair_services"]:
        return f"{host} has dealt with {peer} before, but not on {row['service']}."
    if row["peer_hosts"]:
        return f"{peer} is new to {host}; {count(row['peer_hosts'], 'other host')} knew it."
    others = f", and {count(row['crowd'] - 1, 'other')} did that day" if row["crowd"] > 1 else ""
    return f"No host dealt with {peer} in the baseline{others}."


def _recurrence(row: Row) -> str:
    sizes = ", with flows of nearly one size" if row["sameness"] > 0.5 else ""
    usual = max(row["expected_spells"], 1)
    return (
        f"It was active in {count(row['spells'], 'five-minute spell')} of a day{sizes}; "
        f"up to about {usual:,.0f} is usual for such a conversation."
    )


def _habit(amount: str, expected: float) -> list[str]:
    return (
        [f"Up to about {amount} a day is usual for such a conversation."] if expected >= 1 else []
    )


def _reach(row: Row, verb: str) -> str:
    most = count(row["own_peers"], "address", "addresses")
    return f"In the baseline {verb} at most {most} a day on {row['service']}."


def _service(row: Row) -> list[str]:
    if not row["host_peers"]:
        return [f"{row['host']} was not in the baseline."]
    if row["own_peers"]:
        return []
    users = count(row["service_hosts"], "other host") if row["service_hosts"] else "no other host"
    return [f"{row['service']} is new for {row['host']}; {users} used it in the baseline."]
