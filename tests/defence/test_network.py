import pytest

from firstsight.defence.generated import random_network
from firstsight.defence.network import INTERNET, Network
from firstsight.errors import InputError

MODEL = """
protected = ["10.0.0.1"]
[[assets]]
name = "web"
addresses = ["10.0.1.5"]
zone = "dmz"
value = 4
services = [{ name = "http", port = "80/TCP", vulnerabilities = ["CVE-2000-0001"] }]
[[assets]]
name = "desks"
addresses = ["10.0.0.0/16"]
services = [{ name = "smb", port = "tcp/445" }, { name = "rdp", port = "tcp/3389" }]
[[reach]]
from = ["internet", "desks"]
to = "dmz"
[[reach]]
from = "10.0.1.5"
to = "10.0.0.0/24"
ports = "tcp/445"
"""


def load(tmp_path, text=MODEL):
    (tmp_path / "n.toml").write_text(text)
    return Network.load(tmp_path / "n.toml")


def test_rules_name_assets_zones_and_ranges(tmp_path):
    links = {(source, a.name, s.port) for source, a, s in load(tmp_path).links()}
    assert links == {
        (INTERNET, "web", "tcp/80"),
        ("desks", "web", "tcp/80"),
        ("web", "desks", "tcp/445"),
    }


def test_the_narrowest_range_holds_an_address(tmp_path):
    network = load(tmp_path)
    assert [network.asset_at(a).name for a in ("10.0.1.5", "10.0.1.6")] == ["web", "desks"]
    assert [network.asset_at(a) for a in ("10.1.0.1", "::1", "aa:bb")] == [None] * 3


def test_default_measures_scale_and_spare_the_protected(tmp_path):
    own = '[[countermeasures]]\nname="waf"\naction="watch"\nasset="web"\n'
    own += 'service="tcp/80"\ncost=1\ncatch=1'
    costs = {m.name: m.cost for m in load(tmp_path, MODEL + own).measures()}
    assert costs["isolate web"] == 1 + 1.5 * 4
    assert {"waf", "patch CVE-2000-0001 on web tcp/80"} <= costs.keys()
    assert not {"isolate desks", "watch web tcp/80"} & costs.keys()


def test_a_missing_score_is_reported_and_is_not_zero(tmp_path, caplog):
    (flaw,) = load(tmp_path).assets[0].services[0].vulnerabilities
    assert (flaw.impact, flaw.probability, flaw.scored) == (10, 0.75, False)
    assert "CVE-2000-0001" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("value", "valeu", "n.toml, assets 'web', valeu: unknown key"),
        ("80/TCP", "80", "services 'http', port: '80' is not a port"),
        ("value = 4", "value = nan", "value"),
        ('to = "dmz"', 'to = "dzm"', "reach 1: 'dzm' matches no asset"),
        ('ports = "tcp/445"', 'ports = "tcp/44"', "reach 2: nothing .* tcp/44"),
        ('name = "desks"', 'name = "web"', "'web' is already in use"),
        ("10.0.0.0/16", "10.0.0.5/16", "host bits"),
        ('"CVE-2000-0001"', '{ id = "x", cvss = "9.8" }', "not a CVSS vector"),
        ("protected", "costs.watch.catch = 1\nprotected", "costs, watch: give its cost"),
        ("protected", "feeds = ['gone.json']\nprotected", "gone.json: cannot be read"),
        ("protected =", "protected", "not valid TOML"),
    ],
)
def test_a_fault_names_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, MODEL.replace(old, new))


@pytest.mark.parametrize(
    "network", [Network.example(), *(random_network(n, n) for n in (1, 2, 30))]
)
def test_the_internet_has_a_path_to_every_asset(network):
    reached, links = {INTERNET}, network.links()
    for _ in network.assets:
        reached |= {asset.name for source, asset, _ in links if source in reached}
    assert len(reached) == len(network.assets) + 1
    assert sum(asset.goal for asset in network.assets) == 1


def test_random_networks_repeat_and_have_the_edges_asked_for():
    assert random_network(9, 1) == random_network(9, 1) != random_network(9, 2)
    links = random_network(1000, 0, 10_000).links()
    assert 10_000 <= sum(1 + len(service.vulnerabilities) for *_, service in links) <= 10_002
