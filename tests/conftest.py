from pathlib import Path

import pytest
from projects import Folder

from machop_pipeline.cli import main

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MACHOP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The public data sets and awkward cases, which live beside the checkout."""
    folder = CHECKOUT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def machop(capsys):
    """Runs the command in this process, and gives its exit status and stderr."""

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return status, capsys.readouterr().err

    return run


@pytest.fixture
def shops(tmp_path):
    """Two small CSV files in which left `00n` is right `0n`, for n from 1 to 6."""
    left, right = tmp_path / "left.csv", tmp_path / "right.csv"
    left.write_text(
        "id,name,street,town\n"
        "001,Harbour Street Bakery,14 Quillon Road,Varnholt\n"
        "002,Northfield Tyres and Brakes,220 Draxmoor Lane,Ostwick\n"
        "003,Pelliwick Animal Clinic,7 Jurrow Square,Ebbuck\n"
        "004,Zofferini Piano Works,91 Maudlow Road,Varnholt\n"
        "005,Gorsewheel Cycle Hire,38 Ilvermere Lane,Ostwick\n"
        "006,Ombrosa Dental Care,156 Thaxwold Square,Ebbuck\n"
        "007,Jokkavik Ski School,63 Ruzmont Road,Varnholt\n"
    )
    right.write_text(
        "id,name,street,town\n"
        "04,ZOFFERINI PIANO WORKS,91 Maudlow Road,Varnholt\n"
        "01,Harbour Street Bakery Ltd,14 Quillon Road,Varnholt\n"
        "06,Ombrosa Dental Care,156 Thaxwold Square,Ebbuck\n"
        "02,Northfield Tyres & Brakes,220 Draxmoor Lane,Ostwick\n"
        "08,Humbervane Tax Office,502 Kelzby Lane,Ostwick\n"
        "03,Pelliwick animal clinic,7 Jurrow Square,Ebbuck\n"
        "05,Gorsewheel Cycle Hire,38 Ilvermere Lane,Ostwick\n"
    )
    return left, right


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """A working directory that holds the example data."""
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)
