"""Records the README's animation: the real program on a pseudo-terminal, with a scripted model.

    pip install -r docs/demo/requirements.txt
    python3 docs/demo/record.py target/release/agent docs/demo/demo.gif

It needs the DejaVu Sans Mono font. With --stills it also saves each scene as a picture, which is
the way to judge a change to the look.
"""

import argparse
import fcntl
import json
import os
import re
import select
import struct
import subprocess
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

FILES = {
    "AGENTS.md": "Run the tests with `python3 test_stats.py`.\n",
    ".agents/skills/release/SKILL.md": "---\ndescription: Publish a release\n---\nTag it.\n",
    "stats.py": (
        "def median(values):\n"
        "    ordered = sorted(values)\n"
        "    middle = len(ordered) // 2\n"
        "    if len(ordered) % 2 == 1:\n"
        "        return ordered[middle]\n"
        "    return (ordered[middle] + ordered[middle + 1]) / 2  # even count\n"
    ),
    "test_stats.py": (
        "from stats import median\n\n"
        "found = median([1, 2, 3, 4])\n"
        "if found != 2.5:\n"
        '    raise SystemExit(f"FAILED: the median of 1 2 3 4 is {found}, expected 2.5")\n'
        'print("1 test passed")\n'
    ),
}
TEST = ("bash", {"command": "python3 -B test_stats.py"})
EDIT = {
    "path": "stats.py",
    "old_text": "ordered[middle] + ordered[middle + 1]",
    "new_text": "ordered[middle - 1] + ordered[middle]",
}
ANSWER = (
    "Fixed. With an even count, `median` averaged the wrong pair: the two middle values are at "
    "`middle - 1` and `middle`. The test passes now."
)
# Each reply is either text or calls.
REPLIES: list[str | list[tuple[str, dict[str, str]]]] = [
    [TEST],
    [
        ("grep", {"pattern": "median"}),
        ("read", {"path": "stats.py"}),
        ("read", {"path": "test_stats.py"}),
    ],
    [("edit", EDIT)],
    [TEST],
    ANSWER,
]

FRAME_SECONDS = 0.08
SCENE_TIMEOUT_SECONDS = 30
FRAME_END = b"\x1b[?2026l"
CELL_WIDTH = 9
CELL_HEIGHT = 19
PADDING = 12
NAMED_COLOURS = ("black", "red", "green", "brown", "blue", "magenta", "cyan", "white")
# pyte reports the first eight of the 256 colours by xterm's values for them.
XTERM_COLOURS = ("000000", "cd0000", "00cd00", "cdcd00", "0000ee", "cd00cd", "00cdcd", "e5e5e5")


@dataclass(frozen=True)
class Scheme:
    """The colours of the terminal."""

    background: str
    foreground: str
    dim: str
    palette: str

    def colour(self, name: str, default: str) -> str:
        known = dict(zip(NAMED_COLOURS + XTERM_COLOURS, self.palette.split() * 2, strict=True))
        return "#" + (default if name == "default" else known.get(name, name))


SCHEMES = {
    "dark": Scheme(
        "16181d", "dcdfe4", "868c97", "16181d f07178 8fd18a e5c07b 61afef d292ea 5fc9d6 dcdfe4"
    ),
    "light": Scheme(
        "ffffff", "24292f", "737b85", "24292f cf222e 1a7f37 9a6700 0969da 8250df 0b7c8a ffffff"
    ),
}


class Model(BaseHTTPRequestHandler):
    """Plays the replies in the OpenAI chat protocol."""

    def do_GET(self) -> None:
        self.send_error(404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        time.sleep(0.7)
        for delta in deltas(turn):
            self.send_event({"choices": [{"delta": delta}]})
            time.sleep(0.04)
        usage = {"prompt_tokens": 1500 + 150 * turn, "completion_tokens": 40}
        self.send_event({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def send_event(self, event: object) -> None:
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def deltas(turn: int) -> Iterator[object]:
    reply = REPLIES[turn]
    if isinstance(reply, str):
        yield from ({"content": word} for word in re.findall(r"\S+\s*", reply))
        return
    for index, (name, arguments) in enumerate(reply):
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield {"tool_calls": [{"index": index, "id": f"c{turn}{index}", "function": function}]}


class Screen(pyte.Screen):
    """pyte has no dim text, so blinking, which the program never uses, stands in for it."""

    def select_graphic_rendition(self, *attrs: int, **kwargs: object) -> None:
        if attrs == (2,):
            attrs = (5,)
        elif attrs == (22,):
            attrs = (22, 25)
        super().select_graphic_rendition(*attrs)


class Recorder:
    """Types into the terminal, and keeps a picture of each state of its screen."""

    def __init__(self, terminal: int, screen: Screen, scheme: Scheme) -> None:
        self.terminal = terminal
        self.screen = screen
        self.scheme = scheme
        self.stream = pyte.ByteStream(screen)
        self.unread = b""
        self.frames: list[Image.Image] = []
        self.durations: list[float] = []
        self.fonts = [ImageFont.truetype(f"DejaVuSansMono{cut}.ttf", 15) for cut in ("", "-Bold")]

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.terminal], [], [], left)[0]:
                self.receive(os.read(self.terminal, 1 << 16))
        if self.screen.dirty:
            self.screen.dirty.clear()
            self.frames.append(self.picture())
            self.durations.append(0)
        self.durations[-1] += seconds

    def receive(self, data: bytes) -> None:
        if b"\x1b]11;?" in data:
            levels = "/".join(re.findall("..", self.scheme.background))
            os.write(self.terminal, f"\x1b]11;rgb:{levels}\a".encode())
        whole, _, self.unread = (self.unread + data).rpartition(FRAME_END)
        # pyte would print the kitty keyboard sequences.
        self.stream.feed(re.sub(rb"\x1b\[[<>]\d*u", b"", whole))

    def until(self, text: str) -> None:
        deadline = time.monotonic() + SCENE_TIMEOUT_SECONDS
        while text not in (shown := "\n".join(self.screen.display)):
            if time.monotonic() > deadline:
                raise SystemExit(f"{text!r} never appeared on this screen:\n{shown}")
            self.watch(FRAME_SECONDS)

    def type(self, keys: str) -> None:
        for key in keys:
            os.write(self.terminal, key.encode())
            self.watch(FRAME_SECONDS)

    def picture(self) -> Image.Image:
        width = self.screen.columns * CELL_WIDTH + 2 * PADDING
        height = self.screen.lines * CELL_HEIGHT + 2 * PADDING
        image = Image.new("RGB", (width, height), "#" + self.scheme.background)
        draw = ImageDraw.Draw(image)
        for row, line in self.screen.buffer.items():
            for column, cell in line.items():
                usual = self.scheme.dim if cell.blink else self.scheme.foreground
                ink = self.scheme.colour(cell.fg, usual)
                paper = self.scheme.colour(cell.bg, self.scheme.background)
                if cell.reverse:
                    ink, paper = paper, ink
                x = PADDING + column * CELL_WIDTH
                y = PADDING + row * CELL_HEIGHT
                draw.rectangle((x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), paper)
                # The font has no braille, which the spinner is made of.
                text = "•" if "\u2800" <= cell.data <= "\u28ff" else cell.data
                if text.strip():
                    draw.text((x, y), text, ink, self.fonts[cell.bold])
        return image


def scenes(recorder: Recorder) -> Iterator[str]:
    """Plays the user, and names each screen that is worth a pause."""
    recorder.until("AGENTS.md")
    del recorder.frames[:-1], recorder.durations[:-1]
    yield "welcome"
    recorder.type("Fix the failing test\r")
    recorder.until("Allow this?")
    yield "approval"
    recorder.type("y")
    recorder.until("1 file changed")
    yield "answer"
    recorder.type("/diff\r")
    recorder.until("Review of")
    recorder.type("\r")
    recorder.until("hunk 1 of 1")
    yield "review"


def start(
    arguments: argparse.Namespace, home: Path, port: int, terminal: int
) -> subprocess.Popen[bytes]:
    for name, text in FILES.items():
        path = home / "stats" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TERM": "xterm" if arguments.colours == "16" else "xterm-256color",
        "COLORTERM": "truecolor" if arguments.colours == "true" else "",
        "AGENT_BASE_URL": f"http://localhost:{port}/v1",
        "AGENT_MODEL": "scripted",
    }
    return subprocess.Popen(
        [arguments.agent.resolve(), "--allow", "bash(python3 *)", "--theme", arguments.theme],
        cwd=home / "stats",
        env=environment,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Record the README's animation.")
    parser.add_argument("agent", type=Path, help="the binary to run")
    parser.add_argument("output", type=Path, help="the GIF to write")
    parser.add_argument("--size", type=int, nargs=2, default=(80, 24), metavar=("COLUMNS", "ROWS"))
    parser.add_argument("--scheme", choices=SCHEMES, default="dark")
    parser.add_argument("--colours", choices=("16", "256", "true"), default="true")
    parser.add_argument("--theme", default="default")
    parser.add_argument("--stills", action="store_true", help="save each scene beside the GIF")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    output: Path = arguments.output
    columns, rows = arguments.size
    server = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    recorder = Recorder(ours, Screen(columns, rows), SCHEMES[arguments.scheme])
    with (
        tempfile.TemporaryDirectory() as home,
        start(arguments, Path(home).resolve(), server.server_port, theirs) as agent,
    ):
        try:
            for scene in scenes(recorder):
                recorder.watch(FRAME_SECONDS)
                recorder.watch(2.5)
                if arguments.stills:
                    recorder.frames[-1].save(output.with_name(f"{output.stem}-{scene}.png"))
        finally:
            agent.kill()
    # With one palette for all frames, the file holds only what changes between them.
    palette = recorder.frames[-1].quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (
        frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in recorder.frames
    )
    durations = [round(seconds * 1000) for seconds in recorder.durations]
    first.save(output, save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main()
