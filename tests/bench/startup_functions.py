#!/usr/bin/env python3
"""Rewrites src/startup_functions.txt: what runs in a start and a first step, in that order.

It needs Linux and valgrind. Give it a release build that has kept its symbols:

    cargo rustc --release --bin agent -- -C strip=none
    tests/bench/startup_functions.py target/release/agent
"""

import json
import os
import pty
import re
import subprocess
import sys
import tempfile
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LIST = Path(__file__).resolve().parents[2] / "src/startup_functions.txt"
CALL = {"id": "a", "function": {"name": "bash", "arguments": '{"command": "echo hi"}'}}
ANSWER = "# Title\n\nSome **words** and `code`.\n\n- finished"
# Keys, each with the text that shows they were taken.
Script = list[tuple[bytes, bytes]]


class Model(BaseHTTPRequestHandler):
    """Asks for one command, then answers."""

    def do_GET(self) -> None:
        self.send_error(404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        has_run = request["messages"][-1]["role"] == "tool"
        delta = {"content": ANSWER} if has_run else {"tool_calls": [CALL]}
        event = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"data: {event}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def terminal() -> Iterator[tuple[int, int]]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    yield ours, theirs
    os.close(ours)


def functions_run(command: list[str], script: Script, url: str) -> set[str]:
    with tempfile.TemporaryDirectory() as home, terminal() as (ours, theirs):
        project, profile = Path(home, "project"), Path(home, "profile")
        subprocess.run(["git", "init", "-q", project], check=True)
        (project / "AGENTS.md").write_text("Be brief.")
        settings = {"AGENT_BASE_URL": url, "AGENT_MODEL": "m", "AGENT_API_KEY": "key"}
        valgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        agent = subprocess.Popen(
            [*valgrind, f"--callgrind-out-file={profile}.%p", *command],
            cwd=project,
            env={"PATH": os.environ["PATH"], "HOME": home, "TERM": "xterm", **settings},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        for keys, awaited in script:
            os.write(ours, keys)
            shown = b""
            while awaited not in shown:
                shown += os.read(ours, 65536)
        agent.wait(timeout=60)
        return set(re.findall(r"^fn=([^'\n]+)", Path(f"{profile}.{agent.pid}").read_text(), re.M))


def pattern(symbol: str) -> str:
    """The name without the hashes that differ from build to build."""
    return re.sub(r"17h[0-9a-f]{16}E.*|(?<=Cs)[0-9A-Za-z]{8,12}_|\.\d+$", "*", symbol)


def main(program: str) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    symbols = set(subprocess.check_output(["nm", "-j", "--defined-only", program], text=True).split())
    opened, leave = (b"", b"/help"), (b"\x03\x03", b"\x1b[?1049l")
    runs: list[tuple[list[str], Script]] = [
        ([], [opened, (b"Q", b"Q"), leave]),
        (["-p", "Go"], [(b"", b"finished")]),
        ([], [opened, (b"Go\r", b"finished"), (b"/quit\r", leave[1])]),
    ]
    patterns: list[str] = []
    for arguments, script in runs:
        own = functions_run([program, "--mode", "full", *arguments], script, url) & symbols
        patterns += sorted({pattern(symbol) for symbol in own}.difference(patterns))
    if not patterns:
        sys.exit(f"{program} has no symbols.\n\n{__doc__}")
    LIST.write_text("".join(f"{name}\n" for name in patterns))
    print(f"Listed {len(patterns)} functions.")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
