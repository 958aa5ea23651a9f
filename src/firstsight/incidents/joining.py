"""Other sensors' word, from `matching`, added to our own evidence."""

from collections.abc import Iterable, Iterator

import polars as pl

from firstsight import addresses
from firstsight.incidents.evidence import BORROWED, INCIDENT, SERVICE
from firstsight.incidents.incident import Incident, Sighting
from firstsight.incidents.matching import SLACK
from firstsight.read.sensors.alerts import MINOR, SERIOUS
from firstsight.schema import FAILED_STATES

ALONE = 0.5
"""How far above the threshold one sensor's serious word stands. Each further sensor adds its
grade: 1 if notable, and 2 if serious."""
MOST_SIGHTINGS = 5
"""Per sensor and incident."""

c = pl.col


def beside_evidence(seen: pl.DataFrame, evidence: pl.DataFrame) -> pl.DataFrame:
    """An alert that names only a host takes the key of what that host did most oddly just then."""
    seen = seen.with_row_index("n")
    named = pl.concat(
        evidence.filter(c("door") == "").select(
            "key",
            "score",
            "first",
            "last",
            "longest",
            "window",
            "peer",
            "service",
            who=c(name).str.to_lowercase(),
        )
        for name in ("host_ip", "host_name")
    )
    best = named.sort(-c("score"), "first", "peer", "service").group_by("who", "window").head(20)
    until = c("last") + pl.duration(seconds=c("longest").cast(pl.Int64)) + SLACK
    moved = (
        seen.filter(c("peer_ip").is_null())
        .select("n", "time", "window", who=c("host_ip").str.to_lowercase())
        .join(best, on=["who", "window"])
        .filter(c("time").is_between(c("first") - SLACK, until))
        .sort(-c("score"), "first", "peer", "service")
        .unique("n", keep="first")
    )
    return seen.update(moved.select("n", "key"), on="n").drop("n")


def joined(
    evidence: pl.DataFrame, seen: pl.DataFrame, floor: float, threshold: float
) -> pl.DataFrame:
    """`evidence` with agreement added to its scores, and a row for each serious word it lacks."""
    each = seen.group_by("key", "sensor").agg(c("grade").max())
    votes = each.group_by("key").agg(votes=c("grade").sum(), serious=c("grade").max() == SERIOUS)
    level = pl.when("serious").then(threshold + ALONE)
    ours = evidence.join(votes, on="key", how="left").with_columns(
        score=pl.max_horizontal(c("score") + c("votes").fill_null(0), level + c("votes") - 1),
        vouched=c("votes").fill_null(0) > MINOR,
    )
    alone = votes.filter("serious").join(evidence, on="key", how="anti")
    theirs = _conversations(seen.join(alone, on="key", how="semi")).join(alone, on="key")
    theirs = theirs.with_columns(
        score=level + c("votes") - SERIOUS, margin=pl.lit(threshold - floor), vouched=True
    )
    return pl.concat([ours, theirs], how="diagonal_relaxed")


def _conversations(seen: pl.DataFrame) -> pl.DataFrame:
    inbound = c("direction") == "inbound"
    shown = ("window", "direction", "host", "host_ip", "peer_ip", "host_name", "peer_name")
    order = (-c("grade"), "time", "what", "host_ip", "peer_ip")
    each = (
        seen.sort(*order)
        .group_by("key")
        .agg(
            c(*shown, "protocol", "port", "kind", "sensor", "what").first(),
            first=pl.min_horizontal("start", "time").min(),
            last=pl.max_horizontal("start", "time").max(),
            flows=c("row").drop_nulls().n_unique().cast(pl.Int64),
            dead=c("state").is_in(FAILED_STATES).fill_null(False).all(),
        )
    )
    service = pl.when(c("protocol").is_not_null()).then(SERVICE)
    actor = pl.when(inbound).then("peer_ip").otherwise("host_ip")
    target = pl.when(inbound).then("host_ip").otherwise("peer_ip")
    route = pl.concat_str(actor, " to " + target, " on " + service, ignore_nulls=True)
    who = c("sensor").str.to_titlecase()
    addressed = addresses.numbers(each["host_ip"]).is_not_null()
    return each.with_columns(
        service=service,
        dst_port=pl.when(c("protocol") != "icmp", c("port") >= 0).then("port"),
        door=pl.when(~inbound).then(pl.lit(""))
        .when("dead").then(pl.lit("closed"))
        .otherwise(service.fill_null("unknown")),
        actor=actor,
        subject="what",
        told=pl.format("{}, {}: {}.", who, route, c("what").str.strip_chars_end(".")),
        host_ip=pl.when(addressed).then("host_ip"),
        host_name=pl.when(addressed).then("host_name").otherwise("host_ip"),
    )  # fmt: skip


def citable(
    flows: Iterable[pl.DataFrame],
    unscored: Iterable[pl.DataFrame],
    raised: pl.DataFrame,
    seen: pl.DataFrame,
) -> Iterator[pl.DataFrame]:
    """Of a conversation that only others found odd, just the flows that they spoke of."""
    theirs = raised.filter(c("kind").is_in(BORROWED))["key"].implode()
    rows = seen["row"].drop_nulls().implode()
    borrowed, spoken_of = c("key").is_in(theirs), c("row").is_in(rows)
    yield from (chunk.filter(borrowed & spoken_of) for chunk in unscored)
    yield from (chunk.filter(~borrowed | spoken_of) for chunk in flows)


def with_sightings(
    incidents: list[Incident], raised: pl.DataFrame, seen: pl.DataFrame
) -> list[Incident]:
    """`incidents` were made from `raised`. Each now says who saw what, ourselves first."""
    raised = raised.with_columns(rank=pl.struct(INCIDENT).rle_id() + 1)
    ours = (
        raised.filter(~c("kind").is_in(BORROWED))
        .group_by("rank", what="kind", maintain_order=True)
        .agg(
            sensor=pl.lit("firstsight"),
            count=c("flows").sum(),
            first=c("first").min(),
            last=c("last").max(),
        )
    )
    theirs = (
        seen.join(raised.select("key", "rank"), on="key")
        .group_by("rank", "sensor", "what")
        .agg(
            c("grade").max(),
            c("source").min(),
            count=pl.len(),
            first=c("time").min(),
            last=c("time").max(),
        )
        .sort("grade", "count", "sensor", "what", descending=[True, True, False, False])
    )
    every = pl.concat([ours, theirs.drop("grade")], how="diagonal_relaxed")
    shown = every.filter(pl.int_range(pl.len()).over("rank", "sensor") < MOST_SIGHTINGS)
    of = shown.partition_by("rank", as_dict=True, include_key=False)
    return [
        incident.model_copy(
            update={"sightings": [Sighting(**row) for row in of[(incident.rank,)].to_dicts()]}
        )
        for incident in incidents
    ]
