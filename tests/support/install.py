"""Install the real components into .tools/: `python -m tests.support.install [NAME ...]`.

With no name it installs all that it can. Whatever fails leaves its tests skipped, which only CI minds.
"""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.real import keycloak
from tests.support.tools import CONDA, ROOT, STAMP, TOOLS, VENVS, find, installed

NODE_PROJECT = ROOT / "tests/support/real/node"


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, stdin=subprocess.DEVNULL, **options)


def install_conda(folder):
    package, _ = CONDA[folder.name]
    if micromamba := shutil.which("micromamba"):
        run(micromamba, "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", package)
    else:
        asyncio.run(install_with_rattler(package, folder))


async def install_with_rattler(package, folder):
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=folder, show_progress=False)


def install_npm(folder):
    if not (npm := find("npm")):
        raise FileNotFoundError("npm is missing")
    folder.mkdir()
    for name in ("package.json", "package-lock.json"):
        shutil.copy(NODE_PROJECT / name, folder)
    path = f"{Path(npm).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    quietly = ["--no-audit", "--no-fund", "--loglevel=error"]
    run(npm, "ci", "--ignore-scripts", *quietly, cwd=folder, env={**os.environ, "PATH": path})


def install_venv(folder):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run(*uv, "venv", "--python", sys.executable, folder)
    run(
        *uv,
        "pip",
        "install",
        "--compile-bytecode",
        "--python",
        folder / "bin/python",
        "-r",
        pins(folder.name),
    )


def pins(name):
    return ROOT / "requirements" / f"{name}.txt"


def recipes():
    """Name: how to install it, and the text whose change calls for a new installation."""
    return {
        **{name: (install_conda, package) for name, (package, _) in CONDA.items()},
        "npm": (install_npm, (NODE_PROJECT / "package-lock.json").read_text()),
        "keycloak": (keycloak.install, f"{keycloak.SHA256} {keycloak.REALMS}"),
        **{name: (install_venv, sys.version + pins(name).read_text()) for name in VENVS},
    }


def ensure(name, install, source):
    folder = TOOLS / name
    # Programs hold their own path, so a moved checkout needs them anew.
    digest = hashlib.sha256(f"{folder}\n{source}".encode()).hexdigest()
    if installed(name) and (folder / STAMP).read_text() == digest:
        return
    print(f"installing .tools/{name}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    TOOLS.mkdir(exist_ok=True)
    install(folder)
    (folder / STAMP).write_text(digest)


def main(asked):
    known = recipes()
    if unknown := [name for name in asked if name not in known]:
        print(f"unknown tool {', '.join(unknown)}; choose from {', '.join(known)}", file=sys.stderr)
        return 2
    wanted = set(asked or known)
    if "npm" in wanted:
        wanted.add("node")
    if "node" not in asked and shutil.which("node") and shutil.which("npm"):
        wanted.discard("node")
    if "keycloak" in wanted:
        wanted.add("java")
    if "java" not in asked and shutil.which("java") and shutil.which("mvn"):
        wanted.discard("java")
    failed = False
    for name in [name for name in known if name in wanted]:
        try:
            ensure(name, *known[name])
        except Exception as error:
            failed = True
            print(f"could not install {name}, so the tests that need it will skip: {error}", file=sys.stderr)
    return int(failed and bool(asked or os.environ.get("CI")))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
