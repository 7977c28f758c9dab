"""Documents of every type, `cutover insert` to load them, and PyIceberg to read them back."""

import base64
import json
import os
import random
import subprocess
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table

Row = dict[str, object]

CODECS = {
    "parquet": ["none", "snappy", "gzip", "zstd", "lz4"],
    "orc": ["none", "snappy", "zstd", "lz4"],
    "avro": ["none", "snappy", "gzip", "zstd"],
}

SCHEMA = {
    "flag": "boolean",
    "small": "int",
    "large": "long",
    "single": "float",
    "ratio": "double",
    "price": "decimal(9, 2)",
    "wide": "decimal(38, 10)",
    "day": "date",
    "clock": "time",
    "local": "timestamp",
    "instant": "timestamptz",
    "text": "string",
    "guid": "uuid",
    "blob": "binary",
    "code": "fixed(3)",
    "tags": "list<string>",
    "scores": "map<string, double>",
    "names": "map<int, string>",
    "nested": "struct<at: timestamptz, items: list<struct<n: long, price: decimal(9, 2)>>>",
    "never": "string",
    "9 a.b 😀": "string",
}

# PyIceberg ignores the attributes that mark ORC's time, uuid and fixed columns. Trino reads them.
UNREAD_IN_ORC = ["clock", "guid", "code"]

EDGES: list[Row] = [
    {},
    {"small": -(2**31), "large": -(2**63), "wide": Decimal("-" + "9" * 28 + "." + "9" * 10)},
    {"small": 2**31 - 1, "large": 2**63 - 1, "wide": Decimal("9" * 28 + "." + "9" * 10)},
    {"ratio": 1.7976931348623157e308, "price": Decimal("-0.01"), "clock": time.max},
    {"ratio": 5e-324, "day": date(1, 1, 1), "local": datetime(1969, 12, 30, 23, 59, 59, 500000)},
    # PyArrow reads ORC's timestamps as nanoseconds, which end in 2262.
    {"day": date.max, "local": datetime(2262, 1, 1)},
    {"instant": datetime(1900, 1, 1, 0, 0, 0, 1000, UTC)},
    {"text": "", "blob": b"", "tags": [], "scores": {}, "nested": {"at": None, "items": []}},
    {"tags": [None, "'\"\\\n\0"], "scores": {"": None}, "nested": {"at": None, "items": [None]}},
]


def sample(count: int, without: Sequence[str] = ()) -> list[Row]:
    """The edge cases, then seeded rows in which a tenth of the values are null."""
    chance = random.Random(7)

    def moment() -> datetime:
        # ORC rejects a fraction of under a millisecond before 1970.
        seconds, fraction = chance.randint(-(10**8), 10**8), chance.randint(1000, 999_999)
        return datetime(1970, 1, 1) + timedelta(seconds=seconds, microseconds=fraction)

    def price() -> Decimal:
        return Decimal(chance.randint(-(10**9) + 1, 10**9 - 1)).scaleb(-2)

    def row() -> Row:
        values = {
            "flag": chance.random() < 0.5,
            "small": chance.randint(-(2**31), 2**31 - 1),
            "large": chance.randint(-(2**63), 2**63 - 1),
            "single": chance.randint(-9999, 9999) / 8,
            "ratio": chance.uniform(-1e9, 1e9),
            "price": price(),
            "wide": Decimal(f"{chance.randint(-(10**37), 10**37)}e-10"),
            "day": moment().date(),
            "clock": moment().time(),
            "local": moment(),
            "instant": moment().replace(tzinfo=UTC),
            "text": "é😀/" * chance.randint(0, 40) + chance.randbytes(40).hex(),
            "guid": UUID(int=chance.getrandbits(128)),
            "blob": chance.randbytes(chance.randint(0, 9)),
            "code": chance.randbytes(3),
            "tags": [f"t{n}" for n in range(chance.randint(0, 3))],
            "scores": {f"k{n}": chance.random() for n in range(chance.randint(0, 3))},
            "names": {n: f"n{n}" for n in range(chance.randint(0, 3))},
            "nested": {
                "at": moment().replace(tzinfo=UTC),
                "items": [{"n": n, "price": price()} for n in range(chance.randint(0, 2))],
            },
            "9 a.b 😀": chance.choice(["11/12/13", "a b", "é=😀"]),
        }
        return {name: value for name, value in values.items() if chance.random() > 0.1}

    rows = EDGES + [row() for _ in range(count - len(EDGES))]
    names = [name for name in SCHEMA if name not in without]
    return [{"id": at} | {name: row.get(name) for name in names} for at, row in enumerate(rows)]


def as_text(value: object) -> str:
    match value:
        case bytes():
            return base64.b64encode(value).decode()
        case datetime() | time():
            return value.isoformat(timespec="microseconds")
        case Decimal():
            return f"{value:f}"
        case _:
            return str(value)


def as_json(rows: list[Row]) -> list[Row]:
    """The form in which rows are loaded and compared."""
    return json.loads(json.dumps(sorted(rows, key=lambda row: row["id"]), default=as_text))


def insert(folder: Path, table: str, rows: list[Row], *flags: str) -> str:
    """Loads `rows`, making the table if need be. Gives what was logged."""
    columns = {name: kind for name, kind in SCHEMA.items() if name in rows[0]}
    schema = [{"columnName": "id", "dataType": "long", "nullable": False}, columns]
    (folder / "schema.json").write_text(json.dumps(schema))
    creating = ["--create", "--create-namespace", "--schema", "schema.json"]
    ran = subprocess.run(
        [os.environ["CUTOVER_BINARY"], "insert", table, *creating, *flags],
        input="".join(json.dumps(row) + "\n" for row in as_json(rows)),
        cwd=folder,
        env={"PYICEBERG_HOME": str(folder), "RUST_LOG": "trace" if "--catalog" in flags else ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stderr[-2000:]
    assert len(ran.stdout.splitlines()) == len(rows)
    return ran.stderr


def load(folder: Path, documents: list[Row], *flags: str) -> None:
    """Loads `documents` into `db.t` with no declared schema, and expects no reject."""
    ran = subprocess.run(
        [os.environ["CUTOVER_BINARY"], "insert", "db.t", "--quiet", *flags],
        input="".join(json.dumps(document) + "\n" for document in documents),
        cwd=folder,
        env={},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stderr[-2000:]


def catalog(folder: Path) -> SqlCatalog:
    lake = folder / ".cutover/lake"
    return SqlCatalog("default", uri=f"sqlite:///{lake}/catalog.db", warehouse=f"file://{lake}")


def read(table: Table, **scan: object) -> list[Row]:
    return as_json(table.scan(**scan).to_arrow().to_pylist(maps_as_pydicts="strict"))
