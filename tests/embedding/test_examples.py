"""The example packages, built against a wheel: the one FASTREG_WHEEL names, or one made from the sdist."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.packaging, pytest.mark.xdist_group("packaging")]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if "FASTREG_WHEEL" in os.environ:
        return Path(os.environ["FASTREG_WHEEL"])
    folder = tmp_path_factory.mktemp("dist")
    # meson leaves uncommitted changes out of an sdist, so make it from a snapshot.
    shutil.copytree(
        ROOT, folder / "tree", ignore=shutil.ignore_patterns(".*", "build", "dist", "site", "__pycache__")
    )
    git = ["git", "-C", folder / "tree", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "snapshot"]:
        call(*git, *arguments)
    call(sys.executable, "-m", "build", "--no-isolation", "-o", folder, folder / "tree")
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """Runs code in an environment that has the wheel and our dependencies, but not the editable install."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    program = folder / "bin/python"
    site = call(program, "-c", "import sysconfig; print(sysconfig.get_path('purelib'), end='')")
    zipfile.ZipFile(wheel).extractall(site)
    Path(site, "dependencies.pth").write_text(str(Path(np.__file__).parents[1]))
    return lambda *arguments, cwd=folder, **options: call(program, *arguments, cwd=cwd, **options)


def build(python, name, folder, flags=""):
    shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True)
    environment = os.environ | {"CFLAGS": f"-O1 -Wall {flags}", "CXXFLAGS": "-O0 -Wall"}
    python("setup.py", "build_ext", "--inplace", cwd=folder, env=environment)


START = """
import numpy as np, fastreg as fr
from numpy.testing import assert_allclose
rng = np.random.default_rng(0)
X, y = rng.normal(size=(100, 5)), rng.normal(size=100)
"""
CHECKS = {
    "cython_bootstrap": """
draws = rng.integers(0, 100, (50, 100))
params, bse = example.bootstrap(X, y, draws)
assert (bse[7] == fr.ols(X[draws[7]], y[draws[7]]).bse).all()
assert_allclose(params, example.bootstrap(X, y, draws, lapack=True)[0])
""",
    "c_extension": """
pairs = np.c_[1.7e9 + np.arange(100), y]
fit = fr.ols(*pairs.T)
assert_allclose(example.trend(np.split(pairs, 10)), [fr.Status.OK, fit.params[1], fit.bse[1]], 1e-12)
assert example.trend([pairs * np.nan])[0] == fr.Status.NONFINITE
""",
    "cpp_pybind11": """
params, cov = example.logit(X, y > 0)
fit = fr.logit(X, y > 0, vcov="HC1")
assert_allclose(params, fit.params, 1e-12)
assert_allclose(cov, fit.cov_params(), 1e-12)
""",
}


def test_the_wheel_holds_the_interfaces_and_fits_outside_the_checkout(wheel, python):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {
        f"fastreg/{name}" for name in ("py.typed", "capi.pxd", "include/fastreg.h", "kernels/solvers/ols.pyi")
    } <= names
    assert "educ:female" in python(ROOT / "examples/demo.py")
    assert str(ROOT) not in python("-c", "import fastreg; print(fastreg.__file__)")


def test_a_checkout_that_shadows_the_wheel_says_so(python):
    code = "try: import fastreg\nexcept ImportError as error: print(error)"
    assert "source checkout shadows" in python("-c", code, cwd=ROOT)


@pytest.mark.parametrize("name", CHECKS)
def test_an_example_builds_and_agrees_with_python(name, python, tmp_path):
    build(python, name, tmp_path)
    assert (
        python("-c", f"import {name} as example{START}{CHECKS[name]}print('agrees')", cwd=tmp_path)
        == "agrees\n"
    )


def test_an_extension_for_a_newer_table_is_refused(python, tmp_path):
    build(python, "c_extension", tmp_path, "-DFASTREG_API_VERSION=99 -Werror")
    code = "try: import c_extension\nexcept ImportError as error: print(error)"
    assert "built for version 99" in python("-c", code, cwd=tmp_path)
