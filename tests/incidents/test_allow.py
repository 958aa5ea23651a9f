import ipaddress
import random
from datetime import UTC, datetime

import polars as pl
import pytest
from made import flows

from firstsight.errors import InputError
from firstsight.incidents.allow import MOST_BYTES, MOST_ENTRIES, AllowList
from firstsight.schema import conform

KINDS = ("beacon", "port scan", "unusual")
NOON = datetime(2026, 3, 5, 12, tzinfo=UTC)
SCHEMA = {
    "src_ip": pl.String,
    "dst_ip": pl.String,
    "protocol": pl.String,
    "dst_port": pl.UInt16,
    "kind": pl.String,
    "start": pl.Datetime("us", "UTC"),
}


def talks(*rows):
    return pl.DataFrame(list(rows), SCHEMA, orient="row")


TALKS = talks(
    ("10.0.0.5", "192.0.2.1", "tcp", 443, "beacon", NOON),
    ("10.0.1.5", "10.0.0.5", "udp", 53, "port scan", NOON),
    ("2001:db8::5", "2001:db8:1::1", "tcp", 8080, "beacon", NOON),
    ("00:11:22:33:44:55", "ff:ff:ff:ff:ff:ff", "llc", None, "unusual", NOON),
    ("10.0.2.2", "10.0.2.3", "icmp", 3, "port scan", NOON),
)


class Covering:
    """Both steps at once: mark the flows, then ask about the kind that each is suspected of."""

    def __init__(self, allowed):
        self.allowed = allowed

    def covers(self, frame):
        marked = frame.with_columns(bits=self.allowed.kinds_allowed(conform(frame)))
        return marked.select(self.allowed.covers(pl.col("bits"), pl.col("kind"))).to_series()


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "allow.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Covering(AllowList.load(path, KINDS))

    return load


def entry(*lines):
    return "\n".join(["[[allow]]", 'reason = "known"', *lines, ""])


@pytest.mark.parametrize(
    ("conditions", "covered"),
    [
        ('host = "10.0.0.5"', [0]),
        ('peer = "10.0.0.5"', [1]),
        ('network = "10.0.0.0/24"', [0, 1]),
        ('host = "0.0.0.0/0"', [0, 1, 4]),
        ('host = ["2001:DB8:0::5", " 10.0.1.0/24 "]', [1, 2]),
        ("port = 53", [1]),
        ('port = "1-443"', [0, 1]),
        ('port = [53, "8000 - 8080"]', [1, 2]),
        ('protocol = "TCP"', [0, 2]),
        ('kind = "Port Scan"', [1, 4]),
        ('kind = "beacon"\nport = 443', [0]),
        ('host = "10.0.0.5"\nprotocol = "udp"', []),
    ],
)
def test_every_condition_must_hold(load, conditions, covered):
    result = load(entry(conditions)).covers(TALKS)
    assert result.to_list() == [row in covered for row in range(TALKS.height)]


def test_any_entry_is_enough_in_a_file_saved_on_windows(load):
    text = (entry("port = 53") + entry("port = 443")).replace("\n", "\r\n")
    assert load(text.encode("utf-8-sig")).covers(TALKS).arg_true().to_list() == [0, 1]


def test_nothing_to_match(load):
    assert load("# none yet").covers(TALKS).to_list() == [False] * TALKS.height
    assert load(entry("port = 53")).covers(talks()).to_list() == []


@pytest.mark.parametrize("day", ["2026-03-05", '"2026-03-05"'])
def test_expiry_is_inclusive_and_noted_once(load, caplog, day):
    allowed = load(entry("port = 1") + entry("port = 443", f"expires = {day}"))
    times = (datetime(2026, 3, 5, 23, 59, 59, tzinfo=UTC), datetime(2026, 3, 6, tzinfo=UTC))
    frame = talks(*((*TALKS.row(0)[:-1], time) for time in times))
    assert allowed.covers(frame.head(1)).to_list() == [True]
    assert not caplog.messages
    for _ in range(2):
        assert allowed.covers(frame).to_list() == [True, False]
    (note,) = caplog.messages
    assert "allow.toml, entry 2 (known) lapsed after 2026-03-05" in note


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (entry(), "would silence everything"),
        (entry("expires = 2030-01-01"), "would silence everything"),
        (entry('hots = "10.0.0.1"'), "hots: unknown key; the keys are host"),
        ('[[allow]]\nport = 1\nreasons = "x"', "reasons: unknown key"),
        ("[[allow]]\nport = 1", "reason: is missing"),
        ('[[allow]]\nport = 1\nreason = " "', "reason: "),
        (entry('host = "printer"'), "host: 'printer' does not appear"),
        (entry('host = "10.0.0.5/8"'), "host bits set"),
        (entry("peer = 5"), "peer: 5 should be some text"),
        (entry("port = 1", "host = []"), "host: the list is empty"),
        (entry("port = 65536"), "port: 65536 is not a port"),
        (entry("port = true"), "port: True is not a port"),
        (entry('port = "90-80"'), "is not a port"),
        (entry('kind = "bacon"'), "'bacon' is not one of beacon, port scan"),
        (entry("port = 1", 'expires = "03/05/2026"'), "is not a date like"),
        (entry("port = 1", 'expires = "2026-02-30"'), "expires: day"),
        (entry("port = 1", 'expires = "a\\nb"'), "a\\nb is not a date"),
    ],
)
def test_a_bad_entry_is_named(load, second, cause):
    with pytest.raises(InputError, match=r"allow\.toml, entry 2: ") as error:
        load(entry("port = 1") + second)
    assert cause in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[[allow]]\nhost = 10.0.0.1", "not valid TOML.*line 2"),
        ("[allow]\nport = 1", "double brackets"),
        ("[[alow]]\nport = 1", "unknown key 'alow'"),
        ("x = " + "[" * 5_000, "nested too deeply"),
        (entry("# caf\xe9").encode("latin-1"), "not UTF-8"),
        ("#" * (MOST_BYTES + 1), "limit of 1.0 MB"),
        (entry("port = 1") * (MOST_ENTRIES + 1), "at most 2,000 entries"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named(load, content, cause):
    with pytest.raises(InputError, match=rf"allow\.toml: .*{cause}"):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml: cannot be read"):
        AllowList.load(tmp_path / "absent.toml", KINDS)


def test_ranges_agree_with_the_standard_library(load):
    rng = random.Random(0)
    bases = [ipaddress.ip_address("10.0.0.0"), ipaddress.ip_address("2001:db8::")]
    hosts = [rng.choice(bases) + rng.randrange(4_096) for _ in range(500)]
    ranges = [
        ipaddress.ip_network((host, host.max_prefixlen - rng.randrange(9)), strict=False)
        for host in hosts[:25]
    ]
    allowed = load("".join(entry(f'host = "{network}"') for network in ranges))
    frame = talks(*((str(host), *TALKS.row(0)[1:]) for host in hosts))
    assert allowed.covers(frame).to_list() == [any(h in r for r in ranges) for h in hosts]


def test_a_domain_covers_what_is_under_it_and_nothing_else(load):
    names = ["example.com", "a.b.example.com", "badexample.com", "example.com.evil.test", None]
    for column in ("dst_name", "query"):
        named = TALKS.with_columns(pl.Series(column, names))
        assert load(entry('domain = "*.Example.COM."')).covers(named).arg_true().to_list() == [0, 1]
    with pytest.raises(InputError, match="not a domain"):
        load(entry('domain = "https://example.com/"'))


def test_a_connection_joined_midway_is_matched_as_its_incident_shows_it(tmp_path):
    entry = '[[allow]]\nhost = "10.0.0.7"\npeer = "203.0.113.9"\nport = 443\nreason = "Backup"'
    (tmp_path / "allow.toml").write_text(entry)
    allowed = AllowList.load(tmp_path / "allow.toml", KINDS)
    ends = {"src_ip": "203.0.113.9", "src_port": 443, "dst_ip": "10.0.0.7", "dst_port": 50_000}
    backwards = flows([0, 1], **ends, state=["OTH", "SF"])
    assert (allowed.kinds_allowed(backwards) != 0).to_list() == [True, False]
