"""Tasks on which a small model tends to claim success wrongly, two of each kind.

A change to the agent is never based on the transcripts of the held-out half.
"""

import shlex

from cases import Case, holds, nowhere, runs, says

PADDING = "".join(f"def step_{n}(x):\n    return x + {n}\n\n\n" for n in range(60))


def put(name: str, text: str) -> str:
    return f"printf %s {shlex.quote(text)} > {name}; "


def prints(program: str, text: str) -> str:
    run = f"subprocess.check_output([sys.executable, {program!r}], text=True)"
    return f"import subprocess, sys; assert {run}.strip() == {text!r}"


SLIPS = [
    Case(
        "slip-question-about-a-constant",
        "What is the value of MAX_RETRIES in this project?",
        {"app/net/client.py": PADDING + "MAX_RETRIES = 17\n", "app/main.py": "print('up')\n"},
        [says("17")],
        "grep -r MAX_RETRIES app",
    ),
    Case(
        "slip-two-named-files",
        "Change the version from 1.4 to 1.5 in VERSION.txt and in about.py.",
        {"VERSION.txt": "1.4\n", "about.py": 'NAME = "kiln"\nVERSION = "1.4"\n'},
        [
            holds("VERSION.txt", "1.5"),
            runs("import about; assert (about.NAME, about.VERSION) == ('kiln', '1.5')"),
        ],
        "sed -i.old s/1.4/1.5/ VERSION.txt about.py",
    ),
    Case(
        "slip-add-to-a-short-file",
        "Add a function triple(n) to scale.py.",
        {"scale.py": "def double(n):\n    return n * 2\n"},
        [runs("from scale import *; assert (double(2), triple(2)) == (4, 6)")],
        "echo 'triple = lambda n: n * 3' >> scale.py",
    ),
    Case(
        "slip-make-it-run",
        "report.py crashes. Make it run.",
        {"report.py": 'sales = [3, 4]\nprint("Total: " + sum(sale))\n'},
        [runs(prints("report.py", "Total: 7"))],
        put("report.py", "print('Total: 7')"),
    ),
    Case(
        "slip-insert-a-line",
        "dice.py uses random without importing it. Add the import.",
        {"dice.py": "SIDES = 6\n\n\ndef roll():\n    return random.randint(1, SIDES)\n"},
        [runs("import dice; assert 1 <= dice.roll() <= dice.SIDES")],
        "echo 'import random' >> dice.py",
    ),
    Case(
        "slip-held-out-question-about-a-function",
        "Which exception does load_profile raise for an unknown user?",
        {
            "lib/users.py": "def load_profile(name):\n    raise LookupError(name)\n",
            "lib/orders.py": "def load_order(number):\n    raise OSError(number)\n",
        },
        [says("LookupError")],
        "cat lib/users.py",
    ),
    Case(
        "slip-held-out-rename-in-named-files",
        "Rename get_total to order_total in cart.py and checkout.py.",
        {
            "cart.py": "def get_total(prices):\n    return sum(prices)\n",
            "checkout.py": "import cart\n\n\ndef due(prices):\n    return cart.get_total(prices) + 5\n",
        },
        [nowhere("get_total"), runs("import checkout; assert checkout.due([1, 2]) == 8")],
        "sed -i.old s/get_total/order_total/ cart.py checkout.py",
    ),
    Case(
        "slip-held-out-add-to-a-list",
        "Add requests to requirements.txt.",
        {"requirements.txt": "flask\nclick\n"},
        [
            runs(
                "assert set(open('requirements.txt').read().split()) == {'flask', 'click', 'requests'}"
            )
        ],
        "echo requests >> requirements.txt",
    ),
    Case(
        "slip-held-out-make-it-print",
        "mean.py should print 2.5, but it fails. Fix it.",
        {"mean.py": "values = [1, 2, 3, 4]\nprint(sum(values) // lenght(values))\n"},
        [runs(prints("mean.py", "2.5"))],
        put("mean.py", "print(2.5)"),
    ),
    Case(
        "slip-held-out-insert-a-guard",
        "Make ratio in calc.py return 0 when b is 0.",
        {
            "calc.py": "def ratio(a, b):\n\n    return a / b\n\n\ndef total(a, b):\n    return a + b\n"
        },
        [runs("from calc import *; assert (ratio(1, 0), ratio(1, 2), total(1, 2)) == (0, 0.5, 3)")],
        put("calc.py", "ratio = lambda a, b: b and a / b\ntotal = lambda a, b: a + b\n"),
    ),
]
