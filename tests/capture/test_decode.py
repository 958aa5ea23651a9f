import gzip
import ipaddress
import itertools
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from capture.packets import (
    A6,
    B6,
    EPOCH,
    A,
    B,
    ethernet,
    fragments,
    icmp,
    ip,
    over_udp,
    pcap,
    sections,
    tcp,
    udp,
    wrappings,
)

from firstsight.errors import InputError

KEY = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "packets", "bytes", "src_payload")


@pytest.mark.parametrize("name", wrappings(udp()))
def test_layers_and_tunnels_give_the_inner_flow(meter, name):
    link, frame = wrappings(udp())[name]
    assert meter(pcap([frame], link)).select(KEY).rows() == [(A, 50000, B, 7000, "udp", 1, 33, 5)]


def test_a_tunnel_with_no_ip_inside_is_a_flow_itself(meter):
    arp = over_udp(4789, "08000000 00000100", ethernet(bytes(28), 0x0806))
    assert meter(pcap([arp], 1))["dst_port"].to_list() == [4789]


def test_extension_headers(meter):
    body = bytes([60, 0, *[0] * 6, 51, 1, *[0] * 14, 17, 1, *[0] * 10]) + udp()[20:]
    flows = meter(pcap([ip(A6, B6, 0, body)]))
    assert flows.select(KEY).rows() == [(A6, 50000, B6, 7000, "udp", 1, 89, 5)]


@pytest.mark.parametrize("hosts", [(A, B), (A6, B6)])
def test_fragments_join_their_flow_in_any_order(meter, hosts):
    pieces = fragments(hosts, bytes(100))
    for order in itertools.permutations(pieces):
        wanted = (hosts[0], 50000, hosts[1], 7000, "udp", 3, sum(map(len, pieces)), 100)
        assert meter(pcap(order)).select(KEY).rows() == [wanted]
    assert meter(pcap(pieces[1:])).select("src_port", "packets").rows() == [(None, 2)]


@pytest.mark.parametrize(("order", "nano"), list(itertools.product("<>", [False, True])))
def test_byte_order_resolution_snap_length_and_packing_change_nothing(meter, order, nano):
    packets = [(0.25, tcp("S")), (1.5, tcp("A", 1, bytes(900)))]
    flows = meter(gzip.compress(pcap(packets, order=order, nano=nano, snap=40)))
    assert flows.equals(meter(pcap(packets)))
    assert flows["start"][0].timestamp() == EPOCH + 0.25
    assert flows.select("duration", "src_bytes", "src_payload").rows() == [(1.25, 980, 900)]


def test_pcapng_sections_interfaces_and_clocks(meter, caplog):
    times = meter(sections())["start"].dt.epoch("us") - EPOCH * 10**6
    assert times.to_list() == [1, 1_500_000, 2_000_000, 2_000_000]
    assert "1 packet without a time" in caplog.text


def test_joined_files(meter):
    flows = meter(pcap([udp()]) + pcap([ethernet(udp())], 1, ">", nano=True))
    assert flows["packets"].to_list() == [2]


def test_a_cut_or_damaged_capture_gives_what_it_holds(meter, caplog):
    assert meter(pcap([udp()] * 3)[:-1])["packets"].to_list() == [2]
    assert "is cut short at byte 122" in caplog.text
    assert meter(pcap([udp()]) + b"\xff" * 99)["packets"].to_list() == [1]
    assert "is damaged" in caplog.text
    assert "at byte 73" in caplog.text


def test_a_capture_with_no_ip_is_refused(meter):
    with pytest.raises(InputError, match=r"holds no IP packets$"):
        meter(pcap([ethernet(bytes(28), 0x0806)], 1))
    with pytest.raises(InputError, match="1 packet of link type 127"):
        meter(pcap([bytes(60)], 127))


def test_addresses_are_canonical(meter):
    rng = random.Random(0)
    patterns = itertools.product([0, 1], repeat=8)
    six = [":".join(f"{on * rng.choice([1, 0xAB, 0xA00, 0xFE80]):x}" for on in p) for p in patterns]
    four = [f"{n}.0.{255 - n}.100" for n in range(256)]
    packets = [ip(a, a, 50, bytes(8)) for a in six + four]
    wanted = [str(ipaddress.ip_address(a)) for a in six + four]
    assert meter(pcap(packets))["src_ip"].to_list() == wanted


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_community_ids_and_counts_agree_with_tshark(meter, tmp_path):
    rng, packets = random.Random(0), [ip(A, B, 253, bytes(8))]
    for hosts in [(A, B), (B, A), (A, A), (A6, B6), ("fe80::1", A6)]:
        packets += [icmp(*hosts, kind, 1) for kind in (8, 0, 13, 128, 129, 135, 136, 200)]
        for _ in range(30):
            ports = rng.randrange(40000, 40004), rng.randrange(40000, 40004)
            packets.append(udp(ports=ports, hosts=hosts))
            packets.append(tcp("A", back=rng.random() < 0.5, ports=ports, hosts=hosts))
    flows = meter(pcap(packets))
    fields = ["--enable-protocol", "communityid", "-T", "fields", "-e", "communityid"]
    command = ["tshark", "-r", tmp_path / "capture", *fields]
    theirs = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    ours = [name for name, n in flows.select("community_id", "packets").rows() for _ in range(n)]
    assert sorted(ours) == sorted(theirs)


def test_damaged_captures_stay_within_bounds():
    tests = Path(__file__).parents[1]
    env = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-m", "capture.fuzz", "20"], cwd=tests, env=env, check=True)
