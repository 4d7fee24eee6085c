import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from projects import CHECKOUT, DATA, pairs_of

PACKAGE = CHECKOUT / "machop_pipeline"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pip(command, *arguments):
    # The dependencies and the build backend are those already installed.
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", command, *options, *arguments)


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder) for file in files if file.parent.name != "__pycache__"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Where a wheel and a git URL were installed, each made from what git would track."""
    folder = tmp_path_factory.mktemp("packaging")
    source = folder / "source"
    shutil.copytree(PACKAGE, source / PACKAGE.name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        if (CHECKOUT / name).exists():
            shutil.copy(CHECKOUT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Package")
    pip("install", "--target", folder / "git", f"git+{source.as_uri()}")
    pip("wheel", "--wheel-dir", folder, source)
    pip("install", "--target", folder / "wheel", *folder.glob("*.whl"))
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_is_complete_and_matches_outside_the_checkout(installed, route, tmp_path):
    site = installed / route
    kernels = str(installed / "kernels")
    environment = {**os.environ, "PYTHONPATH": str(site), "NUMBA_CACHE_DIR": kernels}
    options = {"cwd": tmp_path, "env": environment}
    where = "import machop_pipeline; print(machop_pipeline.__file__)"
    assert run(sys.executable, "-c", where, **options).startswith(str(site))
    assert files_in(site / PACKAGE.name) == files_in(installed / "source" / PACKAGE.name)

    inputs = [DATA / "catalogue.csv", DATA / "listings.csv"]
    run(sys.executable, site / "bin" / "machop", "match", *inputs, "--out", "out", **options)
    assert (
        len(pairs_of(tmp_path / "out/matches.csv") & pairs_of(DATA / "product_answers.csv")) > 180
    )


def test_every_import_is_a_declared_dependency():
    def canonical(requirement):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()

    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    declared = set(
        map(canonical, project["dependencies"] + project["optional-dependencies"]["dask"])
    )
    imported = set()
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])

    owners = packages_distributions()
    outside = imported - sys.stdlib_module_names - {PACKAGE.name}
    assert "dagster" in outside
    assert {name for name in outside if not declared & set(map(canonical, owners[name]))} == set()
