//! The example estate, and variations that take other paths through a migration.

use regex::Regex;

const V1: &str = include_str!("../../plans/estate/v1.sql");
const PLAN: &str = include_str!("../../plans/orders.yaml");

pub struct Estate {
    pub sql: String,
    pub plan: String,
}

pub fn plain() -> Estate {
    Estate { sql: V1.to_owned(), plan: PLAN.to_owned() }
}

/// Columns renamed aside, a task inside a graph, two pipes, a writer, passed-on and future grants.
pub fn intricate() -> Estate {
    let second_pipe = "CREATE PIPE SHOP.SALES.ODD_PIPE AUTO_INGEST = TRUE AS
        COPY INTO SHOP.SALES.ORDERS (ORDER_ID, _SOURCE_AT_LTZ, STATUS, AMOUNT, NOTE, _FILENAME, _FILE_ROW_NUMBER, _INGESTED_AT, _IS_DUPLICATE)
        FROM (SELECT $1, $2, $3, $4, $5, METADATA$FILENAME, METADATA$FILE_ROW_NUMBER, METADATA$START_SCAN_TIME, NULL
              FROM @SHOP.SALES.ORDERS_STAGE/odd/) FILE_FORMAT = (TYPE = CSV SKIP_HEADER = 1);";
    plain()
        .replacing(
            "FILE_FORMAT = (TYPE = CSV",
            "PATTERN = '(2026|backfill|even)/.*' FILE_FORMAT = (TYPE = CSV",
        )
        .replacing("NOTE VARCHAR,", "NOTE VARCHAR COMMENT 'it''s free \\\\ text',")
        .in_a_graph()
        .then(second_pipe)
        .then(
            "USE ROLE ACCOUNTADMIN; GRANT MODIFY LOG EVENT LEVEL ON ACCOUNT TO ROLE LOADER; USE ROLE LOADER;
             ALTER PIPE SHOP.SALES.ORDERS_PIPE SET LOG_EVENT_LEVEL = 'WARN';
             USE ROLE ACCOUNTADMIN; CREATE ROLE CLERK; CREATE ROLE INTERN; CREATE ROLE NOSY;
             GRANT INSERT ON TABLE SHOP.SALES.ORDERS TO ROLE CLERK;
             GRANT SELECT ON FUTURE VIEWS IN SCHEMA SHOP.SALES TO ROLE NOSY;
             GRANT SELECT ON FUTURE DYNAMIC TABLES IN SCHEMA SHOP.SALES TO ROLE ANALYST;
             GRANT MONITOR ON FUTURE PIPES IN SCHEMA SHOP.SALES TO ROLE NOSY;
             USE ROLE FINANCE; USE SECONDARY ROLES NONE;
             GRANT SELECT ON TABLE SHOP.SALES.ORDERS TO ROLE INTERN;",
        )
        .planning("rename_aside: [_IS_DUPLICATE, _DEDUP_FINISHED_AT]")
}

/// The name is already a view over `ORDERS_RAW`, and hides duplicates.
pub fn behind_a_view() -> Estate {
    plain().named("ORDERS_RAW").then(
        "CREATE VIEW SHOP.SALES.ORDERS COMMENT = 'Orders, once each' AS
         SELECT * FROM SHOP.SALES.ORDERS_RAW WHERE _IS_DUPLICATE IS DISTINCT FROM TRUE;
         GRANT SELECT ON VIEW SHOP.SALES.ORDERS TO ROLE ANALYST;
         GRANT SELECT ON VIEW SHOP.SALES.ORDERS TO ROLE FINANCE WITH GRANT OPTION;",
    )
}

/// V1 only notes when it saw a row.
pub fn without_a_flag() -> Estate {
    plain()
        .replacing("    _IS_DUPLICATE BOOLEAN,\n", "")
        .replacing("_IS_DUPLICATE = R.LOST, ", "")
        .replacing(" AND T._IS_DUPLICATE IS DISTINCT FROM R.LOST", "")
}

/// V1 deletes the losers.
pub fn deleting() -> Estate {
    without_a_flag()
        .replacing("UPDATE SHOP.SALES.ORDERS T", "DELETE FROM SHOP.SALES.ORDERS T")
        .replacing("SET _DEDUP_FINISHED_AT = CURRENT_TIMESTAMP()\n    FROM (", "USING (")
        .replacing("T._ID = R._ID", "T._ID = R._ID AND R.LOST")
}

impl Estate {
    pub fn replacing(mut self, old: &str, new: &str) -> Self {
        assert!(self.sql.contains(old), "the estate has no `{old}`");
        self.sql = self.sql.replace(old, new);
        self
    }

    pub fn then(mut self, sql: &str) -> Self {
        self.sql = format!("{}\n{sql}", self.sql);
        self
    }

    pub fn planning(mut self, lines: &str) -> Self {
        self.plan = amend(&self.plan, lines);
        self
    }

    /// Gives the table another name, in the SQL only.
    pub fn named(mut self, name: &str) -> Self {
        let table = Regex::new(r"SHOP\.SALES\.ORDERS\b").unwrap();
        self.sql = table
            .replace_all(&self.sql, regex::NoExpand(&format!("SHOP.SALES.{name}")))
            .into_owned();
        self
    }

    /// Its primary key is `RELY`, though it repeats, and its pipe has a tag.
    pub fn relying_on_its_key(self) -> Self {
        self.then(
            "ALTER TABLE SHOP.SALES.ORDERS DROP PRIMARY KEY;
             ALTER TABLE SHOP.SALES.ORDERS ADD CONSTRAINT BY_ORDER PRIMARY KEY (ORDER_ID) RELY;
             CREATE TAG SHOP.SALES.TEAM;
             ALTER PIPE SHOP.SALES.ORDERS_PIPE SET TAG SHOP.SALES.TEAM = 'sales';",
        )
        .planning("key: [ORDER_ID, _SOURCE_AT_LTZ]")
    }

    pub fn in_a_graph(self) -> Self {
        let root = "CREATE TASK SHOP.SALES.NIGHTLY WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS SELECT 1;\nCREATE TASK";
        self.replacing("SCHEDULE = '5 MINUTE'", "AFTER SHOP.SALES.NIGHTLY")
            .replacing("CREATE TASK", root)
            .then("ALTER TASK SHOP.SALES.NIGHTLY RESUME;")
    }
}

impl Estate {
    /// `TRAINEE` gets no `paid` row, and a `#` and the first letter for each note.
    pub fn governed(self) -> Self {
        let table = if self.sql.contains("ORDERS_RAW") { "ORDERS_RAW" } else { "ORDERS" };
        let kind = if table == "ORDERS" { "TABLE" } else { "VIEW" };
        self.then(&format!(
            "{} USE ROLE LOADER; USE SCHEMA SHOP.SALES; CREATE TAG PII;
             CREATE MASKING POLICY INITIAL AS (V VARCHAR) RETURNS VARCHAR ->
                 IFF(CURRENT_ROLE() IN ('TRAINEE', 'PUBLIC'), '#' || LEFT(V, 1), V);
             CREATE ROW ACCESS POLICY UNPAID AS (S VARCHAR) RETURNS BOOLEAN ->
                 CURRENT_ROLE() NOT IN ('TRAINEE', 'PUBLIC') OR S <> 'paid';
             ALTER TABLE {table} MODIFY COLUMN NOTE SET MASKING POLICY INITIAL;
             ALTER TABLE {table} MODIFY COLUMN NOTE SET TAG PII = 'note';
             ALTER TABLE {table} ADD ROW ACCESS POLICY UNPAID ON (STATUS);
             GRANT SELECT ON {kind} ORDERS TO ROLE TRAINEE;",
            role("TRAINEE")
        ))
        .planning("readers: [ANALYST, FINANCE, TRAINEE]")
    }

    /// Another team has two views and a dynamic table in a database of its own, and a third has a
    /// stream. A task runs after V1's, another erases orders, and a share holds the table.
    pub fn depended_on(self) -> Self {
        self.then(&format!(
            "{} {} GRANT ROLE BI TO ROLE LOADER; CREATE DATABASE MART; CREATE SCHEMA MART.S;
             GRANT USAGE ON DATABASE MART TO ROLE PUBLIC; GRANT ALL ON SCHEMA MART.S TO ROLE BI;
             GRANT ALL ON SCHEMA MART.S TO ROLE AUDIT;
             GRANT SELECT ON TABLE SHOP.SALES.ORDERS TO ROLE BI;
             GRANT SELECT ON TABLE SHOP.SALES.ORDERS TO ROLE AUDIT;
             CREATE SHARE PARTNERS; GRANT USAGE ON DATABASE SHOP TO SHARE PARTNERS;
             GRANT USAGE ON SCHEMA SHOP.SALES TO SHARE PARTNERS;
             GRANT SELECT ON TABLE SHOP.SALES.ORDERS TO SHARE PARTNERS;
             USE ROLE AUDIT; CREATE STREAM MART.S.FEED ON TABLE SHOP.SALES.ORDERS APPEND_ONLY = TRUE;
             USE ROLE BI;
             CREATE VIEW MART.S.LATEST AS SELECT * FROM SHOP.SALES.ORDERS WHERE _IS_DUPLICATE = FALSE;
             CREATE VIEW MART.S.AMOUNTS AS SELECT ORDER_ID, AMOUNT FROM MART.S.LATEST;
             CREATE DYNAMIC TABLE MART.S.TOTALS TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS
                 SELECT ORDER_ID, SUM(AMOUNT) AS TOTAL FROM MART.S.AMOUNTS GROUP BY ORDER_ID;
             USE ROLE LOADER; USE SCHEMA SHOP.SALES;
             CREATE TABLE MART.S.REPORTS (N INT); CREATE TABLE MART.S.FORGOTTEN (ID INT);
             ALTER TASK ORDERS_DEDUP_TASK SUSPEND;
             CREATE TASK REPORT WAREHOUSE = LOAD_WH AFTER ORDERS_DEDUP_TASK AS
                 INSERT INTO MART.S.REPORTS SELECT COUNT(*) FROM SHOP.SALES.ORDERS WHERE _IS_DUPLICATE = FALSE;
             ALTER TASK REPORT RESUME; ALTER TASK ORDERS_DEDUP_TASK RESUME;
             CREATE TASK FORGET WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS
                 DELETE FROM ORDERS WHERE ORDER_ID IN (SELECT ID FROM MART.S.FORGOTTEN);
             ALTER TASK FORGET RESUME;",
            role("BI"),
            role("AUDIT")
        ))
        .planning("dependants: {dynamic_tables: [MART.S.TOTALS], tasks: [FORGET]}")
    }
}

/// Makes a role that can reach the schema, and leaves the session as `ACCOUNTADMIN`.
pub fn role(name: &str) -> String {
    format!(
        "USE ROLE ACCOUNTADMIN; CREATE ROLE {name}; GRANT USAGE ON WAREHOUSE LOAD_WH TO ROLE {name};
         GRANT USAGE ON DATABASE SHOP TO ROLE {name}; GRANT USAGE ON SCHEMA SHOP.SALES TO ROLE {name};"
    )
}

/// Its rows are change records: `deleted` in `STATUS` removes the key.
pub fn with_deletes() -> Estate {
    plain()
        .replacing(") > 1 AS LOST", ") > 1 OR STATUS = 'deleted' AS LOST")
        .planning("deleted_when: STATUS = 'deleted'")
}

pub fn amend(plan: &str, lines: &str) -> String {
    let key = |line: &str| line.split(':').next().map(str::to_owned);
    let kept = plan.lines().filter(|old| lines.lines().all(|new| key(new) != key(old)));
    kept.chain(lines.lines()).map(|line| format!("{line}\n")).collect()
}

/// The formats and ways of loading that ordinary pipes have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loading {
    Csv,
    Gzip,
    Parquet,
    /// CSV whose header names the columns, the id among them.
    ByName,
}

impl Estate {
    pub fn loading(self, loading: Loading) -> Self {
        const FORMAT: &str = "TYPE = CSV SKIP_HEADER = 1 FIELD_OPTIONALLY_ENCLOSED_BY = '\"'";
        match loading {
            Loading::Csv => self,
            Loading::Gzip => self.replacing(FORMAT, &format!("{FORMAT} COMPRESSION = GZIP")),
            Loading::Parquet => self.replacing(FORMAT, "TYPE = PARQUET").replacing(
                "$1, $2, $3, $4, $5",
                "$1:order_id, $1:source_at, $1:status, $1:amount, $1:note",
            ),
            Loading::ByName => {
                let select =
                    Regex::new(r"(?s) \(\n    ORDER_ID, _SOURCE.*?FROM (@\S+)\n\)").unwrap();
                let by_name =
                    " FROM $1 MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE INCLUDE_METADATA = (
                    _FILENAME = METADATA$$FILENAME, _FILE_ROW_NUMBER = METADATA$$FILE_ROW_NUMBER,
                    _INGESTED_AT = METADATA$$START_SCAN_TIME)";
                let sql = select.replace(&self.sql, by_name).into_owned();
                Self { sql, ..self }.replacing(
                    FORMAT,
                    &FORMAT.replace(
                        "SKIP_HEADER = 1",
                        "PARSE_HEADER = TRUE ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE",
                    ),
                )
            }
        }
    }
}
