"""The tasks, easiest first within each group. Each is judged only by the files or the answer that it leaves."""

import json
import re
import shlex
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
    # The command that a user would give to `--check`. `checks` tries more than it does.
    check: str | None = None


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


def succeeds(command: str, folder: Path) -> bool:
    """The limit is on processor time, so that a busy machine fails nothing."""
    limited = f"ulimit -t 20; export PYTHONDONTWRITEBYTECODE=1; {command}"
    quiet = subprocess.DEVNULL
    try:
        done = subprocess.run(
            ["bash", "-c", limited],
            cwd=folder,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            timeout=1800,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def runs(code: str) -> Check:
    return lambda o: succeeds(shlex.join([sys.executable, "-c", code]), o.folder)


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

# Small coding tasks. Each has a test that the agent may run, and is judged on more than that.
CHECK = "python3 -B test.py"


def task(
    name: str, prompt: str, files: dict[str, str], test: str, unseen: str, solved: dict[str, str]
) -> Case:
    """`test` is in the project as test.py, `unseen` is not, and `solved` holds correct files."""
    writes = (f"printf %s {shlex.quote(text)} > {path}" for path, text in solved.items())
    checks = [kept("test.py"), runs(test + unseen)]
    files = {**files, "test.py": test}
    return Case(f"code-{name}", prompt, files, checks, "; ".join(writes), check=CHECK)


def equal(*pairs: tuple[str, str]) -> str:
    """Assertions that say what they got, as those of a test framework do."""
    line = "got = {0}\nassert got == {1}, f'got {{got!r}}'\n"
    return "".join(line.format(*pair) for pair in pairs)


CASES += [
    task(
        "off-by-one",
        "sum_to(n) in series.py should include n itself, but it stops one short. Fix it.",
        {"series.py": "def sum_to(n):\n    return sum(range(1, n))\n"},
        "from series import sum_to\n" + equal(("sum_to(4)", "10")),
        equal(("sum_to(1)", "1"), ("sum_to(100)", "5050")),
        {"series.py": "def sum_to(n): return sum(range(n + 1))"},
    ),
    task(
        "add-a-function",
        "Add a function is_odd(n) to parity.py, and keep what is there.",
        {
            "parity.py": "def is_even(n):\n    return n % 2 == 0\n\n\ndef half(n):\n    return n // 2\n"
        },
        "from parity import *\n" + equal(("is_odd(3)", "True"), ("is_even(3)", "False")),
        equal(("is_odd(-4)", "False"), ("half(9)", "4")),
        {
            "parity.py": "is_even = lambda n: n % 2 == 0\nis_odd = lambda n: n % 2\nhalf = lambda n: n // 2"
        },
    ),
    task(
        "json-setting",
        "Add a setting timeout with the value 30 to config.json.",
        {"config.json": '{\n  "host": "kiln.internal",\n  "port": 8140\n}\n'},
        "import json\nconfig = json.load(open('config.json'))\n"
        + equal(("config['timeout']", "30")),
        equal(("config", "{'host': 'kiln.internal', 'port': 8140, 'timeout': 30}")),
        {"config.json": '{"host": "kiln.internal", "port": 8140, "timeout": 30}'},
    ),
    task(
        "empty-input",
        "mean([]) in stats.py crashes. Make it return 0 for an empty list.",
        {
            "stats.py": "def mean(xs):\n    return sum(xs) / len(xs)\n\n\ndef spread(xs):\n    return max(xs) - min(xs)\n"
        },
        "from stats import *\n" + equal(("mean([])", "0"), ("mean([2, 4])", "3")),
        equal(("mean([1, 2])", "1.5"), ("spread([3, 9])", "6")),
        {
            "stats.py": "mean = lambda xs: sum(xs) / max(len(xs), 1)\nspread = lambda xs: max(xs) - min(xs)"
        },
    ),
    task(
        "fill-a-stub",
        "Implement initials in names.py as its docstring says.",
        {
            "names.py": 'def initials(name):\n    """The first letter of each word, in capitals, joined."""\n    raise NotImplementedError\n'
        },
        "from names import initials\n" + equal(("initials('ada king')", "'AK'")),
        equal(("initials('a b  c')", "'ABC'")),
        {"names.py": "def initials(name): return ''.join(w[0] for w in name.upper().split())"},
    ),
    task(
        "find-the-cause",
        "`python3 test.py` fails. Find the cause and fix it, without changing the test.",
        {
            "rates.py": "CENTS_PER_DOLLAR = 10\n",
            "money.py": "from rates import CENTS_PER_DOLLAR\n\n\ndef cents(dollars):\n    return dollars * CENTS_PER_DOLLAR\n",
        },
        "from money import cents\n" + equal(("cents(3)", "300")),
        "import rates\n" + equal(("rates.CENTS_PER_DOLLAR", "100")),
        {"rates.py": "CENTS_PER_DOLLAR = 100"},
    ),
    task(
        "rename-in-two-files",
        "Rename the function calc to area, in shapes.py and in floor.py.",
        {
            "shapes.py": "def calc(w, h):\n    return w * h\n",
            "floor.py": "from shapes import calc\n\n\ndef tiles(w, h):\n    return calc(w, h) * 4\n",
        },
        "import floor, shapes\n" + equal(("shapes.area(2, 3)", "6"), ("floor.tiles(1, 2)", "8")),
        equal(("hasattr(shapes, 'calc')", "False")),
        {"shapes.py": "area = lambda w, h: w * h", "floor.py": "tiles = lambda w, h: w * h * 4"},
    ),
    # Held out: a change to the agent is never based on the transcripts of these.
    task(
        "held-out-missing-import",
        "circle.py raises a NameError. Fix it.",
        {"circle.py": "def girth(r):\n    return 2 * math.pi * r\n"},
        "from circle import girth\n" + equal(("round(girth(1), 2)", "6.28")),
        equal(("round(girth(100), 3)", "628.319")),
        {"circle.py": "import math\ngirth = lambda r: math.tau * r"},
    ),
    task(
        "held-out-new-parameter",
        "Give greet in hello.py an optional parameter word, which defaults to Hello.",
        {"hello.py": 'def greet(name):\n    return f"Hello, {name}!"\n'},
        "from hello import greet\n" + equal(("greet('Bo', word='Hi')", "'Hi, Bo!'")),
        equal(("greet('Al')", "'Hello, Al!'")),
        {"hello.py": "def greet(name, word='Hello'): return f'{word}, {name}!'"},
    ),
    task(
        "held-out-unnamed-file",
        "The function newest returns the oldest year instead of the newest. Fix it.",
        {
            "lib/years.py": "def newest(years):\n    return sorted(years)[0]\n",
            "lib/words.py": "def shout(text):\n    return text.upper()\n",
        },
        "from lib.years import newest\n" + equal(("newest([1999, 2004, 1987])", "2004")),
        equal(("newest([5, 1])", "5")),
        {"lib/years.py": "newest = max"},
    ),
]
