import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import machop_pipeline

PACKAGE = Path(machop_pipeline.__file__).parent
# Each part imports only from those before it.
CORE = [
    *("runtime", "reading", "processing", "blocking", "labels", "injection", "matchers"),
    *("adaptation", "cascade", "resolution", "selection", "reporting", "web", "stages", "api"),
]
ORDER = [*CORE, "__init__", "resources", "assets", "orchestration", "definitions", "cli"]
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imported_names(module):
    """Every dotted name that the module imports, inside functions too."""
    package = ".".join([PACKAGE.name, *module.parent.parts])
    for node in ast.walk(ast.parse((PACKAGE / module).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def part_of(module):
    return module.parts[0].removesuffix(".py")


def loaded_by(*args):
    script = (
        "import atexit, sys; from machop_pipeline.cli import main\n"
        "atexit.register(lambda: print(*sys.modules)); sys.exit(main())"
    )
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}


def test_imports_follow_the_data():
    backwards = [
        (str(module), name)
        for module in MODULES
        for name in imported_names(module)
        if name.startswith(f"{PACKAGE.name}.")
        and name.split(".")[1] not in ORDER[: ORDER.index(part_of(module)) + 1]
    ]
    assert {part_of(module) for module in MODULES} <= set(ORDER)
    assert backwards == []


@pytest.mark.parametrize("library", ["dagster", "great_expectations"])
def test_only_the_pipeline_layer_names(library):
    users = {
        part_of(module)
        for module in MODULES
        if any(name.startswith(library) for name in imported_names(module))
    }
    assert "assets" in users
    assert users.isdisjoint(CORE)


def test_match_loads_no_dagster(shops, tmp_path):
    loaded = loaded_by("match", *shops, "--out", tmp_path / "out")

    assert "pyarrow" in loaded
    assert loaded.isdisjoint({"dagster", "great_expectations", "torch"})


def test_help_loads_no_heavy_library():
    loaded = loaded_by("--help")

    assert "argparse" in loaded
    assert loaded.isdisjoint({"numpy", "pyarrow", "pandas", "pydantic", "dagster"})
