"""Compile every C file of a finished build for Windows, macOS and Arm Linux, with zig's clang.

Nothing is linked or run. Python's headers for each system come from conda-forge, so this needs micromamba.
"""

import json
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

BUILD, HEADERS = Path("build/dev"), Path("build/cross").resolve()
# zig's target, conda-forge's platform, and the platform of NumPy's wheel.
SYSTEMS = {
    "x86_64-windows-gnu": ("win-64", "win_amd64"),
    "aarch64-macos": ("osx-arm64", "macosx_14_0_arm64"),
    "aarch64-linux-gnu": ("linux-aarch64", "manylinux_2_28_aarch64"),
}


def fetch_headers(target: str) -> tuple[Path, Path]:
    """The folders of that system's Python.h and NumPy headers."""
    (platform, wheel), folder = SYSTEMS[target], HEADERS / target
    version = sysconfig.get_python_version()
    if not (folder / "wheel").exists():
        conda = [
            "micromamba",
            "create",
            "-qy",
            "--no-deps",
            "--no-pyc",
            "-c",
            "conda-forge",
            "--platform",
            platform,
        ]
        subprocess.run([*conda, "-p", folder / "python", f"python={version}"], check=True)
        pip = [sys.executable, "-m", "pip", "-q", "install", "--only-binary=:all:", "--platform", wheel]
        subprocess.run([*pip, "--target", folder / "wheel", f"numpy=={np.__version__}"], check=True)
    return next((folder / "python").rglob("Python.h")).parent, folder / "wheel/numpy/_core/include"


def commands(target: str) -> list[list[str]]:
    """The build's own commands, with that system's headers."""
    python, numpy = fetch_headers(target)
    found = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [
            w
            for w in words
            if w.startswith(("-I", "-D", "-std", "-m")) and sysconfig.get_path("include") not in w
        ]
        if any(flag.startswith("-m") for flag in flags):
            if not target.startswith("x86_64"):
                continue
            flags.append("-mcpu=x86_64_v4")
        flags += ["-DMS_WIN64"] * ("windows" in target)  # as Meson does there
        headers = ["-isystem", str(python), "-isystem", str(numpy)]
        output = ["-O0", "-g0", "-w", "-c", entry["file"], "-o", str(HEADERS / target / f"{len(found)}.o")]
        found.append([sys.executable, "-m", "ziglang", "cc", "-target", target, *flags, *headers, *output])
    return found


def main() -> int:
    failures = 0
    for target in sys.argv[1:] or SYSTEMS:
        with ThreadPoolExecutor(2) as pool:
            codes = list(pool.map(lambda command: subprocess.call(command, cwd=BUILD), commands(target)))
        print(f"{target}: {codes.count(0)} of {len(codes)} files compile")
        failures += len(codes) - codes.count(0)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
