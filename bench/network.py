"""A loopback download, and a new connection, from a cell through the broker and from outside one."""

import json
import socket
import socketserver
import statistics
import sys
import threading

from harness import Batch, spawn, workspace

SIZE = 1 << 30
NAME = "origin.test"

# Prints the median milliseconds of a connection with one small request.
CLIENT = """
import os, socket, statistics, sys, time
way, host, port = sys.argv[1:]
address = socket.gethostbyname(host), int(port)
if way != "direct":
    address = "127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])
times = []
for _ in range(500):
    started = time.perf_counter()
    with socket.create_connection(address) as sock:
        if way == "tunnel":
            sock.sendall(f"CONNECT {host}:{port} HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
            sock.recv(4096)
        url = f"http://{host}:{port}" * (way == "proxy")
        sock.sendall(f"GET {url}/2 HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
        while not (data := sock.recv(4096)).endswith(b"aa"):
            assert data
    times.append(time.perf_counter() - started)
print(statistics.median(times) * 1000)
"""


class Origin(socketserver.BaseRequestHandler):
    """Answers `GET /N` with N bytes."""

    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        size = int(self.request.recv(4096).split()[1][1:])
        block = b"a" * min(size, 1 << 20)
        self.request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + block)
        for _ in range(size // len(block) - 1):
            self.request.sendall(block)


def downloads(batch, port):
    curl = ["curl", "-fsSo", "/dev/null", "-w", "%{speed_download}"]
    url = f"http://{NAME}:{port}/{SIZE}"
    cases = {
        "bare": lambda: spawn(*curl, "--noproxy", "*", f"http://127.0.0.1:{port}/{SIZE}").stdout,
        "HTTP proxy": lambda: in_cell(batch, *curl, url),
        "CONNECT": lambda: in_cell(batch, *curl, "--proxytunnel", url),
        "captured name": lambda: in_cell(batch, *curl, "--noproxy", "*", url),
    }
    print("download of 1 GiB, median of 3")
    for name, case in cases.items():
        print(f"  {name:28}{statistics.median(float(case()) for _ in range(3)) / 1e6:9.0f} MB/s")


def connections(batch, port):
    bare = float(spawn(sys.executable, "client.py", "direct", "127.0.0.1", str(port)).stdout)
    print(f"a new connection and one request, median of 500\n  {'bare':28}{bare:9.2f} ms")
    for name, way in {"HTTP proxy": "proxy", "CONNECT": "tunnel", "captured name": "direct"}.items():
        taken = float(in_cell(batch, sys.executable, "client.py", way, NAME, str(port)))
        print(f"  {name:28}{taken:9.2f} ms {taken - bare:+7.2f} ms")


def in_cell(batch, command, *args):
    return batch.call("exec", command=command, args=args)["output"]


def main():
    with workspace() as root, socketserver.TCPServer(("127.0.0.1", 0), Origin) as origin:
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        port = origin.server_address[1]
        (root / "client.py").write_text(CLIENT)
        policy = root.with_name("policy.toml")
        policy.write_text(
            f'version = 1\nextends = "ci"\n[allow]\nnetwork = {json.dumps([f"{NAME}:{port}"])}\n'
            f'[network.hosts]\n"{NAME}" = "127.0.0.1"\n'
        )
        with Batch(str(policy)) as batch:
            connections(batch, port)
            downloads(batch, port)
        origin.shutdown()


if __name__ == "__main__":
    main()
