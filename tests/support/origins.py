"""Servers on loopback that stand for the web: an origin, a company proxy, and a throwaway CA."""

import copy
import gzip
import json
import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def hosts_table(*names):
    return "[network.hosts]\n" + "".join(f'"{name}" = "127.0.0.1"\n' for name in names)


def make_certificates(folder):
    """Gives the CA's file, and a server context for `*.example.test`."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    for more in (
        "-subj /CN=CA -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=origin -keyout origin.key -out origin.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=DNS:*.example.test -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*new, *more.split()], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "origin.pem", folder / "origin.key")
    return str(folder / "ca.pem"), context


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, body=b"", status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def handle_any(self):
        url, self.body = urlsplit(self.path), self.read_body()
        self.query = dict(parse_qsl(url.query))
        self.server.requests.append(copy.copy(self))  # One handler serves all of a connection's requests.
        page = self.server.pages.get(url.path) or self.server.pages.get("*")
        if callable(page):
            page(self)
        else:
            self.answer(*page or (b"no such page", 404))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any


def echo(request):
    seen = {"method": request.command, "headers": dict(request.headers), "body": request.body.decode()}
    request.answer(json.dumps(seen).encode(), headers={"X-Seen": request.headers.get("Authorization", "")})


def redirect(request):
    request.answer(status=int(request.query.get("status", 302)), headers={"Location": request.query["to"]})


def endless(request):
    request.close_connection = True
    request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        request.wfile.write(b"a" * 65536)


def stall(request):
    request.close_connection = True
    request.rfile.read(1)


def zipped(request):
    request.answer(gzip.compress(b"z" * int(request.query["size"]), 1), headers={"Content-Encoding": "gzip"})


def git_server(project):
    """A page that serves the repositories in `project.outside`."""

    def backend(request):
        url, headers = urlsplit(request.path), request.headers
        env = {"GIT_PROJECT_ROOT": str(project.outside), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
        env |= {"PATH_INFO": url.path, "QUERY_STRING": url.query, "REQUEST_METHOD": request.command}
        env |= {"CONTENT_TYPE": headers.get("Content-Type", ""), **project.env}
        env |= {"GIT_PROTOCOL": headers.get("Git-Protocol", "")}
        head, _, body = subprocess.check_output(
            ["git", "http-backend"], input=request.body, env=env
        ).partition(b"\r\n\r\n")
        request.answer(body, headers=[line.split(": ", 1) for line in head.decode().splitlines()])

    return backend


class Origin(ThreadingHTTPServer):
    """`pages` maps a path to a function of the request, or to the arguments of `answer`."""

    request_queue_size = 256

    def __init__(self, tls=None, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.tls = self.server_address[1], tls
        self.connections, self.requests = 0, []
        self.pages = {f"/{each.__name__}": each for each in (echo, redirect, endless, stall, zipped)}
        self.pages["/ping"] = (b"pong",)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, address):
        self.connections += 1
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, ValueError):
            if self.tls:
                with self.tls.wrap_socket(request, server_side=True) as secured:
                    super().finish_request(secured, address)
            else:
                super().finish_request(request, address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def folder_server(folder):
    return Origin(handler=partial(SimpleHTTPRequestHandler, directory=folder))


class UpstreamHandler(Handler):
    """Tunnels to its server's `behind`, whatever host is named."""

    def do_CONNECT(self):
        self.server.requests.append(self)
        self.close_connection = True
        with socket.create_connection(self.server.behind.server_address) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: self.connection, self.connection: server}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
