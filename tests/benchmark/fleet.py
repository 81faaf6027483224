"""A warehouse of 400 history tables, and the handler's start."""

import os
import socket
import subprocess
import time
from statistics import median

from harness import TIDEMARK, http, print_heading, print_row, scratch_database, served, sql, tidemark
from tables import CUSTOMER, history_script

TABLES = 400


def first_answer() -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "FUNCTIONS_CUSTOMHANDLER_PORT": str(port),
        "TIDEMARK_WAREHOUSE": "Server=127.0.0.1,1;UID=a;PWD=b",
    }
    start = time.perf_counter()
    with subprocess.Popen(
        [TIDEMARK, "host"], env=os.environ | settings, stdout=subprocess.DEVNULL
    ) as handler:
        while handler.poll() is None:
            try:
                with socket.create_connection(("127.0.0.1", port)) as host:
                    host.sendall(b"GET / HTTP/1.0\r\n\r\n")
                    host.recv(100)
                handler.kill()
                return time.perf_counter() - start
            except ConnectionRefusedError:
                time.sleep(0.0005)
    raise RuntimeError("the handler did not start")


def time_all() -> None:
    print_heading([f"{TABLES} tables of 1,000 rows", "Seconds", "Milliseconds a table"])

    def show(what: str, seconds: float) -> None:
        print_row(what, seconds, f"{seconds * 1000 / TABLES:.0f}")

    with scratch_database() as folder:
        for first in range(0, TABLES, 20):
            sql("".join(history_script(f"T{at}", CUSTOMER, 1000, 2) for at in range(first, first + 20)))
        show("`plan`", tidemark("plan", "--write", f"{folder}/plan.toml").wall)
        tidemark("init")
        show("`config apply`", tidemark("config", "apply", f"{folder}/plan.toml").wall)
        show("Trial run", tidemark("archive").wall)
        tidemark("setting", "set", "ArchivingPurgeEnabled", "1")
        show("Purge", tidemark("archive").wall)
        show("`check`", tidemark("check").wall)
        show("A run with nothing to archive", tidemark("archive").wall)
        show("`status`", tidemark("status").wall)
        with served() as origin:
            show("The page's overview", http(f"{origin}/api/ui"))
    print(
        f"\nThe handler's first answer: {median(first_answer() for _ in range(11)) * 1000:.0f} ms after its start."
    )
