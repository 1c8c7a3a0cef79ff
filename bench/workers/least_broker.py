"""The least that a broker in Python could do for `call --batch`: python least_broker.py STEP...

It is a blocking loop that knows nothing of networks, changes or questions. Each step that is named adds
Byleave's own code for one promise. Without `confine`, a plain child runs the jobs.
"""

import json
import os
import socket
import sys

import trio

from byleave.framing import Channel, Deframer, frame
from byleave.results import Result
from byleave_broker.api.sessions import nobody, open_session
from byleave_broker.api.workspace import Options
from byleave_executor.files import dispatch
from byleave_executor.protocol import MESSAGE, CommandJob, FileJob


def run_unconfined(link):
    while job := link.receive():
        if "argv" in job:
            output, writing = os.pipe()
            streams = [(os.POSIX_SPAWN_DUP2, writing, 1)]
            pid = os.posix_spawnp(job["argv"][0], job["argv"], os.environ, file_actions=streams)
            reply = {"exit": [os.waitpid(pid, 0)[1]]}
            os.close(output)
            os.close(writing)
        else:
            reply = {"outcome": dispatch.run(FileJob(**job))}
        link.socket.sendall(frame(MESSAGE + json.dumps(reply).encode()))


async def serve(steps, link):
    async with open_session(Options(os.getcwd(), policy="dev", front="call"), nobody) as session:
        first = json.loads(sys.stdin.buffer.readline())
        answer(await session.call(first["tool"], first["args"]))
        operation, frames = session.preflight.operation(first["tool"], first["args"]), Deframer()
        if "confine" in steps:  # The cell that the first call has left.
            link = session.backend._pool._idle[-1].link._stream.socket
            link.setblocking(True)
        while line := await next_line(steps):
            call = json.loads(line)
            if "watch" in steps:
                await session.refresh()
                session.rules.watch.settle()
            if "decide" in steps:
                operation = session.preflight.operation(call["tool"], call["args"])
            id = session._recorder.begin(operation) if "record" in steps else ""
            job = operation.plan.job
            job = job if isinstance(job, FileJob) else CommandJob(job.argv, job.cwd, None)
            link.sendall(frame(json.dumps(job._asdict()).encode()))
            if "wait" in steps:
                with trio.fail_after(60):
                    await trio.lowlevel.wait_readable(link)
            while (payload := frames.take()) is None:
                frames.feed(link.recv(1 << 16))
            reply = json.loads(payload[1:])
            ok, text = reply["outcome"][:2] if "outcome" in reply else (not reply["exit"][0], "")
            if "watch" in steps:
                session.rules.watch.settle()
            result = Result(id, call["tool"], "ok" if ok else "failed", text)
            answer(session.finish(result, "", 0) if "record" in steps else result)


async def next_line(steps):
    """The caller sends a line only after the last one's answer."""
    if "wait" in steps:
        await trio.lowlevel.wait_readable(0)
    return sys.stdin.buffer.readline()


def answer(result):
    os.write(1, json.dumps(result.to_json()).encode() + b"\n")


if __name__ == "__main__":
    ours, theirs = socket.socketpair()
    if os.fork():
        trio.run(serve, sys.argv[1:], ours)
    else:
        ours.close()
        run_unconfined(Channel(theirs))
