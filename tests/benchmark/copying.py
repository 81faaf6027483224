"""The copy, beside other exporters."""

import json
import shutil
from pathlib import Path
from statistics import median

from harness import RELEASE, measure, peer, print_heading, print_row, scratch_database, sql, tidemark
from tables import CUSTOMER, DOCUMENT, OLD, SPARSE, Columns, create_history

PEERS = ["mssql-python", "arrow-odbc", "ConnectorX"]
HEADING = ["Table", "Client", "Wall s", "CPU s", "Peak MB", "File MB"]
REPEATS = 3
TABLES = [
    ("Narrow", CUSTOMER, 1_000_000, 1),
    ("Wide", DOCUMENT, 100_000, 1),
    ("Sparse", SPARSE, 200_000, 1),
    ("Selective", CUSTOMER, 1_000_000, 20),
]


def export(client: str, name: str, rows: int, folder: Path) -> list[float]:
    """Wall seconds, CPU seconds, peak megabytes and megabytes written."""
    if client == "Tidemark":
        sql("DELETE FROM LoadManagement.ArchiveFile")
        shutil.rmtree(folder / "lake/archive", ignore_errors=True)
        cost = tidemark("archive", "--json", "--table", name)
        copied = json.loads(cost.output)["tables"][0]["rowsCopied"]
        files = list(folder.glob("lake/archive/**/*.parquet"))
    else:
        files = [folder / "peer.parquet"]
        cost = peer("export", client, f"SELECT * FROM ODS.{name} WHERE {OLD}", str(files[0]))
        copied = int(cost.output)
    assert copied == rows, f"{client} copied {copied} rows of {name}"
    return [cost.wall, cost.cpu, cost.megabytes, sum(file.stat().st_size for file in files) / 2**20]


def seconds_streaming() -> float:
    """The latest copy alone, without the run's catalogue queries, count and health checks."""
    latest = "(SELECT MAX([DateTime]) FROM Monitoring.LS_Trans WHERE Step = '{}')"
    start, end = latest.format("Start archiving"), latest.format("Rows copied")
    return float(sql(f"SELECT DATEDIFF(millisecond, {start}, {end}) AS ms")[0]["ms"]) / 1000


def medians(runs: list[list[float]]) -> list[float]:
    return [median(figure) for figure in zip(*runs)]


def compare_on(name: str, columns: Columns, rows: int, one_in: int, peers: list[str]) -> None:
    with scratch_database() as folder:
        tidemark("init")
        create_history(name, columns, rows, one_in)
        tidemark("table", "add", name, "--mode", "closed", "--retention", "1y")
        runs: dict[str, list[list[float]]] = {client: [] for client in ["Tidemark", *peers]}
        drains, streams = [], []
        for _ in range(REPEATS):
            drains.append(float(measure(str(RELEASE / "examples/drain"), f"ODS.{name}", OLD).output))
            for client, results in runs.items():
                results.append(export(client, name, rows // one_in, folder))
            streams.append(seconds_streaming())
    for client, results in runs.items():
        print_row(name, client, *medians(results))
    own, best = medians(runs["Tidemark"]), map(min, zip(*(medians(runs[client]) for client in peers)))
    print_row(name, "Tidemark, streaming only", median(streams), "", "", "")
    print_row(name, "Draining only", median(drains), "", "", "")
    print_row(name, "**Tidemark / best peer**", *(mine / theirs for mine, theirs in zip(own, best)))


def compare() -> None:
    print_heading(HEADING)
    for table in TABLES:
        compare_on(*table, PEERS)


def growth() -> None:
    """Ten times the rows of Narrow, beside the fastest peer."""
    print_heading(HEADING)
    compare_on("Tenfold", CUSTOMER, 10_000_000, 1, PEERS[:1])
