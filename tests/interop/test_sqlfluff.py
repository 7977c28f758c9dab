"""An independent parser reads what the controller sends, since the sandbox is our own work."""

import json
import re
from dataclasses import dataclass
from functools import cache

import pytest
from sqlfluff.core import FluffConfig, Linter

from served import ORDERS, PLAN, Served, serve


@dataclass(frozen=True)
class Variant:
    # Keys that differ from the example plan. None removes one.
    plan: dict[str, object]
    commands: tuple[tuple[str, ...], ...] = (
        ("plan", PLAN),
        ("apply", PLAN, "--yes"),
        ("validate", ORDERS),
        ("rollback", ORDERS, "--yes"),
    )
    example: str = PLAN


A_NEW_COLUMN = "ALTER TABLE SHOP.SALES.ORDERS_RAW ADD COLUMN CURRENCY VARCHAR"
A_CHANGE_OF_STOCK = "INSERT INTO SHOP.SALES.STOCK_FEED SELECT * FROM SHOP.SALES.STOCK_FEED"

VARIANTS = {
    "v2": Variant({"mechanism": "v2"}),
    "v3": Variant({"mechanism": "v3", "difference": "exact"}),
    "hist_live": Variant({"mechanism": "hist_live"}),
    "retired": Variant(
        {"observe": "0 seconds", "rename_aside": ["_IS_DUPLICATE"]},
        (("apply", PLAN, "--yes"), ("sign-off", ORDERS), ("retire", ORDERS, "--yes")),
    ),
    "amended": Variant(
        {"mechanism": "hist_live"},
        (
            ("apply", PLAN, "--yes"),
            ("sandbox", "sql", A_NEW_COLUMN, "--sandbox=sandbox"),
            ("apply", PLAN, "--yes", "--again"),
            ("sandbox", "sql", "DELETE FROM SHOP.SALES.ORDERS_HIST", "--sandbox=sandbox"),
            ("rollback", ORDERS, "--yes"),
        ),
    ),
    "iceberg": Variant(
        {},
        (
            ("apply", PLAN, "--yes"),
            ("sandbox", "sql", "UPDATE SHOP.SALES.CUSTOMERS SET CREDIT = 1", "--sandbox=sandbox"),
            ("validate", "CUSTOMERS"),
            ("rollback", "CUSTOMERS", "--yes"),
        ),
        "customers.yaml",
    ),
    "merge": Variant(
        {},
        (
            ("sandbox", "sql", A_CHANGE_OF_STOCK, "--sandbox=sandbox"),
            ("apply", PLAN, "--yes"),
            ("observe", "STOCK"),
            ("rollback", "STOCK", "--yes"),
        ),
        "stock.yaml",
    ),
}


@dataclass(frozen=True)
class Gap:
    """Valid SQL that sqlfluff cannot parse. The rest of its statement must still parse."""

    reason: str
    pattern: str
    # Words that sqlfluff knows, and that the same text may follow. The result is only parsed.
    stand_in: str


GAPS = [
    Gap("it has no SHOW DYNAMIC TABLES", r"^SHOW DYNAMIC TABLES\b", "SHOW TABLES"),
    Gap(
        "it has no SHOW for any kind of key",
        r"^SHOW (PRIMARY|UNIQUE|EXPORTED) KEYS IN TABLE ",
        "DESCRIBE TABLE ",
    ),
    Gap("it cannot alter or grant an Iceberg table", r"\b(ALTER|ON) ICEBERG TABLE ", r"\1 TABLE "),
    Gap(
        "its SHOW GRANTS ON knows only a few kinds of object",
        r"^SHOW GRANTS ON (DYNAMIC TABLE|PIPE|PROCEDURE|STAGE|STREAM|TAG|EXTERNAL VOLUME|"
        r"ROW ACCESS POLICY) ",
        r"DROP \1 ",
    ),
    Gap("it has no EXPLAIN CHANGES", r"^EXPLAIN CHANGES ", ""),
    Gap("its SHOW PARAMETERS has no IN PIPE", r"^SHOW PARAMETERS IN PIPE ", "DESCRIBE PIPE "),
]

HISTORY_LIMIT = 10_000
LINTER = Linter(FluffConfig(overrides={"dialect": "snowflake", "templater": "raw"}))


@cache
def parse_errors(sql: str) -> list[str]:
    """What `sqlfluff parse --dialect snowflake` reports, without a process for each statement."""
    parsed = LINTER.parse_string(f"{sql};\n")
    errors = [violation.desc() for violation in parsed.violations]
    return errors or ([] if parsed.root_variant() else ["it was not parsed"])


def bridged(sql: str, gaps: list[Gap]) -> str:
    for gap in gaps:
        sql = re.sub(gap.pattern, gap.stand_in, sql)
    return sql


def statements_sent(served: Served, variant: Variant) -> set[str]:
    served.load_estate()
    served.write_plan(variant.plan, variant.example)
    for command in variant.commands:
        served.cutover(*command)
    history = served.query(
        "SELECT QUERY_TAG, QUERY_TEXT FROM "
        f"TABLE(SHOP.INFORMATION_SCHEMA.QUERY_HISTORY(RESULT_LIMIT => {HISTORY_LIMIT}))"
    )
    assert len(history) < HISTORY_LIMIT, "the history is cut short"
    sent = {sql for tag, sql in history if tag.startswith("cutover")}

    journal = json.loads(served.cutover("journal", "--json"))
    changes = {entry["sql"] for entry in journal if entry["event"] == "intent"}
    assert changes, "nothing was changed"
    assert changes < sent, "the history must hold every change, and the reads too"

    # To sqlfluff a block's body is only a string.
    blocks = (sql.split("$$")[1] for sql in sent if sql.startswith("EXECUTE IMMEDIATE"))
    return sent | {block.strip().removesuffix(";") for block in blocks}


def one_of_each_shape(statements: set[str]) -> list[str]:
    """Many statements differ only in the times and ids that they quote."""
    varying = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\d[ T][\d:.]+")
    return list({varying.sub("", sql): sql for sql in sorted(statements)}.values())


@pytest.fixture(scope="module")
def sent(tmp_path_factory: pytest.TempPathFactory) -> dict[str, list[str]]:
    statements = {}
    for name, variant in VARIANTS.items():
        with serve(tmp_path_factory.mktemp(name)) as served:
            statements[name] = one_of_each_shape(statements_sent(served, variant))
    return statements


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_statement_sent_parses(sent: dict[str, list[str]], variant: str) -> None:
    rejected = [
        f"{sql}\n    -> {errors[0]}"
        for sql in sent[variant]
        if (errors := parse_errors(bridged(sql, GAPS)))
    ]
    assert not rejected, "\n\n".join(rejected)


@pytest.mark.parametrize("gap", GAPS, ids=lambda gap: gap.reason)
def test_each_gap_is_still_needed(sent: dict[str, list[str]], gap: Gap) -> None:
    others = [other for other in GAPS if other is not gap]
    affected = (sql for variant in sent.values() for sql in variant if re.search(gap.pattern, sql))
    assert any(parse_errors(bridged(sql, others)) for sql in affected)


@pytest.mark.parametrize(
    ("sql", "right", "wrong"),
    [
        ("ALTER TABLE D.S.T RENAME TO D.S.U", "RENAME", "RENAMED"),
        ("GRANT SELECT ON VIEW D.S.V TO ROLE R", " ON ", " "),
        ("SELECT COUNT(*) FROM (SELECT A FROM D.S.T)", "T)", "T"),
        ("SELECT A FROM D.S.T WHERE B = 'x'", "'x'", "'x"),
        ("SHOW DYNAMIC TABLES LIKE 'T' IN SCHEMA D.S", " IN ", " INSIDE "),
    ],
)
def test_a_broken_statement_is_rejected(sql: str, right: str, wrong: str) -> None:
    assert parse_errors(bridged(sql, GAPS)) == []
    assert parse_errors(bridged(sql.replace(right, wrong), GAPS))
