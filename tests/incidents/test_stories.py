import polars as pl
from made import flows, judged

from firstsight.incidents.evidence import evidence_of
from firstsight.incidents.stories import story


def told(today, kind):
    scored = judged(today, flows(range(0, 3000, 100))).with_columns(score=9.0)
    return story(evidence_of(scored, 0).with_columns(kind=pl.lit(kind)))


def test_one_flow_is_once():
    happened = told(flows([0], dst_port=22), "new service").happened
    assert happened == "10.0.0.7 used tcp/22 with 203.0.113.9, once."


def test_unanswered_multicast_has_not_failed():
    def happened(server):
        today = flows(range(0, 6000, 600), dst_ip=server, protocol="udp", state="S0")
        return told(today, "beacon").happened

    assert happened("239.255.255.250").endswith("10 times, every 10 minutes.")
    assert happened("192.0.2.1").endswith("; no attempt succeeded.")


def test_a_port_scan_is_set_against_the_usual_number_of_ports():
    scan = told(flows(range(50), dst_port=range(1, 51), state="REJ"), "port scan")
    assert scan.happened == "10.0.0.7 tried 50 ports on 203.0.113.9; no attempt succeeded."
    assert scan.normal == ["Up to about 1 port a day is usual between two hosts."]
