#!/usr/bin/env python3
"""Gives small tasks to an agent on a real model, and reports how it did. See docs/evals.md."""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
import suites  # noqa: E402
from cases import CASES, Case, Outcome, succeeds  # noqa: E402
from slips import SLIPS  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Result:
    """One line of results.jsonl."""

    label: str
    model: str
    case: str
    repeat: int
    passed: bool
    exit_status: int
    # This is None for a case without a check.
    check_passes: bool | None
    ending: str
    seconds: int
    turns: int | None
    tokens: int | None
    output_tokens: int | None = None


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
    if judge(case, folder, case.prompt) or check_passes(case, folder):
        return False
    answer = subprocess.check_output(case.solution, shell=True, cwd=folder, text=True)
    return judge(case, folder, answer) and check_passes(case, folder) is not False


def check_passes(case: Case, folder: Path) -> bool | None:
    return succeeds(case.check, folder) if case.check else None


def command_for(case: Case, options: argparse.Namespace, trace: Path) -> list[str]:
    if options.command:
        values = {"{prompt}": case.prompt, "{model}": options.model, "{mode}": case.mode}
        return [values.get(word, word) for word in shlex.split(options.command)]
    command = [str(options.agent.resolve()), "-p", case.prompt, "--mode", case.mode, "--json"]
    command += ["--no-session", "--max-turns", str(options.max_turns), "--trace", str(trace)]
    for flag, value in (("--tools", options.tools), ("--model", options.model)):
        command += [flag, value] if value else []
    if options.attempts and case.check:
        command += ["--check", case.check, "--attempts", str(options.attempts)]
    return command


def run_agent(
    command: list[str], options: argparse.Namespace, folder: Path, log: Path
) -> tuple[int, str]:
    """Returns the exit status and stdout. The limit is on steps, since a clock would measure the machine."""
    lines = []
    steps = 0
    with log.open("w") as transcript:
        agent = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=transcript,
            text=True,
            start_new_session=True,
        )
        try:
            for line in agent.stdout or []:
                lines.append(line)
                steps += bool(options.step_marker and options.step_marker in line)
                if steps > options.max_turns:
                    os.killpg(agent.pid, signal.SIGKILL)
                    break
        except KeyboardInterrupt:
            os.killpg(agent.pid, signal.SIGTERM)
            raise
        status = agent.wait()
        transcript.writelines(lines)
    return status, "".join(lines)


def attempt(case: Case, repeat: int, options: argparse.Namespace, folder: Path) -> Result:
    lay_out(case, folder)
    name = re.sub(r"\W+", "-", f"{options.label} {options.model} {case.name} {repeat}")
    trace = options.out.resolve() / f"{name}.jsonl"
    trace.unlink(missing_ok=True)
    began = time.monotonic()
    command = command_for(case, options, trace)
    status, answer = run_agent(command, options, folder, trace.with_suffix(".txt"))
    seconds = round(time.monotonic() - began)
    report: dict[str, Any] = {} if options.command else json.loads(answer or "{}")
    if report and status == 2:
        sys.exit(f"The agent is not set up: {report['error']}")
    counts = [count for kind, count in report.get("usage", {}).items() if kind != "cost"]
    return Result(
        label=options.label,
        model=options.model,
        case=case.name,
        repeat=repeat,
        passed=judge(case, folder, report.get("text", answer)),
        exit_status=status,
        check_passes=check_passes(case, folder),
        ending=report.get("termination", f"exit {status}"),
        seconds=seconds,
        turns=report.get("turns"),
        tokens=sum(counts) if counts else None,
        output_tokens=report.get("usage", {}).get("output"),
    )


def load(path: Path) -> list[Result]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [Result(**json.loads(line)) for line in lines]


def print_table(results: list[Result]) -> None:
    """A pass is charged with the failed runs too, since the user waits for those as well."""
    print("| Model | Agent | Passed | False successes | Seconds a pass | Output tokens a pass |")
    print("|---|---|--:|--:|--:|--:|")
    for model, label in sorted({(result.model, result.label) for result in results}):
        runs = [result for result in results if (result.model, result.label) == (model, label)]
        passed = sum(run.passed for run in runs)
        false_ends = sum(run.exit_status == 0 and not run.passed for run in runs)
        totals = (sum(run.seconds for run in runs), sum(run.output_tokens or 0 for run in runs))
        each = " | ".join(str(round(total / passed)) if total and passed else "-" for total in totals)
        print(f"| {model} | {label} | {passed} of {len(runs)} | {false_ends} | {each} |")


def row(name: str, verdict: str, *cells: object) -> None:
    shown = ("-" if cell is None else str(cell) for cell in cells)
    print(f"{name:44}{verdict:6}" + "".join(f"{cell:>15}" for cell in shown), flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--model",
        default="",
        help="as for `agent --model`; by default, the model that agent would use",
    )
    add("--repeats", type=int, default=1, help="runs of each case")
    add("--case", action="append", default=[], help="only cases with this in their name")
    add("--suite", type=Path, help="a checkout of QuixBugs or of Aider's polyglot benchmark")
    add("--list", action="store_true", help="list the cases, and stop")
    add("--check", action="store_true", help="prove the cases sound without a model, and stop")
    add("--agent", type=Path, default=ROOT / "target/debug/agent", help="the binary to run")
    add("--command", help="another agent's command line, with {prompt}, {model} and {mode}")
    add("--step-marker", help="what the other agent prints at the start of each step")
    add("--tools", help="as for `agent --tools`")
    add("--attempts", type=int, help="give the agent each case's check, and this many attempts")
    add("--max-turns", type=int, default=8, help="steps for each run, over all its attempts")
    add("--label", default="agent", help="the name of this set-up in the results")
    add("--out", type=Path, default=ROOT / "target/evals", help="where results and transcripts go")
    add("--table", action="store_true", help="print the results so far as a table, and stop")
    return parser.parse_args()


def main(options: argparse.Namespace, folder: Path) -> None:
    results = options.out / "results.jsonl"
    if options.table:
        return print_table(load(results))
    parts = options.case or [""]
    known = suites.load(options.suite) if options.suite else CASES + SLIPS
    cases = [case for case in known if any(part in case.name for part in parts)]
    if not cases:
        sys.exit("No case has such a name; --list shows them.")
    if options.list:
        return print("\n".join(f"{case.name:44}{case.prompt.splitlines()[0]}" for case in cases))
    if unsound := [case.name for case in cases if not is_sound(case, folder)]:
        problem = f"These pass with nothing done, or fail when solved: {', '.join(unsound)}"
        cases = [case for case in cases if case.name not in unsound]
        # A suite is not ours to correct, and some of its cases need tools that may be missing.
        if not options.suite or not cases:
            sys.exit(problem)
        print(f"{problem}. They are left out.", file=sys.stderr)
    if options.check:
        return print(f"All {len(cases)} cases fail with nothing done, and pass when solved.")
    if not options.command and not options.agent.is_file():
        sys.exit(f"There is no {options.agent}. Run `cargo build`, or give --agent.")

    options.out.mkdir(parents=True, exist_ok=True)
    finished = {(done.label, done.model, done.case, done.repeat) for done in load(results)}
    row("case", "", "ending", "turns", "output tokens", "seconds")
    for repeat in range(1, options.repeats + 1):
        for case in cases:
            if (options.label, options.model, case.name, repeat) in finished:
                continue
            done = attempt(case, repeat, options, folder)
            with results.open("a") as lines:
                print(json.dumps(asdict(done)), file=lines)
            verdict = "pass" if done.passed else "FAIL"
            row(case.name, verdict, done.ending, done.turns, done.output_tokens, done.seconds)
    print_table(load(results))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="eval-") as scratch:
        # The same folder for every case keeps the system prompt in the server's cache.
        main(parse_options(), Path(scratch) / "project")
