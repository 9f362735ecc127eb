"""Builds .venv for ./run, without root. Runs on the system's Python, 3.9 or later.

.venv is a conda-forge Python 3.13 with the locked packages installed into it. TFX's wheels need
glibc 2.39, so on an older system that interpreter is linked against a private copy of glibc.
"""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / ".venv"
PYTHON = PREFIX / "bin" / "python3.13"
TOOLS = [
    "uv==0.14.1",
    "py-rattler==0.30.2; python_version >= '3.10'",
    "py-rattler==0.20.0; python_version < '3.10'",
]
INTERPRETER = ["python=3.13", "libstdcxx"]
PRIVATE_GLIBC = ["sysroot_linux-64=2.39", "patchelf"]
COMPILER = ["gxx", "sysroot_linux-64=2.39"]
# The interpreter's own flags hold its path without quotes, which a space in it breaks.
BUILD_COMMANDS = {
    "CC": "gcc",
    "CXX": "g++",
    "LDSHARED": "gcc -shared",
    "LDCXXSHARED": "g++ -shared",
    "CFLAGS": "-O2",
    "CXXFLAGS": "-O2",
}
# Loaded up front, or TensorFlow's RUNPATH picks the system's copies and ml_metadata fails.
PRELOADED = ["libstdc++.so.6", "libgcc_s.so.1", "librt.so.1", "libresolv.so.2"]


def call(*command: object, folder: Path = ROOT) -> None:
    subprocess.run([str(word) for word in command], cwd=folder, check=True)


def has_module(name: str) -> bool:
    probe = [sys.executable, "-c", f"import {name}"]
    return subprocess.run(probe, stderr=subprocess.DEVNULL, check=False).returncode == 0


def find_pip(scratch: Path) -> list[object]:
    """The command that runs pip, whether or not the system's Python has it installed."""
    if has_module("pip"):
        return [sys.executable, "-m", "pip"]
    if has_module("ensurepip"):
        call(sys.executable, "-m", "venv", scratch / "venv")
        return [scratch / "venv" / "bin" / "python", "-m", "pip"]
    if not shutil.which("apt-get"):
        sys.exit("Set-up needs a python3 that has pip or venv.")
    # Debian and Ubuntu ship Python with neither, but any user may download their package of pip.
    (scratch / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
    call(*apt, "update")
    call(*apt, "download", "python3-pip-whl", folder=scratch)
    call("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch / "unpacked")
    return [sys.executable, next(scratch.rglob("pip-*.whl")) / "pip"]


def install_tools(target: Path) -> None:
    """Fetch uv and py-rattler with pip, so that the user's index settings apply."""
    os.environ["PIP_ROOT_USER_ACTION"] = "ignore"
    call(*find_pip(target), "install", "-qq", "--only-binary=:all:", "--target", target, *TOOLS)
    sys.path.insert(0, str(target))


def install_conda_packages(specs: list[str], prefix: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
        await rattler.install(records, target_prefix=prefix, show_progress=False)

    asyncio.run(solve_and_install())


def link_private_glibc(prefix: Path) -> None:
    glibc = prefix / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    patchelf, python = prefix / "bin" / "patchelf", prefix / "bin" / PYTHON.name
    patched = python.with_name("python.patched")  # The original may be a link into a shared cache.
    shutil.copy(python, patched)
    # patchelf corrupts the binary when it is given these edits in one call.
    call(patchelf, "--set-interpreter", glibc / "ld-linux-x86-64.so.2", patched)
    call(
        patchelf,
        "--force-rpath",
        "--set-rpath",
        "$ORIGIN/../x86_64-conda-linux-gnu/sysroot/lib64:$ORIGIN/../lib",
        patched,
    )
    call(patchelf, *(word for name in PRELOADED for word in ("--add-needed", name)), patched)
    patched.replace(python)


def install_python_packages(tools: Path, locks: list[str]) -> None:
    if not shutil.which("g++"):  # TFDV needs pyfarmhash, which has no wheel.
        install_conda_packages(COMPILER, tools / "compiler")
        os.environ["PATH"] += f"{os.pathsep}{tools}/compiler/bin"
    os.environ.update({**BUILD_COMMANDS, **os.environ})
    uv_pip = [tools / "bin" / "uv", "--quiet", "--system-certs", "pip"]
    call(*uv_pip, "sync", "--python", PYTHON, "--compile-bytecode", *locks)
    call(*uv_pip, "install", "--python", PYTHON, "--no-deps", "--no-build-isolation", "-e", ROOT)


def install_interpreter(prefix: Path, *further: str) -> None:
    old_glibc = tuple(map(int, platform.libc_ver()[1].split(".")[:2])) < (2, 39)
    print("  Python 3.13" + (" with a private glibc 2.39" if old_glibc else ""))
    install_conda_packages([*INTERPRETER, *further, *(PRIVATE_GLIBC if old_glibc else [])], prefix)
    if old_glibc:
        link_private_glibc(prefix)


def build(locks: list[str]) -> None:
    print("Setting up .venv (about 5 GB, once)" + (", and CUDA" if len(locks) > 1 else ""))
    shutil.rmtree(PREFIX, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder)
        install_tools(tools)
        install_interpreter(PREFIX)
        print("  TFX and the other locked packages")
        install_python_packages(tools, locks)


def build_interpreter(*folders: str) -> None:
    """`./run interpreter DIR`: an empty environment that pip can install TFX into."""
    if len(folders) != 1 or (prefix := Path(folders[0]).resolve()).exists():
        sys.exit("Usage: ./run interpreter DIR, where DIR does not exist yet")
    with tempfile.TemporaryDirectory() as tools:
        install_tools(Path(tools))
        install_interpreter(prefix, "pip")
    print(f"Install with {prefix / 'bin' / 'pip'}")


def main(wanted_stamp: str, *locks: str) -> None:
    stamp = PREFIX / "stamp"
    with (ROOT / ".venv.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted_stamp:
            return  # Another ./run did the work while this one waited.
        stamp.unlink(missing_ok=True)
        build(list(locks))
        stamp.write_text(wanted_stamp)


if __name__ == "__main__":
    if (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"):
        sys.exit("Histoline needs x86-64 Linux with glibc: TFX publishes no other Linux wheels.")
    try:
        if sys.argv[1] == "interpreter":
            build_interpreter(*sys.argv[2:])
        else:
            main(*sys.argv[1:])
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"Set-up failed: {error}\nRun the same command again to retry.")
    except KeyboardInterrupt:
        sys.exit("Set-up was interrupted. Run the same command again to finish it.")
