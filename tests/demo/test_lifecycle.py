"""How the demo ends, and how it fails to start. Ctrl-C and SIGTERM are in test_install.py."""

import signal
import socket

from click.testing import CliRunner

from extauthz.cli.main import main
from tests.demo.running import Demo
from tests.support.processes import accepts, free_port, wait_until


def test_a_busy_port_is_named_even_if_its_holder_would_share_it():
    with socket.create_server(("127.0.0.1", free_port()), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        result = CliRunner().invoke(main, ["demo", "--port", str(port)])
    assert result.exit_code == 1
    assert (
        f"port {port} cannot be used: address already in use" in result.stderr and "--port" in result.stderr
    )


def test_a_failing_envoy_is_quoted_and_nothing_is_left(tmp_path):
    envoy = tmp_path / "envoy"
    envoy.write_text("#!/bin/sh\necho too old >&2\nexit 3\n")
    envoy.chmod(0o755)
    with Demo(tmp_path, env={"PATH": str(tmp_path)}) as demo:
        assert demo.popen.wait(150) == 1
        assert demo.output() == "Error: Envoy ended with status 3. Its last output:\ntoo old\n"
    assert not list(tmp_path.glob("extauthz-demo-*"))


def test_even_a_killed_demo_leaves_no_child(tmp_path):
    with Demo(tmp_path).ready() as demo:
        ports = demo.ports_of_children()
        demo.signal(signal.SIGKILL)
        wait_until(lambda: not any(map(accepts, ports)), "the children to end")
