"""What flows and scans have shown of a network, by address."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Listener:
    """A port that answered."""

    name: str | None = None
    software: str | None = None
    scanned: bool = False
    clients: set[str] = field(default_factory=set)
    """Addresses of the network's own hosts, and `INTERNET`."""
    cves: dict[str, str] = field(default_factory=dict)
    """Each CVE, and why it is suspected."""


@dataclass
class Host:
    name: str | None = None
    ports: dict[str, Listener] = field(default_factory=lambda: defaultdict(Listener))


@dataclass
class Survey:
    hosts: dict[str, Host] = field(default_factory=lambda: defaultdict(Host))
    protected: dict[str, str] = field(default_factory=dict)
    """Each address, and its role."""
