"""The layers, and the package as users install it."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import omicsgpu as og

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"__main__"},
    {"cli"},
    {"estimators"},
    {"workflows"},
    {"report"},
    {"evaluation"},
    {"model"},
    {"differential"},
    {"methods"},
    {"transforms"},
    {"study"},
    {"engine"},
    {"primitives"},
    {"io"},
    {"data"},
    {"device"},
    {"messages", "options", "version"},
]


def imports():
    """Each module's layer, with each name that it imports, by statement or by `import_module`."""
    for path in (ROOT / "omicsgpu").rglob("*.py"):
        layer = path.relative_to(ROOT / "omicsgpu").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((layer, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((layer, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "import_module":
                yield layer, str(getattr(node.args[0], "value", ""))


def test_imports_point_down_only():
    depth = {name: number for number, names in enumerate(LAYERS) for name in names} | {"__init__": -1}
    pairs = {(layer, name.split(".")[1]) for layer, name in imports() if name.startswith("omicsgpu.")}
    assert len(pairs) > 30
    assert not {(layer, target) for layer, target in pairs if depth[target] < depth[layer]}


def test_only_the_device_layer_imports_cupy_and_cuml():
    assert {layer for layer, name in imports() if name.split(".")[0] in ("cupy", "cupyx", "cuml")} == {
        "device"
    }


def test_every_public_name_loads():
    assert all(getattr(og, name) for name in og.__all__)


def run(*words, **options):
    return subprocess.check_output(list(map(str, words)), text=True, **options)


def installed(target, site):
    """Install into a folder, and return the content of each of the package's files."""
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", "-q", "--no-compile", *offline, "--target", site, target)
    paths = (site / "omicsgpu").rglob("*")
    return {path.relative_to(site): path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.slow
def test_a_wheel_and_git_install_one_package_which_runs_the_demo_and_has_its_kernels(tmp_path):
    source = tmp_path / "source"
    site = tmp_path / "site"
    for name in ("omicsgpu", "kernels"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=source)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    assert installed(wheel, site) == installed(f"git+{source.as_uri()}", tmp_path / "from_git")
    shutil.rmtree(source)

    code = "import omicsgpu.device.kernels as k; print(k.kernel_folder())"
    assert (
        Path(run(sys.executable, "-c", code, cwd=site).strip()) == (site / "omicsgpu" / "kernels").resolve()
    )
    assert {p.name for p in (site / "omicsgpu" / "kernels").iterdir()} == {
        p.name for p in (ROOT / "kernels").iterdir()
    }
    assert "dca-svm" in run(sys.executable, "-m", "omicsgpu", "demo", cwd=site)
    assert (site / "demo-results" / "report.html").is_file()
