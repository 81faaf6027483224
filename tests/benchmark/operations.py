"""Purge, restore, load, rollback and undo, through the command line and HTTP, beside bare SQL."""

import json
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import (
    RELEASE,
    http,
    measure,
    peer,
    print_heading,
    print_row,
    refresh_statistics,
    scratch_database,
    served,
    sql,
    tidemark,
)
from tables import CUSTOMER, OLD, create_history, numbers

SIZES = [int(size) for size in os.environ.get("BENCHMARK_ROWS", "1000,100000,1000000").split(",")]
DATA = ", ".join(column for column, _, _ in CUSTOMER)
Times = dict[str, float]


def act(origin: str | None, arguments: list[str], route: str, body: dict[str, Any]) -> float:
    return http(f"{origin}/api/{route}", body) if origin else tidemark(*arguments).wall


def archive_and_restore(origin: str | None, name: str, rows: int) -> Times:
    create_history(name, CUSTOMER, rows)
    tidemark("table", "add", name, "--mode", "closed", "--retention", "1y")
    archive = ["archive", "--table", name]
    return {
        "Copy": act(origin, [*archive, "--copy-only"], "archive-runs", {"table": name, "copyOnly": True}),
        "Purge": act(origin, archive, "archive-runs", {"table": name}),
        "Verify": act(origin, ["verify", name], f"tables/{name}/verifications", {}),
        "Restore": act(origin, ["restore", name, "--yes"], f"tables/{name}/restores", {}),
    }


def bare_archive_and_restore(rows: int, folder: Path) -> Times:
    create_history("Bare", CUSTOMER, rows)
    file = str(folder / "bare.parquet")
    copy = peer("export", "mssql-python", f"SELECT * FROM ODS.Bare WHERE {OLD}", file).wall
    deletes = [
        f"DELETE FROM ODS.Bare OUTPUT deleted.* WHERE Bare_RowID > {after} AND Bare_RowID <= {after + 4000} AND {OLD}"
        for after in range(0, rows, 4000)
    ]
    restore = float(measure(str(RELEASE / "examples/bulk"), "ODS.Bare").output)
    return {"Copy": copy, "Purge": float(peer("transaction", *deletes).output), "Restore": restore}


def stage(name: str, rows: int, first_id: int, rise: int) -> None:
    values = [f"n + {first_id}", *(value for _, _, value in CUSTOMER[1:])]
    values[5] += f" + {rise}"
    sql(f"INSERT INTO STAGE.{name} SELECT {', '.join(values)} FROM {numbers(rows)}")
    refresh_statistics(f"STAGE.{name}")


def create_loadable(name: str, rows: int) -> None:
    sql(
        f"CREATE TABLE STAGE.{name} ({', '.join(f'{column} {type_name}' for column, type_name, _ in CUSTOMER)})"
    )
    tidemark(
        "table", "add", name, "--key", "CustomerId", "--load-type", "delta", "--delta-column", "ModifiedAt"
    )
    stage(name, rows, 0, 0)


def stage_changes(name: str, rows: int) -> None:
    """Half of the rows change a key that is there, and half are new."""
    refresh_statistics(f"ODS.{name}")
    stage(name, rows, rows // 2, 1)
    # Two loads of a table never share a second.
    time.sleep(1)


def roll_back_latest(origin: str | None, name: str) -> float:
    refresh_statistics(f"ODS.{name}")
    load = json.loads(tidemark("table", "show", name, "--json").output)["latestLoads"][0]["id"]
    arguments = ["rollback", name, "--before-load", str(load), "--yes"]
    return act(origin, arguments, f"tables/{name}/rollbacks", {"beforeLoad": load, "execute": True})


def load_and_roll_back(origin: str | None, name: str, rows: int) -> Times:
    create_loadable(name, rows)
    tidemark("load", name)
    refresh_statistics(f"ODS.{name}")
    stage(name, 300, 0, 2)
    tidemark("load", name)
    times = {"Rollback of 300": roll_back_latest(origin, name)}
    stage_changes(name, rows)
    times["Load"] = act(origin, ["load", name], f"tables/{name}/loads", {})
    times["Rollback"] = roll_back_latest(origin, name)
    times["Undo"] = act(origin, ["undo", name, "--yes"], f"tables/{name}/undo", {})
    return times


def bare_load(stamp: str) -> float:
    row_text = ", '|', ".join(column for column, _, _ in CUSTOMER)
    hashes = (
        f"HASHBYTES('SHA2_512', CONCAT(CustomerId, '')) AS k, HASHBYTES('SHA2_512', CONCAT({row_text})) AS r"
    )
    statements = [
        f"SELECT {DATA}, {hashes} INTO #batch FROM STAGE.Plain",
        (
            f"UPDATE ODS.Plain SET ETL_EndDate = '{stamp}', IsCurrent = 0 FROM #batch "
            "WHERE IsCurrent = 1 AND k = KeyHash AND r <> RowHash"
        ),
        (
            f"INSERT INTO ODS.Plain ({DATA}, KeyHash, RowHash, ETL_Date, ETL_EndDate, Delta, IsCurrent) "
            f"SELECT {DATA}, k, r, '{stamp}', '2999-01-01', 'N', 1 FROM #batch "
            "WHERE NOT EXISTS (SELECT 1 FROM ODS.Plain WHERE KeyHash = k AND IsCurrent = 1)"
        ),
        "SELECT MAX(ModifiedAt) FROM #batch",
        "DELETE FROM STAGE.Plain",
    ]
    return float(peer("transaction", *statements).output)


def bare_load_and_roll_back(rows: int, folder: Path) -> Times:
    create_loadable("Plain", rows)
    bare_load("2020-01-01")
    stage_changes("Plain", rows)
    load = bare_load("2020-01-03")
    refresh_statistics("ODS.Plain")
    since = "FROM ODS.Plain WHERE ETL_Date > '2020-01-02'"
    copy = peer("export", "mssql-python", f"SELECT * {since}", str(folder / "saved.parquet")).wall
    reopen = "UPDATE ODS.Plain SET ETL_EndDate = '2999-01-01', IsCurrent = 1 WHERE ETL_EndDate > '2020-01-02' AND IsCurrent = 0"
    rollback = peer("transaction", f"DELETE {since}", reopen, "SELECT MAX(ModifiedAt) FROM ODS.Plain")
    return {"Load": load, "Rollback": float(rollback.output) + copy}


def compare() -> None:
    print_heading(["Operation", "Rows", "Command line s", "HTTP s", "Bare s", "Ratios to bare"])
    lines = defaultdict(list)
    for rows in SIZES:
        with scratch_database() as folder:
            tidemark("init")
            tidemark("setting", "set", "ArchivingPurgeEnabled", "1")
            bare = bare_archive_and_restore(rows, folder) | bare_load_and_roll_back(rows, folder)
            typed = archive_and_restore(None, "A", rows) | load_and_roll_back(None, "B", rows)
            with served() as origin:
                posted = archive_and_restore(origin, "C", rows) | load_and_roll_back(origin, "D", rows)
        for operation, seconds in typed.items():
            plain = bare.get(operation)
            beside = [plain, f"{seconds / plain:.1f}, {posted[operation] / plain:.1f}"] if plain else ["", ""]
            lines[operation].append([f"{rows:,}", seconds, posted[operation], *beside])
    for operation, sizes in lines.items():
        for cells in sizes:
            print_row(operation, *cells)
