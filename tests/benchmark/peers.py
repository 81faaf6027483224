"""The other exporters, and the bare SQL of each operation. Each call is a process of its own.

A driver is imported only by the call that uses it, so that none is charged for another's memory.
"""

import os
import sys
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

SETTINGS = dict(pair.split("=", 1) for pair in os.environ["TIDEMARK_WAREHOUSE"].split(";"))
HOST, PORT = SETTINGS["Server"].split(",")
LOGIN = f"Database={SETTINGS['Database']};UID={SETTINGS['User ID']};PWD={SETTINGS['Password']}"
BATCH_ROWS = 16_384


def connect() -> Any:
    import mssql_python

    return mssql_python.connect(f"Server={HOST},{PORT};{LOGIN};Encrypt=yes;TrustServerCertificate=yes")


def batches(driver: str, select: str) -> Iterable[Any]:
    if driver == "mssql-python":
        yield from connect().cursor().execute(select).arrow_reader(BATCH_ROWS)
    elif driver == "arrow-odbc":
        import arrow_odbc

        odbc = os.environ.get("BENCHMARK_ODBC_DRIVER", "FreeTDS")
        address = f"Server={HOST};Port={PORT};Encryption=require;ClientCharset=UTF-8"
        if odbc != "FreeTDS":
            address = f"Server={HOST},{PORT};TrustServerCertificate=yes"
        connection = arrow_odbc.connect(f"Driver={{{odbc}}};{address};{LOGIN}")
        yield from connection.read_arrow_batches(
            select,
            batch_size=BATCH_ROWS,
            max_bytes_per_batch=32 << 20,
            max_text_size=4000,
            max_binary_size=66,
        )
    else:
        import connectorx

        login = f"{quote(SETTINGS['User ID'])}:{quote(SETTINGS['Password'])}"
        url = (
            f"mssql://{login}@{HOST}:{PORT}/{SETTINGS['Database']}?encrypt=true&trust_server_certificate=true"
        )
        yield from connectorx.read_sql(url, select, return_type="arrow_stream", batch_size=BATCH_ROWS)


def export(driver: str, select: str, path: str) -> None:
    import pyarrow.parquet as pq

    writer, rows = None, 0
    for batch in batches(driver, select):
        writer = writer or pq.ParquetWriter(path, batch.schema, compression="snappy")
        writer.write_batch(batch)
        rows += batch.num_rows
    if writer:
        writer.close()
    print(rows)


def transaction(*statements: str) -> None:
    """Prints its seconds, without starting Python or connecting."""
    import pyarrow  # noqa: F401

    connection = connect()
    start, cursor = time.perf_counter(), connection.cursor()
    for statement in statements:
        cursor.execute(statement)
        for _ in cursor.arrow_reader(BATCH_ROWS) if cursor.description else []:
            pass
    connection.commit()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
