"""Packets and capture files, made by hand."""

import ipaddress
import struct

A, B, A6, B6 = "10.0.0.9", "9.1.2.3", "2001:db8::9", "2001:db8:0:1::1"
EPOCH = 1_700_000_000
_FLAGS = {"F": 1, "S": 2, "R": 4, "A": 16}


def ip(src, dst, protocol, body, fragment=0, ident=1):
    ends = ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    if ":" in src:
        return struct.pack(">IHBB", 6 << 28, len(body), protocol, 64) + ends + body
    head = struct.pack(">HHHHBBH", 0x4500, 20 + len(body), ident, fragment, 64, protocol, 0)
    return head + ends + body


def tcp(flags, seq=0, data=b"", back=False, ports=(50000, 443), hosts=(A, B)):
    order = -1 if back else 1
    bits = sum(_FLAGS[flag] for flag in flags)
    head = struct.pack(">HHIIBBHI", *ports[::order], seq % 2**32, 0, 0x50, bits, 9999, 0)
    return ip(*hosts[::order], 6, head + data)


def udp(data=b"hello", back=False, ports=(50000, 7000), hosts=(A, B)):
    order = -1 if back else 1
    head = struct.pack(">4H", *ports[::order], 8 + len(data), 0)
    return ip(*hosts[::order], 17, head + data)


def icmp(src, dst, kind, code=0):
    return ip(src, dst, 58 if ":" in src else 1, bytes([kind, code]) + bytes(22))


def ethernet(packet, kind=None):
    kind = kind or (0x0800 if packet[0] >> 4 == 4 else 0x86DD)
    return bytes([2] * 12) + struct.pack(">H", kind) + packet


def sized(data, width):
    return len(data).to_bytes(width) + data


def hello(name):
    extensions = (
        b"\0\x33" + sized(bytes(30), 2) + b"\0\0" + sized(sized(b"\0" + sized(name, 2), 2), 2)
    )
    body = b"\3\3" + bytes(32) + sized(bytes(8), 1) + b"\0\2\x13\1\1\0" + sized(extensions, 2)
    return b"\x16\3\1" + sized(b"\1" + sized(body, 3), 2)


def dns(name, *addresses):
    """A query, or with addresses a response that leads to them through a CNAME."""
    question = b"".join(sized(label, 1) for label in name.split(b".")) + b"\0\0\1\0\1"
    records = [(5, b"\3cdn\xc0\x0c")] if addresses else []
    records += [(28 if ":" in a else 1, ipaddress.ip_address(a).packed) for a in addresses]
    body = b"".join(struct.pack(">HHHI", 0xC00C, t, 1, 60) + sized(d, 2) for t, d in records)
    return struct.pack(">6H", 7, 0x8000 * bool(records), 1, len(records), 0, 0) + question + body


def pcap(packets, link=101, order="<", nano=False, snap=65535):
    """A packet may be (seconds, bytes); otherwise they are a millisecond apart."""
    unit = 10**9 if nano else 10**6
    parts = [struct.pack(order + "IHH8xII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, snap, link)]
    for n, item in enumerate(packets):
        when, data = item if isinstance(item, tuple) else (n / 1000, item)
        whole, part = divmod(round(when * unit), unit)
        head = struct.pack(order + "4I", EPOCH + whole, part, len(data[:snap]), len(data))
        parts.append(head + data[:snap])
    return b"".join(parts)


def block(order, kind, layout, *values, tail=b""):
    body = struct.pack(order + layout, *values) + tail + bytes(-len(tail) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(order, *interfaces):
    """Each interface is (link type, resolution, offset in seconds)."""
    return block(order, 0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1) + b"".join(
        block(order, 1, "H6xHHB3xHHq4x", link, 9, 1, resolution, 14, 8, offset)
        for link, resolution, offset in interfaces
    )


def enhanced(order, interface, ticks, data):
    return block(order, 6, "5I", interface, *divmod(ticks, 2**32), len(data), len(data), tail=data)


def gre(head, body):
    return ethernet(ip("1.1.1.1", "2.2.2.2", 47, bytes.fromhex(head) + body))


def over_udp(port, head, body):
    return ethernet(
        udp(bytes.fromhex(head) + body, ports=(50000, port), hosts=("1.1.1.1", "2.2.2.2"))
    )


def wrappings(p):
    """An IPv4 packet in every layer and tunnel that is decoded, with the link type."""
    h, e = bytes.fromhex, ethernet(p)
    return {
        "padded": (1, e + bytes(20)),
        "qinq": (1, ethernet(h("0001 8100 0002 0800") + p, 0x88A8)),
        "snap": (1, ethernet(h("aaaa03 000000 0800") + p, 100)),
        "mpls": (1, ethernet(h("00001040 00002140") + p, 0x8847)),
        "pseudowire": (1, ethernet(h("00002140 00000000") + e, 0x8847)),
        "pppoe": (1, ethernet(h("1100 0001") + sized(h("0021") + p, 2), 0x8864)),
        "ppp": (9, h("ff03 0021") + p),
        "cooked": (113, bytes(14) + h("0800") + p),
        "cooked2": (276, h("0800") + bytes(18) + p),
        "loopback": (0, h("02000000") + p),
        "ipip": (101, ip("1.1.1.1", "2.2.2.2", 4, p)),
        "4in6": (229, ip("::5", "::6", 4, p)),
        "gre": (1, gre("b000 0800" + "00" * 12, p)),
        "erspan1": (1, gre("0000 88be", e)),
        "erspan2": (1, gre("1000 88be 00000001 10" + "00" * 7, e)),
        "erspan3": (1, gre("1000 22eb 00000001 20" + "00" * 10 + "01" + "00" * 8, e)),
        "vxlan": (1, over_udp(4789, "08000000 00000100", e)),
        "geneve": (1, over_udp(6081, "0100 6558 00000100 00000000", e)),
    }


def fragments(hosts, data):
    """One UDP datagram in three pieces."""
    whole = udp(data, hosts=(A, B))[20:]
    pieces = [(0, whole[:40], 1), (40, whole[40:80], 1), (80, whole[80:], 0)]
    if ":" in hosts[0]:
        return [
            ip(*hosts, 44, struct.pack(">BxHI", 17, at | more, 5) + d) for at, d, more in pieces
        ]
    return [ip(*hosts, 17, d, more << 13 | at // 8) for at, d, more in pieces]


def sections():
    return (
        section("<", (1, 9, 0), (101, 0x80 | 10, EPOCH))
        + enhanced("<", 0, EPOCH * 10**9 + 1000, ethernet(udp(ports=(1, 1))))
        + block("<", 0xBAD, "I", 7)
        + enhanced("<", 1, 1536, udp(ports=(2, 2)))
        + section(">", (101, 3, 0))
        + enhanced(">", 0, (EPOCH + 2) * 1000, udp(ports=(3, 3)))
        + block(">", 3, "I", 33, tail=udp(ports=(4, 4)))
    )
