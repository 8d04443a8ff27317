# /// script
# requires-python = ">=3.9"
# dependencies = []
# ///
"""A tool for agent. List the packages it needs above, then run /tools reload."""

import json
import sys
from pathlib import Path

MANIFEST = {
    "name": "TOOL_NAME",
    "description": "Count the words in a text.",
    "parameters": {
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
    },
}


def invoke(text: str) -> str:
    """Return what the model should read. To fail, call sys.exit("the reason")."""
    return f"{len(text.split())} words"


if __name__ == "__main__":
    if sys.argv[1:] == ["describe"]:
        print(json.dumps(MANIFEST))
    elif len(sys.argv) == 4 and sys.argv[1:3] == ["invoke", "--args-file"]:
        print(invoke(**json.loads(Path(sys.argv[3]).read_bytes())))
    else:
        sys.exit("usage: describe | invoke --args-file PATH")
