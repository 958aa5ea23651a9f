"""What each end of a connection has sent, who is the client, and when the connection is over."""

import numpy as np

from firstsight.capture.decode import REPLY
from firstsight.capture.jit import Record, helper, signed
from firstsight.capture.records import (
    ACK,
    FIN,
    ICMP,
    ICMP6,
    PORTS,
    RST,
    SCTP,
    SYN,
    TCP,
    UDP,
    V6,
    port,
    protocol,
)  # fmt: skip

SPOKE, OPENED, ACCEPTED, ACKED, FINISHED, RESET, COUNTING = (1 << bit for bit in range(7))
"""The bits of `seen`. The last says that `seq` has been set."""

_SECOND = 1_000_000
ACTIVE = 3600 * _SECOND
_TCP_IDLE, _TCP_OVER = 300 * _SECOND, 5 * _SECOND
_DNS_IDLE, _OTHER_IDLE = 10 * _SECOND, 60 * _SECOND
_MAX_GAP = 1 << 26

_SERVICES = (
    21, 22, 23, 25, 53, 67, 80, 88, 110, 123, 135, 139, 143, 161, 389, 443, 445, 465, 514, 547, 587,
    636, 853, 993, 995, 1194, 1433, 1521, 1812, 1883, 1900, 2049, 3128, 3306, 3389, 3478, 5060,
    5222, 5353, 5355, 5432, 5900, 5985, 6379, 6667, 8000, 8080, 8443, 8883, 9200, 27017,
)  # fmt: skip
_RANK = np.digitize(np.arange(1 << 16), [0, 1024, 32768]).astype(np.uint8)
"""The lower a port's rank, the more likely it is a server's."""
_RANK[list(_SERVICES)] = 0


def tcp_state(client: int, server: int) -> str:
    """Zeek's `conn_state`. A client that acknowledged something was answered, seen or not."""
    knocking = client & (OPENED | ACKED) == OPENED and not server & (ACCEPTED | ACKED)
    if server & RESET:
        return "REJ" if knocking else "RSTR" if client else "RSTRH"
    if knocking and not server:
        return "RSTOS0" if client & RESET else "SH" if client & FINISHED else "S0"
    if not client:
        return "SHR" if server & FINISHED else "OTH"
    if not server:
        return "OTH"
    if client & RESET:
        return "RSTO"
    if client & FINISHED:
        return "SF" if server & FINISHED else "S2"
    if server & FINISHED:
        return "S3"
    return "S1" if client & OPENED and server & ACCEPTED else "OTH"


@helper
def certain_client(packet: Record) -> int:
    """The client's side, if the first packet proves it, and otherwise -1."""
    side, kind = signed(packet.side), protocol(packet)
    if packet.flags & SYN:
        return side ^ (packet.flags & ACK != 0)
    high, low = (packet.a_high, packet.a_low) if side else (packet.b_high, packet.b_low)
    if high >> 56 == -1 if packet.rest & V6 else low >> 28 == 14 or low == 0xFFFFFFFF:
        return side  # a group of hosts is no client
    if kind in (ICMP, ICMP6) and packet.rest & PORTS:
        return side ^ signed(REPLY[int(kind == ICMP6), port(packet, side) & 0xFF])
    return -1


@helper
def likely_client(row: Record) -> int:
    """The client's side as the ports suggest it, or -1."""
    a, b = _RANK[port(row, 0)], _RANK[port(row, 1)]
    # UDP's first packet is mostly the real first, so only a well-known port outweighs it.
    if a == b or (protocol(row) not in (TCP, SCTP) and min(a, b) > 1):
        return -1
    return int(b > a)


@helper
def _closed(flow: Record) -> bool:
    return (flow.seen[0] | flow.seen[1]) & RESET != 0 or flow.seen[0] & flow.seen[1] & FINISHED != 0


@helper
def patience(flow: Record) -> int:
    """How long a silence ends the flow."""
    if protocol(flow) == TCP:
        either = flow.seen[0] | flow.seen[1]
        unanswered = either & (OPENED | ACCEPTED | ACKED) == OPENED
        return _TCP_OVER if unanswered or _closed(flow) else _TCP_IDLE
    return _DNS_IDLE if protocol(flow) == UDP and port(flow, 1 - flow.client) == 53 else _OTHER_IDLE


@helper
def reopens(flow: Record, packet: Record) -> bool:
    """Whether this is the SYN of a new connection on the same ports."""
    if packet.flags & (SYN | ACK) != SYN:
        return False
    if _closed(flow):
        return True
    if packet.side == flow.client and flow.seen[packet.side] & OPENED:
        return packet.seq != flow.first_seq
    return (flow.seen[0] | flow.seen[1]) & ACKED != 0


@helper
def follow_tcp(flow: Record, packet: Record) -> int:
    """Note a segment's flags, and return how far it advances the data: 0 if it is a repeat."""
    side, flags = packet.side, packet.flags
    seen = signed(flow.seen[side]) | (FINISHED if flags & FIN else 0)
    if flags & RST:
        seen |= RESET
    elif flags & SYN:
        seen |= ACCEPTED if flags & ACK else OPENED
        if side == flow.client:
            flow.first_seq = packet.seq
    elif flags & ACK:
        seen |= ACKED
    fresh = 0
    if (packet.payload or flags & SYN) and not flags & RST:
        end = signed(packet.seq) + packet.payload + (flags & SYN != 0)
        fresh = signed(np.int32(end - signed(flow.seq[side])))
        if not flags or not seen & COUNTING or abs(fresh) > _MAX_GAP:
            fresh = packet.payload
        if fresh >= 0:
            flow.seq[side] = end
        seen |= COUNTING
    flow.seen[side] = seen
    return max(fresh, 0)
