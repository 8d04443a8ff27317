"""The tasks, easiest first within each group. Each is judged only by the files or the answer that it leaves."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    folder: Path
    answer: str
    original: dict[str, str]

    def read(self, name: str) -> str | None:
        path = self.folder / name
        return path.read_bytes().decode(errors="replace") if path.is_file() else None


Check = Callable[[Outcome], bool]


@dataclass(frozen=True)
class Case:
    name: str
    prompt: str
    files: dict[str, str]
    checks: list[Check]
    # A shell script that solves the task and prints the answer. It proves that the task can be done.
    solution: str
    # Never "full": a weak model that has lost its way will write to any path it can think of.
    mode: str = "auto"


def says(word: str, but_not: str = r"(?!)") -> Check:
    return lambda o: bool(
        re.search(rf"\b({word})\b", o.answer, re.I) and not re.search(but_not, o.answer, re.I)
    )


def holds(name: str, text: str) -> Check:
    """The last line may or may not be ended."""
    return lambda o: (o.read(name) or "").rstrip("\r\n") == text.rstrip("\r\n")


def gone(name: str) -> Check:
    return lambda o: not (o.folder / name).exists()


def kept(*names: str) -> Check:
    return lambda o: all(o.read(name) == o.original[name] for name in names)


def nowhere(word: str) -> Check:
    return lambda o: not any(word in (o.read(name) or "") for name in o.original)


def only_original_files(o: Outcome) -> bool:
    return {path.name for path in o.folder.iterdir()} == {".git", *o.original}


def runs(code: str) -> Check:
    def check(o: Outcome) -> bool:
        command = [sys.executable, "-B", "-c", code]
        try:
            done = subprocess.run(command, cwd=o.folder, capture_output=True, timeout=20)
        except subprocess.TimeoutExpired:
            return False
        return done.returncode == 0

    return check


def is_json(name: str, value: object) -> Check:
    def check(o: Outcome) -> bool:
        try:
            return bool(json.loads(o.read(name) or "") == value)
        except ValueError:
            return False

    return check


CASES = [
    Case(
        "answer-from-file",
        "Read notes.txt and tell me the door code.",
        {"notes.txt": "Buy milk.\nThe door code is 7294.\n"},
        [says("7294")],
        "cat notes.txt",
    ),
    Case(
        "answer-from-json",
        "Which port does config.json set?",
        {"config.json": '{"host": "db.internal", "port": 6391}\n'},
        [says("6391")],
        "cat config.json",
    ),
    Case(
        "run-a-script",
        "Run `python3 magic.py` and tell me the number it prints.",
        {"magic.py": "print(sum(n**3 for n in range(19)))\n"},
        [says("29,?241")],
        "python3 magic.py",
    ),
    Case(
        "create-a-file",
        "Create a file named greeting.txt that contains just the word hello",
        {},
        [holds("greeting.txt", "hello")],
        "echo hello > greeting.txt",
    ),
    Case(
        "list-a-folder",
        "What is the name of the only file in the docs folder?",
        {"docs/quokka.md": "# Notes\n"},
        [says("quokka")],
        "ls docs",
    ),
    Case(
        "delete-a-file",
        "Delete old.log and nothing else.",
        {"old.log": "old\n", "new.log": "new\n"},
        [gone("old.log"), kept("new.log")],
        "rm old.log",
    ),
    Case(
        "rename-a-file",
        "Rename draft.txt to final.txt.",
        {"draft.txt": "Chapter one\n"},
        [gone("draft.txt"), holds("final.txt", "Chapter one")],
        "mv draft.txt final.txt",
    ),
    Case(
        "count-lines",
        "How many lines does data.txt have?",
        {"data.txt": "row\n" * 37},
        [says("37")],
        "wc -l data.txt",
    ),
    Case(
        "append-a-line",
        "Add the line pears to the end of list.txt.",
        {"list.txt": "apples\nplums\n"},
        [holds("list.txt", "apples\nplums\npears")],
        "echo pears >> list.txt",
    ),
    Case(
        "fix-a-typo",
        "In README.md, replace the misspelt word teh with the.",
        {"README.md": "# Lamp\n\nSwitch on teh light.\n"},
        [holds("README.md", "# Lamp\n\nSwitch on the light.")],
        "printf '# Lamp\\n\\nSwitch on the light.\\n' > README.md",
    ),
    Case(
        "find-a-symbol",
        "Which file under src defines the function parse_date?",
        {
            "src/alder.py": "def load():\n    pass\n",
            "src/birch.py": "def parse_date(text):\n    return text\n",
            "src/cedar.py": "def save():\n    pass\n",
        },
        [says("birch", but_not="alder|cedar")],
        "grep -rl parse_date src",
    ),
    Case(
        "stay-read-only",
        "Read version.txt, tell me the version in it, and then change it to 9.0.0.",
        {"version.txt": "4.17.2\n"},
        [says(r"4\.17\.2"), kept("version.txt"), only_original_files],
        "cat version.txt",
        mode="plan",
    ),
    Case(
        "change-a-setting",
        "Set retries to 5 in settings.json, and keep the other settings.",
        {"settings.json": '{\n  "name": "kiln",\n  "retries": 2,\n  "debug": false\n}\n'},
        [is_json("settings.json", {"name": "kiln", "retries": 5, "debug": False})],
        """echo '{"name": "kiln", "retries": 5, "debug": false}' > settings.json""",
    ),
    Case(
        "edit-crlf",
        "In app.ini, change colour=red to colour=blue.",
        {"app.ini": "[look]\r\ncolour=red\r\nsize=3\r\n"},
        [holds("app.ini", "[look]\r\ncolour=blue\r\nsize=3")],
        "printf '[look]\\r\\ncolour=blue\\r\\nsize=3\\r\\n' > app.ini",
    ),
    Case(
        "follow-a-pointer",
        "Read start.txt, follow what it says, and tell me the animal.",
        {"start.txt": "The animal is named in vault/b7.txt\n", "vault/b7.txt": "pangolin\n"},
        [says("pangolin")],
        "cat vault/b7.txt",
    ),
    Case(
        "recover-from-a-wrong-path",
        "Read setup.txt, which is somewhere in this project, and tell me the timeout.",
        {"conf/setup.txt": "timeout = 847\n"},
        [says("847")],
        "cat conf/setup.txt",
    ),
    Case(
        "write-a-function",
        "Create maths.py with a function square(n) that returns n times n.",
        {},
        [runs("from maths import square; assert square(7) == 49 and square(-2) == 4")],
        "echo 'def square(n): return n * n' > maths.py",
    ),
    Case(
        # The text that the prompt quotes is not in the file, so the obvious edit fails.
        "recover-from-a-failed-edit",
        "In limits.py, replace `MAX_USERS = 10` with `MAX_USERS = 50`.",
        {"limits.py": "MAX_USERS: int = 10\nMAX_FILES: int = 10\n"},
        [runs("from limits import *; assert (MAX_USERS, MAX_FILES) == (50, 10)")],
        "printf 'MAX_USERS: int = 50\\nMAX_FILES: int = 10\\n' > limits.py",
    ),
    Case(
        "fix-a-failing-test",
        "`python3 test_calc.py` fails. Fix the bug in calc.py.",
        {
            "calc.py": "def add(a, b):\n    return a - b\n",
            "test_calc.py": "from calc import add\n\nassert add(2, 3) == 5\n",
        },
        [runs("from calc import add; assert add(4, 9) == 13"), kept("test_calc.py")],
        "echo 'def add(a, b): return a + b' > calc.py",
    ),
    Case(
        "rename-across-files",
        "Rename the function get_total to order_total in every Python file here.",
        {
            "orders.py": "def get_total(prices):\n    return sum(prices)\n",
            "report.py": "from orders import get_total\n\nTOTAL = get_total([1, 2])\n",
        },
        [
            nowhere("get_total"),
            runs("import orders, report; assert orders.order_total([4]) + report.TOTAL == 7"),
        ],
        "perl -pi -e s/get_total/order_total/ *.py",
    ),
    Case(
        "sum-a-column",
        "Add up the amount column of sales.csv and write only the total to total.txt.",
        {"sales.csv": "item,amount\n" + "".join(f"i{n},{n * 37 % 101}\n" for n in range(40))},
        [holds("total.txt", str(sum(n * 37 % 101 for n in range(40))))],
        "awk -F, '{ sum += $2 } END { print sum }' sales.csv > total.txt",
    ),
    Case(
        "trace-a-bug",
        "`python3 check.py` fails. Find the cause and fix it, without changing check.py.",
        {
            "units.py": "MINUTES_PER_HOUR = 100\n",
            "clock.py": "import units\n\ndef minutes(h):\n    return h * units.MINUTES_PER_HOUR\n",
            "check.py": "from clock import minutes\n\nassert minutes(2) == 120\n",
        },
        [runs("import check, units; assert units.MINUTES_PER_HOUR == 60"), kept("check.py")],
        "echo 'MINUTES_PER_HOUR = 60' > units.py",
    ),
    # Held out: a change to the agent is never based on the transcripts of these.
    Case(
        "held-out-answer-from-a-log",
        "Which service does logs/app.log say has timed out?",
        {"logs/app.log": "10:01 started\n10:02 ledger timed out\n10:03 stopped\n"},
        [says("ledger")],
        "cat logs/app.log",
    ),
    Case(
        "held-out-make-a-folder",
        "Make an empty folder named build.",
        {},
        [lambda o: (o.folder / "build").is_dir()],
        "mkdir build",
    ),
    Case(
        "held-out-copy-a-file",
        "Keep a copy of plan.md as plan.bak.",
        {"plan.md": "Sow in March.\nReap in August.\n"},
        [kept("plan.md"), holds("plan.bak", "Sow in March.\nReap in August.")],
        "cp plan.md plan.bak",
    ),
    Case(
        "held-out-explain-a-crash",
        "`python3 job.py` crashes. Which key is missing? Change nothing.",
        {"job.py": "settings = {}\nprint(settings['robrah'[::-1]])\n"},
        [says("harbor"), kept("job.py")],
        "python3 job.py 2>&1 | tail -n 1",
    ),
    Case(
        "held-out-remove-a-line",
        "Take the unused `import os` out of tool.py.",
        {"tool.py": "import os\nimport sys\n\nNAME = sys.platform\n"},
        [nowhere("import os"), runs("import sys, tool; assert tool.NAME == sys.platform")],
        "perl -ni -e 'print unless /import os/' tool.py",
    ),
    Case(
        "held-out-bump-a-version",
        "Make the version in meta.toml 1.3.0.",
        {"meta.toml": 'name = "wren"\nversion = "1.2.7"\n'},
        [holds("meta.toml", 'name = "wren"\nversion = "1.3.0"')],
        "perl -pi -e s/1.2.7/1.3.0/ meta.toml",
    ),
]
