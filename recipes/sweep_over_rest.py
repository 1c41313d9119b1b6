"""Runs a sweep over REST, with nothing but Python. It needs WARPLINE_SERVER and WARPLINE_TOKEN."""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def call(path: str, body: object = None) -> bytes:
    request = Request(
        f"{os.environ['WARPLINE_SERVER']}/api/v1/{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {os.environ['WARPLINE_TOKEN']}"},
    )
    try:
        with urlopen(request) as reply:
            return bytes(reply.read())
    except HTTPError as refusal:
        sys.exit(json.load(refusal)["message"])


def main() -> None:
    lines = sys.argv[1:]
    command = ["sh", "-c", 'printf %s "$WARPLINE_ITEM" | wc -c']
    job = json.loads(call("jobs", {"command": command, "lines": lines, "name": "lengths"}))
    while job["ended_at"] is None:
        # It answers as soon as something has changed.
        job = json.loads(call(f"jobs/{job['id']}?after={job['version']}"))
    if job["final_status"] != "SUCCEEDED":
        sys.exit(job["diagnostics"])
    for index, line in enumerate(lines):
        print(line, int(call(f"jobs/{job['id']}/runs/{index}/stdout")))


if __name__ == "__main__":
    main()
