"""Makes cases of the public suites, from a checkout that the user names."""

import json
import shlex
import sys
from pathlib import Path

from cases import Case, Check, kept, succeeds

# Some of the faulty programs never end.
PYTEST = f"ulimit -t 20; {shlex.quote(sys.executable)} -m pytest -q -x -p no:cacheprovider"
POLYGLOT_CHECKS = {
    "python": PYTEST,
    "go": "go test ./...",
    "rust": "cargo test -- --include-ignored",
}


def load(checkout: Path) -> list[Case]:
    """Tells the suite by its layout."""
    if (checkout / "python_programs").is_dir():
        return quixbugs(checkout)
    if (checkout / "python/exercises/practice").is_dir():
        return polyglot(checkout)
    sys.exit(f"{checkout} is neither a checkout of QuixBugs nor of Aider's polyglot benchmark.")


def read(folder: Path, names: list[str]) -> dict[str, str]:
    paths = {name: folder / name for name in names}
    return {name: path.read_text("utf-8") for name, path in paths.items() if path.is_file()}


def passes(command: str) -> Check:
    return lambda outcome: succeeds(command, outcome.folder)


def copy(source: Path, name: str) -> str:
    return shlex.join(["cp", str(source.resolve()), name])


def quixbugs(checkout: Path) -> list[Case]:
    """Each case has one faulty program and its tests, and never the corrected program."""
    cases = []
    for test in sorted(checkout.glob("python_testcases/test_*.py")):
        name = test.stem.removeprefix("test_")
        program = f"python_programs/{name}.py"
        helpers = ["conftest.py", "python_testcases/load_testdata.py", "python_testcases/node.py"]
        tests = [f"python_testcases/{test.name}", f"json_testcases/{name}.json"]
        judges = read(checkout, helpers + tests)
        cases.append(
            Case(
                name=f"quixbugs-{name}",
                prompt=f"{program} has a bug in one line. Fix it, without changing the tests.",
                files=judges | read(checkout, [program]),
                checks=[kept(*judges), passes(PYTEST)],
                solution=copy(checkout / f"correct_{program}", program),
                check=PYTEST,
            )
        )
    return cases


def polyglot(checkout: Path) -> list[Case]:
    cases = []
    for language, check in POLYGLOT_CHECKS.items():
        for folder in sorted(checkout.glob(f"{language}/exercises/practice/*")):
            roles = json.loads((folder / ".meta/config.json").read_text("utf-8"))["files"]
            stub = roles["solution"][0]
            judges = read(folder, roles["test"] + roles.get("editor", []))
            others = read(folder, roles["solution"] + roles.get("invalidator", []))
            parts = ["introduction.md", "instructions.md", "instructions.append.md"]
            instructions = "\n".join(read(folder / ".docs", parts).values())
            cases.append(
                Case(
                    name=f"polyglot-{language}-{folder.name}",
                    prompt=f"{instructions}\nImplement this in {stub}, without changing the tests.",
                    files=judges | others,
                    checks=[kept(*judges), passes(check)],
                    solution=copy(folder / roles["example"][0], stub),
                    check=check,
                )
            )
    return cases
