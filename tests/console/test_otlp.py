"""Labels, CI runs and unique ids, and their export to a collector that parses the protocol's own messages."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as service
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_WARN

from byleave_broker.ledger.context import context
from byleave_broker.ledger.writer import Ledger
from support.ledgers import HOSTILE, Recorder, record_work


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = service.ExportLogsServiceRequest.FromString(
            self.rfile.read(int(self.headers["Content-Length"]))
        )
        assert (self.path, self.headers["Content-Type"]) == ("/v1/logs", "application/x-protobuf")
        status, body = self.server.answers.pop(0) if self.server.answers else (200, b"")
        if status == 200:
            scopes = (scope for each in request.resource_logs for scope in each.scope_logs)
            self.server.records += [record for scope in scopes for record in scope.log_records]
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Collector(HTTPServer):
    """It holds its port from the start, and refuses connections until `up`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url, self.records, self.answers = f"http://127.0.0.1:{self.server_port}", [], []
        self.thread = threading.Thread(target=self.serve_forever, args=(0.02,))

    def up(self):
        self.server_activate()
        self.thread.start()
        return self

    def values(self, name):
        return [attributes(each).get(name) for each in self.records]


def attributes(record):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in record.attributes}


@pytest.fixture
def collector():
    with Collector() as server:
        yield server
        if server.thread.is_alive():
            server.shutdown()


def rows(project, *args):
    return json.loads(project.run("log", "--json", *(args or ["--all"])).stdout)


def test_a_real_session_arrives_with_its_labels_and_run(project, collector):
    project.env |= {"GITHUB_REPOSITORY": "acme/app", "GITHUB_SHA": "ab12", "GITHUB_RUN_ID": "77"}
    project.run("run", "--policy", "ci", "--label", "team=a=b", "--label", "odd=\udcff", "--", "git", "push")
    assert project.run("log", "--otlp", collector.up().url).returncode == 0
    stored = rows(project)
    assert [json.loads(each.body.string_value) for each in collector.records] == [r["body"] for r in stored]
    assert collector.values("log.record.uid") == [row["hash"] for row in stored]
    wanted = {
        "session.id": (uid := stored[0]["body"]["uid"]),
        "byleave.label.team": "a=b",
        "byleave.label.odd": "\\udcff",
        "vcs.repository.name": "acme/app",
        "vcs.ref.head.revision": "ab12",
        "cicd.pipeline.run.id": "77",
    }
    assert all(attributes(each).items() >= wanted.items() for each in collector.records)
    call = collector.records[1]
    assert (call.event_name, call.severity_number) == ("byleave.call", SEVERITY_NUMBER_WARN)
    record_work(project)
    assert rows(project, "--session", uid) == stored
    assert rows(project, "--session", "s2")[0]["body"]["uid"] != uid
    assert "team=a=b" in project.run("report", "--all").stdout


def test_a_login_in_a_repositorys_url_is_not_recorded(project):
    project.env |= {"GIT_URL": "https://bot:made-up-555@forge.test/app", "BUILD_TAG": "b-1"}
    project.call("read", path="none")
    facts = rows(project)[0]["body"]
    assert (facts["ci"], facts["run"], "made-up-555" in facts["repository"]) == ("jenkins", "b-1", False)
    assert context([], {"GIT_COMMIT": "ab12", "GITHUB_RUN_ID": ""}) == {}


@pytest.mark.parametrize("labels", [["team"], ["=a"], ["a=1", "a=2"]])
def test_a_bad_label_is_refused(project, labels):
    done = project.run("run", *(f"--label={each}" for each in labels), "--", "true")
    assert (done.returncode, "--label" in done.stderr) == (2, True)


def test_many_odd_and_old_rows_arrive_once_through_a_busy_collector(project, collector):
    def as_released(ledger, body):
        ledger._write(None, None, "session", body)
        return "s1"

    with mock.patch.object(Ledger, "begin_session", as_released), Recorder(project) as session:
        for _ in range(300):
            session.call("read", {"path": HOSTILE}, output=HOSTILE)
    collector.answers += [(503, b""), (429, b"")]
    assert project.run("log", "--otlp", f"{collector.up().url}/v1/logs").returncode == 0
    assert collector.values("byleave.seq") == list(range(1, 603))
    assert set(collector.values("session.id")) == {rows(project)[0]["hash"][:32]}


REJECTED = service.ExportLogsServiceResponse(partial_success={"rejected_log_records": 2}).SerializeToString()


@pytest.mark.parametrize(
    ("answer", "said"), [((302, b""), "answered 302"), ((401, b""), "401"), ((200, REJECTED), "rejected 2")]
)
def test_rows_that_were_not_taken_fail_the_export(project, collector, answer, said):
    record_work(project)
    collector.answers.append(answer)
    done = project.run("log", "--follow", "--otlp", collector.up().url)
    assert (done.returncode, said in done.stderr) == (1, True)


def test_no_row_is_lost_while_the_collector_is_down(project, collector):
    project.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "0.7"
    record_work(project)
    done = project.run("log", "--otlp", collector.url)
    assert (done.returncode, "cannot be reached" in done.stderr) == (1, True)
    with project.start("log", "--follow", "--otlp", collector.url) as following:
        try:
            assert "wait in the ledger" in following.stderr.readline()
            record_work(project)
            collector.up()
            while not collector.records and following.poll() is None:
                time.sleep(0.02)
            record_work(project)
            following.terminate()
            assert following.wait(60) == 143
        finally:
            following.kill()
    assert list(dict.fromkeys(collector.values("log.record.uid"))) == [row["hash"] for row in rows(project)]
