#!/usr/bin/env python3
"""Gives small tasks to an agent on a real model, and reports how it did. See docs/evals.md."""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from cases import CASES, Case, Outcome  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Result:
    passed: bool
    ending: str
    seconds: float
    turns: int | None = None
    tokens: int | None = None


def lay_out(case: Case, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # Its own repository, so that no agent takes a folder above for the project.
    subprocess.run(["git", "init", "-q", str(folder)], check=True)
    for name, text in case.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def judge(case: Case, folder: Path, answer: str) -> bool:
    return all(check(Outcome(folder, answer, case.files)) for check in case.checks)


def is_sound(case: Case, folder: Path) -> bool:
    """Whether the case fails when the prompt is only repeated, and passes when it is solved."""
    lay_out(case, folder)
    if judge(case, folder, case.prompt):
        return False
    answer = subprocess.check_output(case.solution, shell=True, cwd=folder, text=True)
    return judge(case, folder, answer)


def command_for(case: Case, options: argparse.Namespace, trace: Path) -> list[str]:
    if options.command:
        values = {"{prompt}": case.prompt, "{model}": options.model or "", "{mode}": case.mode}
        return [values.get(word, word) for word in shlex.split(options.command)]
    command = [str(options.agent.resolve()), "-p", case.prompt, "--mode", case.mode, "--json"]
    command += ["--no-session", "--tools", options.tools, "--max-turns", str(options.max_turns)]
    return command + ["--trace", str(trace)] + (["--model", options.model] if options.model else [])


def attempt(case: Case, options: argparse.Namespace, folder: Path, log: Path) -> Result:
    lay_out(case, folder)
    began = time.monotonic()
    with log.with_suffix(".txt").open("w") as transcript:
        agent = subprocess.Popen(
            command_for(case, options, log.with_suffix(".jsonl")),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=transcript,
            text=True,
            start_new_session=True,
        )
        try:
            answer, late = agent.communicate(timeout=options.timeout)[0], False
        except subprocess.TimeoutExpired:
            answer, late = stop(agent), True
        except KeyboardInterrupt:
            stop(agent)
            raise
        transcript.write(answer)
    seconds = time.monotonic() - began
    if options.command or not answer.startswith("{"):
        ending = "timeout" if late else f"exit {agent.returncode}"
        return Result(not late and judge(case, folder, answer), ending, seconds)
    report: dict[str, Any] = json.loads(answer)
    if agent.returncode == 2:
        sys.exit(f"The agent is not set up: {report['error']}")
    tokens = sum(count for name, count in report["usage"].items() if name != "cost")
    passed = not late and judge(case, folder, report["text"])
    ending = "timeout" if late else report["termination"]
    return Result(passed, ending, seconds, report["turns"], tokens)


def stop(agent: "subprocess.Popen[str]") -> str:
    os.killpg(agent.pid, signal.SIGTERM)
    try:
        return agent.communicate(timeout=5)[0]
    except subprocess.TimeoutExpired:
        os.killpg(agent.pid, signal.SIGKILL)
        return ""


def row(name: str, verdict: str, *cells: object) -> None:
    shown = ("-" if cell is None else str(cell) for cell in cells)
    print(f"{name:28}{verdict:6}" + "".join(f"{cell:>10}" for cell in shown), flush=True)


def mean(values: list[int | None]) -> str | None:
    known = [value for value in values if value is not None]
    return f"{sum(known) / len(known):.1f}" if known else None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", help="as for `agent --model`; by default, the model that agent would use")
    add("--repeats", type=int, default=1, help="attempts at each case")
    add("--case", action="append", default=[], help="only cases with this in their name")
    add("--list", action="store_true", help="list the cases, and stop")
    add("--check", action="store_true", help="prove the cases sound without a model, and stop")
    add("--agent", type=Path, default=ROOT / "target/debug/agent", help="the binary to run")
    add("--command", help="another agent's command line, with {prompt}, {model} and {mode}")
    add("--tools", default="core", help="as for `agent --tools`")
    add("--max-turns", type=int, default=8)
    add("--timeout", type=float, default=600, help="seconds for each attempt")
    add("--out", type=Path, default=ROOT / "target/evals", help="where transcripts go")
    return parser.parse_args()


def main(options: argparse.Namespace, folder: Path) -> None:
    cases = [case for case in CASES if any(part in case.name for part in options.case or [""])]
    if not cases:
        sys.exit("No case has such a name; --list shows them.")
    if options.list:
        return print("\n".join(f"{case.name:28}{case.prompt}" for case in cases))
    if unsound := [case.name for case in cases if not is_sound(case, folder)]:
        sys.exit(f"These pass with nothing done, or fail when solved: {', '.join(unsound)}")
    if options.check:
        return print(f"All {len(cases)} cases fail with nothing done, and pass when solved.")
    if not options.command and not options.agent.is_file():
        sys.exit(f"There is no {options.agent}. Run `cargo build`, or give --agent.")

    options.out.mkdir(parents=True, exist_ok=True)
    results = []
    row("case", "", "ending", "turns", "tokens", "seconds")
    for repeat in range(1, options.repeats + 1):
        for case in cases:
            done = attempt(case, options, folder, options.out.resolve() / f"{case.name}-{repeat}")
            verdict = "pass" if done.passed else "FAIL"
            row(case.name, verdict, done.ending, done.turns, done.tokens, round(done.seconds))
            results.append(done)
    passed = sum(result.passed for result in results)
    turns, tokens = mean([r.turns for r in results]), mean([r.tokens for r in results])
    row("mean", "", "", turns, tokens, mean([round(r.seconds) for r in results]))
    print(f"{passed} of {len(results)} passed ({passed / len(results):.0%})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="eval-") as scratch:
        # The same folder for every case keeps the system prompt in the server's cache.
        main(parse_options(), Path(scratch) / "project")
