"""Only a datagram's first fragment has ports. The others borrow its key, or wait for it."""

import numpy as np

from firstsight.capture.jit import Array, Record, helper
from firstsight.capture.records import PACKET, TCP, V6, copy_key, digest, protocol

_PLACES = 1 << 16
_PATIENCE = 30_000_000
_FREE, _WAITING, _KNOWN = range(3)
_DATAGRAM = np.dtype([("packet", PACKET), ("id", "i8"), ("state", "i8")], align=True)


def new_table() -> Array:
    return np.zeros(_PLACES, _DATAGRAM)


def orphans(table: Array) -> Array:
    """The fragments whose first never came, as packets without ports."""
    packets = table["packet"][table["state"] == _WAITING]
    return packets[np.argsort(packets["time"], kind="stable")]


@helper
def identify(packet: Record, datagram: int) -> int:
    """A number for the datagram. In IPv6 only the first fragment is sure of the protocol."""
    rest = packet.rest
    packet.rest = datagram << 1 | (rest & V6 != 0)
    number = digest(packet, 1) << 30 ^ digest(packet, 2)
    packet.rest = rest
    return number


@helper
def _absorb(packet: Record, size: int, payload: int, first: Record) -> None:
    """An inner IP header gave the whole length already, and TCP's payload goes by sequence."""
    if not first.tunnelled:
        packet.size += size
        packet.payload += 0 if protocol(first) == TCP else payload


@helper
def place(table: Array, number: int, later: bool, out: Array, count: int) -> int:
    """Deal with the fragment at `out[count]`, and return the new count."""
    entry, packet = table[number % _PLACES], out[count]
    held = entry.packet
    if entry.id != number or abs(packet.time - held.time) > _PATIENCE:
        if entry.state == _WAITING:
            out[count + 1] = packet
            out[count] = held
            count += 1
            packet = out[count]
        entry.id, entry.state = number, _FREE
    if not later:
        if entry.state == _WAITING:
            packet.count += held.count
            packet.time = min(packet.time, held.time)
            _absorb(packet, held.size, held.payload, packet)
        entry.packet, entry.state = packet, _KNOWN
        return count + 1
    if entry.state == _KNOWN:
        size, payload = packet.size, packet.payload
        copy_key(held, packet)
        packet.side, packet.size, packet.payload = held.side, 0, 0
        _absorb(packet, size, payload, held)
        return count + 1
    if entry.state == _WAITING:
        held.count += 1
        held.size += packet.size
        held.payload += packet.payload
    else:
        packet.at = packet.end = 0
        entry.packet, entry.state = packet, _WAITING
    return count
