"""Bodies and small requests through a host whose TLS is ended, beside a tunnel that is not decrypted."""

import json
import os
import statistics
import sys
from pathlib import Path

from harness import Batch, family, pss_mib, workspace

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.origins import Handler, Origin, hosts_table, make_certificates

MIB = int(sys.argv[1]) if sys.argv[1:] else 1024
COUNT = 30
BLOCK = os.urandom(1 << 20)
CURL = "curl -fsS -H Expect: -o /dev/null"


class Bodies(Handler):
    def do_GET(self):
        blocks = MIB * (self.path == "/big")
        self.answer(headers={"Content-Length": blocks << 20})
        for _ in range(blocks):
            self.wfile.write(BLOCK)

    def do_PUT(self):
        for _ in range(MIB):
            self.rfile.read(1 << 20)
        self.answer()


def command_line(pid):
    """Nothing for a process that has just ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def ours(batch):
    """The broker and its inspectors."""
    inspectors = (p for p in family(batch.pid) if b"byleave_inspector" in command_line(p))
    return [batch.pid, *inspectors]


def processor_secs(pids):
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def body(batch, options, url):
    """MB/s, then our processor seconds for each GB and our MiB."""
    before = processor_secs(ours(batch))
    speeds = "-w '%{speed_download} %{speed_upload} '"
    batch.send(
        "bash",
        command=f"{CURL} {speeds} {options} {url}/big --next {CURL[5:]} {url}/measure",
        timeout_secs=900,
    )
    speed = max(map(float, batch.receive()["output"].split()))
    return speed / 1e6, (body.measured[0] - before) / (MIB * 2**20 / 1e9), body.measured[1]


def small(batch, options, url):
    said = batch.call("bash", command=f"{CURL} -w '%{{time_total}} ' {options} '{url}/[1-{COUNT}]'")["output"]
    return statistics.median(map(float, said.split())) * 1000


def main():
    class Measuring(Bodies):
        def do_GET(self):
            if self.path == "/measure":
                body.measured = processor_secs(pids := ours(batch)), pss_mib(pids)
            super().do_GET()

    with workspace() as root:
        authority, tls = make_certificates(root.parent)
        os.environ.update(SSL_CERT_FILE=authority, CURL_CA_BUNDLE=authority, KEY="pear7Qx0123456789Zk")
        with open("upload", "wb") as file:
            file.truncate(MIB << 20)
        with Origin(tls, Measuring) as origin:
            hosts = {way: f"{way}.example.test:{origin.port}" for way in ("tunnel", "judged", "signed")}
            (policy := root.with_name("policy.toml")).write_text(
                f'version = 1\nextends = "ci"\n[allow]\nnetwork = ["{hosts["tunnel"]}"]\n'
                f"request = {json.dumps([f'* {hosts[way]}/**' for way in ('judged', 'signed')])}\n"
                f'[[credential]]\nname = "a"\nhost = "{hosts["signed"]}"\nsecret_env = "KEY"\n'
                + hosts_table(*(f"{way}.example.test" for way in hosts))
            )
            with Batch(str(policy)) as batch:
                print(f"load average {os.getloadavg()[0]:.1f}; a small request, median of {COUNT}")
                for way, host in hosts.items():
                    kept, new = (small(batch, o, f"https://{host}") for o in ("", "-H 'Connection: close'"))
                    print(f"  {way:8}{kept:7.2f} ms on a kept connection {new:7.2f} ms on a new one")
                for what, options in {"download": "", "upload": "-T upload"}.items():
                    print(f"{what} of {MIB} MiB, median of 3")
                    rounds = [
                        [body(batch, options, f"https://{h}") for h in hosts.values()] for _ in range(3)
                    ]
                    for way, taken in zip(hosts, zip(*rounds, strict=True), strict=True):
                        speed, cost, memory = map(statistics.median, zip(*taken, strict=True))
                        print(f"  {way:8}{speed:7.0f} MB/s {cost:6.2f} processor s/GB {memory:5.0f} MiB")


if __name__ == "__main__":
    main()
