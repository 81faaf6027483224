"""The benchmark's history tables."""

from harness import refresh_statistics, sql

OLD = "IsCurrent = 0 AND ETL_EndDate < '2020-01-01'"

FRAMEWORK = "ETL_Date, ETL_EndDate, KeyHash, RowHash, Delta, IsCurrent"
# A larger table repeats these rows, which is quicker to make.
MOST_COMPUTED = 1_000_000

# A column's name, its type, and its value in row n.
Columns = list[tuple[str, str, str]]

CUSTOMER: Columns = [
    ("CustomerId", "int", "n % 200000"),
    ("Name", "nvarchar(100)", "CONCAT(N'Bäckerei Sonne ', n % 200000, N' GmbH')"),
    ("Street", "nvarchar(100)", "CASE WHEN n % 12 > 0 THEN CONCAT(N'Hafenstraße ', n % 9901) END"),
    ("City", "nvarchar(50)", "CONCAT(N'Stadt ', n % 499)"),
    ("Country", "varchar(2)", "'DE'"),
    ("CreditLimit", "decimal(18,2)", "(n % 99991) * 6.83"),
    ("Since", "date", "DATEADD(day, n % 4999, CAST('2001-01-01' AS date))"),
    ("ModifiedAt", "datetime2(3)", "DATEADD(second, n * 41, CAST('2013-01-01' AS datetime2(3)))"),
]
SENTENCE = "CAST(CONCAT(N'Lieferung ', n, N' für Stadt ', n % 499, N', Hafenstraße ', n % 9901, N'. ') AS nvarchar(max))"
DOCUMENT: Columns = [
    ("DocumentId", "int", "n"),
    ("Body", "nvarchar(max)", f"LEFT(REPLICATE({SENTENCE}, 60), 2000)"),
]
SPARSE: Columns = [
    (f"c{at}", type_name, f"CASE WHEN (n + {at}) % 11 = 0 THEN {value} END")
    for at, (_, type_name, value) in enumerate((CUSTOMER * 19)[:150])
]


def numbers(rows: int) -> str:
    """`numbers`, with n from 0 to below `rows`."""
    places = range(len(str(rows - 1)))
    digits = "(VALUES " + ", ".join(f"({digit})" for digit in range(10)) + ")"
    total = " + ".join(f"{10**place} * d{place}.d" for place in places)
    tables = ", ".join(f"{digits} d{place}(d)" for place in places)
    return f"(SELECT {total} AS n FROM {tables} WHERE {total} < {rows}) numbers"


def history_script(name: str, columns: Columns, rows: int, old_one_in: int = 1) -> str:
    start = "DATEADD(day, n / 200000 * 7, CAST('2016-01-01' AS datetime2(3)))"
    is_old = f"n % {old_one_in} = 0"
    columns = [
        *columns,
        ("ETL_Date", "datetime2(3)", start),
        ("ETL_EndDate", "datetime2(3)", f"DATEADD(day, CASE WHEN {is_old} THEN 7 ELSE 350000 END, {start})"),
        ("KeyHash", "varbinary(66)", "HASHBYTES('SHA2_512', CONCAT('key', n % 200000))"),
        ("RowHash", "varbinary(66)", "HASHBYTES('SHA2_512', CONCAT('row', n))"),
        ("Delta", "nvarchar(1)", "CASE WHEN n < 200000 THEN N'N' ELSE N'D' END"),
        ("IsCurrent", "bit", f"CASE WHEN {is_old} THEN 0 ELSE 1 END"),
    ]
    names, _, values = (", ".join(part) for part in zip(*columns))
    definitions = ", ".join(f"{column} {type_name}" for column, type_name, _ in columns)
    return (
        f"CREATE TABLE ODS.{name} ({name}_RowID bigint IDENTITY PRIMARY KEY, {definitions});"
        f"INSERT INTO ODS.{name} ({names}) SELECT {values} FROM {numbers(rows)} ORDER BY n;"
    )


def create_history(name: str, columns: Columns, rows: int, old_one_in: int = 1) -> None:
    sql(history_script(name, columns, min(rows, MOST_COMPUTED), old_one_in))
    names = ", ".join(column for column, _, _ in columns) + f", {FRAMEWORK}"
    for _ in range(MOST_COMPUTED, rows, MOST_COMPUTED):
        sql(
            f"INSERT INTO ODS.{name} ({names}) SELECT {names} FROM ODS.{name} WHERE {name}_RowID <= {MOST_COMPUTED}"
        )
    refresh_statistics(f"ODS.{name}")
