"""Builds the Dockerfile with buildah, and asks the service in the image."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from extauthz.api.grpc.wire import authorization_pb2 as wire
from tests.deploy.chart.image_parts import base_tree, run, wheels
from tests.deploy.manifests import write_config
from tests.support.processes import Process
from tests.support.stack import KEY, Replica
from tests.support.tools import ROOT, program

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and buildah's chroot isolation need root"),
    pytest.mark.timeout(900),
]


@pytest.fixture
def buildah(tmp_path):
    """The command, with a store of its own."""
    store = tmp_path / "store"
    yield [
        program("buildah"),
        "--storage-driver=vfs",
        f"--root={store / 'root'}",
        f"--runroot={store / 'run'}",
    ]
    shutil.rmtree(store, ignore_errors=True)


def build(buildah, context):
    program("debootstrap")
    with ThreadPoolExecutor() as pool:
        tree, wheel_folder = (each.result() for each in [pool.submit(base_tree), pool.submit(wheels)])
    base = run(*buildah, "from", "scratch")
    run("cp", "-a", f"{tree}/.", run(*buildah, "mount", base))
    run(*buildah, "config", "--env=PATH=/usr/bin:/bin", base)
    run(*buildah, "commit", "--rm", base, "localhost/base")

    unneeded = shutil.ignore_patterns(".*_cache", ".git", ".tools", ".venv", "__pycache__")
    shutil.copytree(ROOT, context, ignore=unneeded)
    shutil.copytree(wheel_folder, context / "wheels", dirs_exist_ok=True)
    options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base"]
    run(*buildah, "build", *options, "--tag=localhost/extauthz", context)
    return run(*buildah, "from", "--pull-never", "localhost/extauthz")


def check(port, host, path):
    request = wire.CheckRequest(
        attributes={"request": {"http": {"method": "GET", "host": host, "path": path}}}
    )
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        call = channel.unary_unary("/envoy.service.auth.v3.Authorization/Check")
        return wire.CheckResponse.FromString(call(request.SerializeToString(), timeout=60))


def test_the_image_answers_a_check_without_root(buildah, tmp_path):
    container = build(buildah, tmp_path / "context")
    image = json.loads(run(*buildah, "inspect", container))["OCIv1"]["config"]
    (mounted := tmp_path / "config").mkdir(mode=0o755)
    service = Replica(None, [], {})
    write_config(
        mounted, {"a": {"modules": {"m": {"publicPaths": ["/open"]}}}}, keys=[KEY], listen=service.listen
    )
    inside = [*buildah, "run", "--isolation=chroot", f"--volume={mounted}:/etc/extauthz:ro", container, "--"]

    assert run(*inside, "sh", "-c", "id -u; test ! -e /src && test ! -w /opt/extauthz/bin") == "65532"
    with Process([*inside, *image["Entrypoint"], *image["Cmd"]], tmp_path / "container.log") as process:
        process.wait_until(service.is_ready, "readiness", 120)
        assert check(service.ports["grpc"], "m.a.example.com", "/open").HasField("ok_response")
        assert check(service.ports["grpc"], "m.a.example.com", "/").denied_response.status.code == 401
