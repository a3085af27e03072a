"""The rendered bootstrap in real Envoy, between a scripted check and upstreams that echo."""

import contextlib
import http.client
import json
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
import yaml

from extauthz.api.grpc.codec import decode_request
from extauthz.api.grpc.wire import authorization_pb2 as wire
from extauthz.api.grpc.wire.health_pb2 import HealthCheckResponse
from extauthz.config.sources.loading import load
from extauthz.deploy.envoy import render_envoy
from extauthz.policy.http.headers import IDENTITY_HEADERS
from extauthz.policy.http.hosts import normalize
from tests.support.processes import free_port
from tests.support.real.envoy import start_envoy

CUSTOM_HOSTS = {"lab.legacy.test": "datalab.tenanta"}


def render(folder, modules=None, **settings):
    tenant = {"oidc": {"clientId": "a", "clientSecret": "the-client-secret"}, "modules": modules or {}}
    config = {
        "version": 1,
        "domain": "example.localhost",
        "authUrl": "http://auth.example.localhost",
        "keys": [{"env": "UNSET_KEY"}],
        "defaults": {"oidc": {"issuer": "https://sso.example.localhost"}},
        "tenants": {"tenantA": tenant},
        **settings,
    }
    path = folder / "extauthz.yaml"
    path.write_text(json.dumps(config))
    return render_envoy(load(path))


def run(folder, modules, **settings):
    return start_envoy(yaml.safe_load(render(folder, modules, **settings)), folder)


class ScriptedCheck:
    """Allows everything as the user in `test-user`, or as nobody. `script` may change each reply."""

    def __init__(self):
        self.port, self.requests, self.script = free_port(), [], None
        self.start()

    def start(self):
        self.serving = True
        unary, service = grpc.unary_unary_rpc_method_handler, grpc.method_handlers_generic_handler
        handlers = [
            service("envoy.service.auth.v3.Authorization", {"Check": unary(self._check)}),
            service("grpc.health.v1.Health", {"Check": unary(self._health)}),
        ]
        self._server = grpc.server(ThreadPoolExecutor(8), handlers)
        self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()

    def close(self):
        self._server.stop(0).wait()

    def _health(self, message, context):
        status = HealthCheckResponse.SERVING if self.serving else HealthCheckResponse.NOT_SERVING
        return HealthCheckResponse(status=status).SerializeToString()

    def _check(self, message, context):
        request = decode_request(message)
        self.requests.append(request)
        reply = wire.CheckResponse()
        user = request.headers.get("test-user")
        identity = {"x-user-id": user, "x-user-slug": user} if user else {}
        for name, value in identity.items():
            reply.ok_response.headers.add(header={"key": name, "value": value})
        reply.ok_response.headers_to_remove.extend(name for name in IDENTITY_HEADERS if name not in identity)
        module, tenant, *_ = [*CUSTOM_HOSTS.get(host := normalize(request.host), host).split("."), ""]
        reply.dynamic_metadata.update({"tenant": tenant, "module": module})
        if self.script:
            self.script(reply, context)
        return reply.SerializeToString()


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def handle_one_request(self):
        # By hand, since the standard parser stops at lines of 64 KiB.
        lines = list(iter(lambda: self.rfile.readline().decode("latin-1").strip(), ""))
        self.close_connection = not lines
        if not lines:
            return
        headers = dict(line.split(": ", 1) for line in lines[1:])
        if headers.get("upgrade") == "websocket":
            self._send(b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
            with contextlib.suppress(OSError):
                while data := self.rfile.read1():
                    self._send(data)
            self.close_connection = True
            return
        body = json.dumps({"upstream": self.server.name, "path": lines[0].split()[1], **headers}).encode()
        self._send(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))

    def _send(self, data):
        self.wfile.write(data)
        self.wfile.flush()


def _serve(stack, server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.server_close)
    stack.callback(server.shutdown)
    return server.server_address[1]


def echo(stack, name, address="127.0.0.1", port=0):
    """The port of a server that answers with its name and the request."""
    server = ThreadingHTTPServer((address, port), _Echo)
    server.name = name
    return _serve(stack, server)


def dns(stack, records):
    """The port of a DNS server with these A records, which may change while it runs."""

    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            query, channel = self.request
            labels, at = [], 12
            while size := query[at]:
                labels.append(query[at + 1 : at + 1 + size].decode().lower())
                at += size + 1
            address = records.get(".".join(labels))
            has_answer = bool(address) and query[at + 1 : at + 3] == b"\0\1"
            flags = b"\x81\x80" if address else b"\x81\x83"
            reply = query[:2] + flags + bytes([0, 1, 0, has_answer, 0, 0, 0, 0]) + query[12 : at + 5]
            if has_answer:
                reply += b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(address)
            channel.sendto(reply, self.client_address)

    return _serve(stack, socketserver.UDPServer(("127.0.0.1", 0), Answer))


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def seen(self):
        assert self.status == 200, self.text
        return json.loads(self.text)


def get(port, host, path="/", headers=None, tls=None):
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    )
    with contextlib.closing(connection):
        connection.request("GET", path, headers={"Host": host, **(headers or {})})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())
