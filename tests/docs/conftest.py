import shutil
from contextlib import chdir, closing

import pytest
from docs.shell import Shell

from docs import made_site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with chdir(folder):
        return folder, made_site.make()


@pytest.fixture
def shell(site, tmp_path, monkeypatch):
    """A shell in a fresh copy of the site, which is also this process's working folder."""
    monkeypatch.chdir(shutil.copytree(site[0], tmp_path / "site", symlinks=True))
    with closing(Shell(tmp_path)) as opened:
        yield opened
    shutil.rmtree(tmp_path / "site")
