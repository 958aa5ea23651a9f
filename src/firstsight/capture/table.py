"""The flow table. Packets alone drive it, so its output is the same however they are batched."""

import secrets
from typing import NamedTuple

import numpy as np

from firstsight.capture import names, states
from firstsight.capture.jit import Array, Bytes, Record, helper, kernel, prefetch, signed
from firstsight.capture.records import (
    ANSWER,
    FLOW,
    NAME,
    PORTS,
    TCP,
    UDP,
    copy_key,
    digest,
    port,
    protocol,
)  # fmt: skip

_SWEEP = 4  # slots looked at for each packet, in search of flows that have timed out
_CANDIDATES = 16
_AHEAD = 8
_NEVER = (1 << 63) - 1
_MEMORY = 1 << 20
_LOW = 0xFFFFFFFF
_ROW = FLOW.itemsize
_COUNTS = ("used", "free", "cursor", "evicted", "flows", "flow_text", "answers", "answer_text")
_STATE = np.dtype([(name, "i8") for name in ("seed", *_COUNTS)])


class Table(NamedTuple):
    state: Array
    places: Array
    """Open addressing: a flow's hash in the high half, its slot + 1 in the low, or 0."""
    flows: Array
    deadlines: Array
    names: Bytes
    free: Array
    clients: Array
    """Who was the client of a flow that ended, where the ports would not tell."""


class Output(NamedTuple):
    """Each text has one line for each row. The table's state says how much is filled."""

    flows: Array
    flow_text: Bytes
    answers: Array
    answer_text: Bytes


def new_table(capacity: int) -> Table:
    """Memory is taken only as slots come into use."""
    state = np.zeros(1, _STATE)
    state["seed"] = secrets.randbits(63)  # so that no traffic can be made to collide
    return Table(
        state,
        np.zeros(2 << (capacity - 1).bit_length(), np.int64),
        np.zeros(capacity + 1, FLOW),
        np.empty(capacity, np.int64),
        np.empty(capacity * NAME, np.uint8),
        np.empty(capacity, np.int32),
        np.zeros(_MEMORY, np.uint32),
    )


def new_output(rows: int) -> Output:
    flows, answers = rows + _SWEEP + 2, rows + names.MAX_ANSWERS
    return Output(
        np.empty(flows, FLOW),
        np.empty(flows * NAME, np.uint8),
        np.empty(answers, ANSWER),
        np.empty(answers * NAME, np.uint8),
    )


@helper
def _emit(flow: Record, name: Bytes, at: int, state: Record, rows: Array, text: Bytes) -> None:
    rows[state.flows] = flow
    state.flows += 1
    whole = flow.query_bytes or flow.hello_step == names.NAMED
    length, start = signed(flow.name_length) if whole else 0, state.flow_text
    for index in range(length):
        text[np.uint64(start + index)] = name[np.uint64(at + index)]
    text[start + length] = 10
    state.flow_text = start + length + 1


@helper
def _retire(table: Table, slot: int, out: Output) -> None:
    state, flow, places = table.state[0], table.flows[slot], table.places
    _emit(flow, table.names, slot * NAME, state, out.flows, out.flow_text)
    if states.likely_client(flow) != flow.client:
        mark = digest(flow, 3)
        table.clients[mark % _MEMORY] = digest(flow, 4) & ~3 | 2 | flow.client
    table.deadlines[slot] = _NEVER
    table.free[state.free] = slot
    state.free += 1
    mask = len(places) - 1
    hole = flow.hash & mask
    while places[hole] & _LOW != slot + 1:
        hole = (hole + 1) & mask
    probe = (hole + 1) & mask
    while places[probe]:  # close the gap, so that no search stops short at it
        if (probe - (places[probe] >> 32)) & mask >= (probe - hole) & mask:
            places[hole], hole = places[probe], probe
        probe = (probe + 1) & mask
    places[hole] = 0


@helper
def _find(places: Array, flows: Array, packet: Record) -> int:
    mask = len(places) - 1
    probe = packet.hash & mask
    while places[probe]:
        if places[probe] >> 32 & _LOW == packet.hash:
            slot = (places[probe] & _LOW) - 1
            flow = flows[slot]
            a = (flow.a_high ^ packet.a_high) | (flow.a_low ^ packet.a_low)
            b = (flow.b_high ^ packet.b_high) | (flow.b_low ^ packet.b_low)
            if not a | b | (flow.rest ^ packet.rest):
                return slot
        probe = (probe + 1) & mask
    return -1


@helper
def _client(clients: Array, packet: Record) -> int:
    client = states.certain_client(packet)
    if client >= 0:
        return client
    remembered = signed(clients[digest(packet, 3) % _MEMORY])
    if remembered and remembered & ~3 == digest(packet, 4) & ~3:
        return remembered & 1
    client = states.likely_client(packet)
    return client if client >= 0 else signed(packet.side)


@helper
def _begin(table: Table, packet: Record) -> int:
    state, places = table.state[0], table.places
    if state.free:
        state.free -= 1
        slot = signed(table.free[state.free])
    else:
        slot = state.used
        state.used += 1
    prefetch(table.names, slot * NAME)
    table.flows[slot] = table.flows[-1]  # the last row stays blank
    flow = table.flows[slot]
    copy_key(packet, flow)
    flow.hash, flow.client = packet.hash, _client(table.clients, packet)
    flow.start = flow.last = packet.time
    mask = len(places) - 1
    probe = packet.hash & mask
    while places[probe]:
        probe = (probe + 1) & mask
    places[probe] = signed(packet.hash) << 32 | slot + 1
    return slot


@helper
def _carry_on(flow: Record, time: int) -> None:
    """Begin the next record of a long connection. Its direction, state and server name stay."""
    flow.start = flow.last = time
    for side in range(2):
        flow.packets[side] = flow.size[side] = flow.payload[side] = 0
    if flow.query_bytes:
        flow.query_bytes = flow.name_length = 0


@helper
def _nearest_its_end(deadlines: Array, cursor: int) -> int:
    best = cursor % len(deadlines)
    for step in range(1, _CANDIDATES):
        slot = (cursor + step) % len(deadlines)
        if deadlines[slot] < deadlines[best]:
            best = slot
    return best


@helper
def _fetch(table: Table, slot: int) -> None:
    for line in (0, 64, _ROW - 1):
        prefetch(table.flows, slot * _ROW + line)


@helper
def _sweep(table: Table, time: int, out: Output) -> None:
    """Retire the next few flows if they are over, and fetch what the following calls will need."""
    state, deadlines = table.state[0], table.deadlines
    first = state.cursor if state.cursor < state.used else 0
    state.cursor = min(first + _SWEEP, state.used)
    for slot in range(first, state.cursor):
        if slot + 64 < state.used:
            if deadlines[slot + 64] < time:
                _fetch(table, slot + 64)
                prefetch(table.names, (slot + 64) * NAME)
            if deadlines[slot + 32] < time:
                prefetch(table.places, (table.flows[slot + 32].hash & len(table.places) - 1) * 8)
        if deadlines[slot] < time:
            _retire(table, slot, out)


@kernel
def count(data: Bytes, packets: Array, table: Table, out: Output) -> int:
    """Add packets to their flows until `out` is full, and return how many were taken."""
    state, places, flows, deadlines = table.state[0], table.places, table.flows, table.deadlines
    mask = len(places) - 1
    for packet in packets:
        packet.hash = digest(packet, state.seed)
    for number in range(len(packets)):
        if state.flows + _SWEEP + 2 > len(out.flows):
            return number
        if state.answers + names.MAX_ANSWERS > len(out.answers):
            return number
        if number + 2 * _AHEAD < len(packets):
            prefetch(places, (packets[number + 2 * _AHEAD].hash & mask) * 8)
            coming = (places[packets[number + _AHEAD].hash & mask] & _LOW) - 1
            prefetch(deadlines, coming * 8)
            _fetch(table, coming)
            prefetch(data, packets[number + _AHEAD].at)

        packet = packets[number]
        time, side = packet.time, packet.side
        _sweep(table, time, out)

        slot = _find(places, flows, packet)
        if slot >= 0:
            flow = flows[slot]
            rewound = time < flow.start and time < flow.start - states.patience(flow)
            if time > deadlines[slot] or rewound or states.reopens(flow, packet):
                _retire(table, slot, out)
                slot = -1
            elif time - flow.start >= states.ACTIVE:
                _emit(flow, table.names, slot * NAME, state, out.flows, out.flow_text)
                _carry_on(flow, time)
        elif not state.free and state.used == len(deadlines):
            _retire(table, _nearest_its_end(deadlines, state.cursor), out)
            state.evicted += 1
        if slot < 0:
            slot = _begin(table, packet)

        flow, kind = flows[slot], protocol(packet)
        flow.start, flow.last = min(flow.start, time), max(flow.last, time)
        flow.packets[side] += packet.count
        flow.size[side] += packet.size
        flow.seen[side] |= states.SPOKE
        fresh = states.follow_tcp(flow, packet) if kind == TCP else packet.payload
        flow.payload[side] += fresh
        deadlines[slot] = flow.last + states.patience(flow)
        if packet.at < packet.end and packet.rest & PORTS and kind in (TCP, UDP):
            server = port(flow, 1 - flow.client)
            if server == 53 or (kind == UDP and server in (5353, 5355)):
                if fresh:
                    names.read_dns(
                        data, packet, flow, table.names, slot * NAME,
                        state, out.answers, out.answer_text,
                    )  # fmt: skip
            elif kind == TCP and side == flow.client and flow.hello_step < names.NAMED:
                names.read_hello(data, packet, flow, table.names, slot * NAME)
    return len(packets)


@kernel
def drain(table: Table, slot: int, out: Output) -> int:
    """Give out the open flows from `slot` on until `out` is full, and return the next slot."""
    state = table.state[0]
    while slot < state.used and state.flows < len(out.flows):
        if table.deadlines[slot] != _NEVER:
            _emit(table.flows[slot], table.names, slot * NAME, state, out.flows, out.flow_text)
        slot += 1
    return slot
