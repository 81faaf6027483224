"""A scratch database, and the timing of whole processes."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parents[1] / "target")) / "release"
TIDEMARK = str(RELEASE / "tidemark")


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float
    output: str


def measure(*command: str) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert child.stdout
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise RuntimeError(f"{str(command)[:300]} failed: {output}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def tidemark(*arguments: str) -> Cost:
    return measure(TIDEMARK, *arguments)


def sql(text: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = json.loads(tidemark("query", "--json", text).output)
    return rows


def peer(*arguments: str) -> Cost:
    return measure(sys.executable, "-B", str(HERE / "peers.py"), *arguments)


def refresh_statistics(table: str) -> None:
    """Now, so that the server does not do it in the middle of someone's turn."""
    if psql := os.environ.get("TIDEMARK_TEST_PSQL"):
        database = os.environ["TIDEMARK_WAREHOUSE"].rsplit("=", 1)[1]
        measure(*shlex.split(psql), "-c", f"VACUUM ANALYZE {database}_{table}", "-c", "CHECKPOINT")
    else:
        sql(f"UPDATE STATISTICS {table}")


@contextmanager
def scratch_database() -> Iterator[Path]:
    """Points the environment at a new database and lake, and gives a folder for other files."""
    server, name = os.environ["TIDEMARK_TEST_SQL"], f"benchmark_{uuid.uuid4().hex[:8]}"
    tidemark("query", "--warehouse", server, f"CREATE DATABASE {name}")
    try:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(TIDEMARK_WAREHOUSE=f"{server};Database={name}", TIDEMARK_LAKE=f"{folder}/lake")
            sql("CREATE SCHEMA ODS")
            sql("CREATE SCHEMA STAGE")
            yield Path(folder)
    finally:
        tidemark("query", "--warehouse", server, f"DROP DATABASE {name}")


@contextmanager
def served() -> Iterator[str]:
    """Runs `tidemark serve`, and gives its address."""
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as sink:
        server = subprocess.Popen([TIDEMARK, "serve", "--listen", "127.0.0.1:0"], stdout=sink)
        try:
            while not (line := log.readline()):
                time.sleep(0.01)
            yield f"http://{json.loads(line)['address']}"
        finally:
            server.kill()
            server.wait()


def http(url: str, body: dict[str, Any] | None = None) -> float:
    """Seconds until the request, and any run that it starts, has ended."""
    start, opener = time.perf_counter(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    response = opener.open(url, None if body is None else json.dumps(body).encode())
    while response.status == 202:
        time.sleep(max(0.02, (time.perf_counter() - start) / 50))
        response = opener.open(response.headers["Location"])
    response.read()
    return time.perf_counter() - start


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def print_heading(cells: Sequence[str]) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
