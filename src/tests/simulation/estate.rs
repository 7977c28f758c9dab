//! The table `EVENTS`, with whatever loads and deduplicates it.

use std::time::Duration;

use super::model::Row;
use crate::sandbox::{Bucket, gzip, parquet_of_text};
use crate::tests::estates::{self, Loading};
use crate::warehouse::ObjectName;

pub const TABLE: &str = "SHOP.SALES.EVENTS";
pub const RIGHT_ORDER: &str = "order_by: [SERIAL DESC, _ID DESC]";
pub const WRONG_ORDER: &str = "order_by: [SERIAL ASC, _ID DESC]";
/// Other words for what a pipeline's task does.
pub const OTHER_STATEMENT: &str = "statement: MERGE INTO EVENTS T USING EVENTS_STREAM S \
    ON T.ITEM = -S.ITEM - 2 WHEN NOT MATCHED THEN INSERT (ITEM, SERIAL) VALUES (S.ITEM, S.SERIAL)";
pub const STREAM: &str = "CREATE OR REPLACE STREAM SHOP.SALES.EVENTS_STREAM ON TABLE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    V2,
    V3,
    HistLive,
    Conversion,
    /// A conversion that leaves the name with the native table.
    Companion,
    /// `EVENTS_RAW` is a landing table, whose task copies each new row to `EVENTS`.
    Merge,
}

impl Kind {
    pub fn is_dedup(self) -> bool {
        matches!(self, Self::V2 | Self::V3 | Self::HistLive)
    }

    pub fn has_a_task(self) -> bool {
        self.is_dedup() || self == Self::Merge
    }
}

#[derive(Clone, Debug)]
pub struct Estate {
    pub kind: Kind,
    pub pipes: Vec<Pipe>,
    /// Whether it has policies, and one of each dependant that its kind can take along.
    pub is_governed: bool,
    /// These three are for dedup migrations alone.
    pub is_behind_a_view: bool,
    pub renames_aside: bool,
    pub starts_with_a_wrong_order: bool,
}

#[derive(Clone, Debug)]
pub struct Pipe {
    pub number: usize,
    pub path: &'static str,
    pub pattern: Option<&'static str>,
    pub stores_file_name: bool,
    pub auto_ingest: bool,
    /// Its bucket notifies it of `.csv` files alone.
    pub has_event_filter: bool,
    pub is_slow: bool,
    pub url_ends_in_slash: bool,
    /// Its files have names that end in `.csv` whatever they hold, which Snowflake allows.
    pub loading: Loading,
}

impl Pipe {
    pub fn name(&self) -> String {
        format!("SHOP.SALES.PIPE_{}", self.number)
    }

    pub fn stage(&self) -> ObjectName {
        format!("SHOP.SALES.STAGE_{}", self.number).parse().unwrap()
    }

    /// Each has a bucket of its own, with the same folder in it.
    pub fn url(&self) -> String {
        format!("s3://bucket-{}/events", self.number)
    }

    pub fn takes_only_csv(&self) -> bool {
        self.pattern.is_some() || self.has_event_filter || !self.auto_ingest
    }

    pub fn bucket(&self, notify_after: Duration) -> Bucket {
        Bucket {
            notify_after,
            load_time: Duration::from_secs(if self.is_slow { 90 } else { 0 }),
            suffix: if self.has_event_filter { ".csv" } else { "" }.to_owned(),
            ..Bucket::default()
        }
    }

    pub fn create(&self, table: &str) -> String {
        let from = format!("@{}/{}", self.stage(), self.path);
        let from = from.trim_end_matches(if self.path.is_empty() { "/" } else { " " });
        let (columns, values, included) = match self.stores_file_name {
            true => (
                ", _FILENAME, _INGESTED_AT",
                ", METADATA$FILENAME, METADATA$START_SCAN_TIME",
                "INCLUDE_METADATA = (_FILENAME = METADATA$FILENAME, _INGESTED_AT = METADATA$START_SCAN_TIME)",
            ),
            false => ("", "", ""),
        };
        let select =
            |fields| format!("(ITEM, SERIAL{columns}) FROM (SELECT {fields}{values} FROM {from})");
        let (load, format) = match self.loading {
            Loading::Csv => (select("$1, $2"), "CSV SKIP_HEADER = 1"),
            Loading::Gzip => (select("$1, $2"), "CSV SKIP_HEADER = 1 COMPRESSION = GZIP"),
            Loading::Parquet => (select("$1:item, $1:serial"), "PARQUET"),
            Loading::ByName => (
                format!("FROM {from} MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE {included}"),
                "CSV PARSE_HEADER = TRUE ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE",
            ),
        };
        let pattern = self.pattern.map(|it| format!("PATTERN = '{it}'")).unwrap_or_default();
        format!(
            "CREATE OR REPLACE PIPE {} AUTO_INGEST = {} AS COPY INTO {table} {load} {pattern} \
             FILE_FORMAT = (TYPE = {format})",
            self.name(),
            self.auto_ingest,
        )
    }

    /// A load by name gives no column its default, so each row brings an id that is its alone.
    pub fn file(&self, rows: &[Row], is_spoilt: bool) -> Vec<u8> {
        let cells = |(item, serial): &Row| [*item, *serial, 1_000_000 * (serial + 1) + item];
        let mut rows: Vec<_> = rows.iter().map(|row| cells(row).map(|it| it.to_string())).collect();
        rows.extend(is_spoilt.then(|| ["not", "numbers", "0"].map(str::to_owned)));
        let header = ["item", "serial", "_id"].map(str::to_owned);
        let text: String =
            [&header].into_iter().chain(&rows).map(|row| row.join(",") + "\n").collect();
        match self.loading {
            Loading::Csv | Loading::ByName => text.into(),
            Loading::Gzip => gzip(text.as_bytes()),
            Loading::Parquet => {
                let rows: Vec<_> = rows.into_iter().map(|row| row.map(Some).into()).collect();
                parquet_of_text(&header, &rows).unwrap()
            }
        }
    }
}

impl Estate {
    pub fn has_a_view(&self) -> bool {
        self.kind.is_dedup() && self.is_behind_a_view
    }

    /// The table that takes new rows before any migration.
    pub fn source(&self) -> String {
        format!(
            "{TABLE}{}",
            if self.has_a_view() || self.kind == Kind::Merge { "_RAW" } else { "" }
        )
    }

    pub fn definition(&self) -> estates::Estate {
        estates::Estate { sql: self.sql(), plan: self.plan() }
    }

    fn plan(&self) -> String {
        let dedup = |mechanism| {
            let aside = if self.renames_aside { "rename_aside: [_IS_DUPLICATE]" } else { "" };
            let order = if self.starts_with_a_wrong_order { WRONG_ORDER } else { RIGHT_ORDER };
            format!(
                "kind: dedup\nmechanism: {mechanism}\nreason: a simulation\ntarget_lag: 5 minutes\n\
                 key: [ITEM]\n{order}\n{aside}"
            )
        };
        let of_kind = match self.kind {
            Kind::V2 => dedup("v2"),
            Kind::V3 => dedup("v3"),
            Kind::HistLive => dedup("hist_live"),
            Kind::Conversion => "kind: iceberg\neventual: iceberg".to_owned(),
            Kind::Companion => "kind: iceberg\neventual: native".to_owned(),
            Kind::Merge => "kind: merge\ntarget_lag: 5 minutes".to_owned(),
        };
        let dependants = match (self.is_governed, self.kind) {
            (false, _) | (_, Kind::Companion) => "",
            (_, Kind::Conversion | Kind::Merge) => "dependants: {dynamic_tables: [TALLY]}",
            _ => "dependants: {dynamic_tables: [TALLY], tasks: [FORGET]}",
        };
        format!(
            "version: 1\ntable: {TABLE}\nowner: LOADER\nwarehouse: LOAD_WH\noperator: on-call\n\
             window: any\nobserve: 1 hour\nreaders: [ANALYST]\n{of_kind}\n{dependants}\n"
        )
    }

    fn sql(&self) -> String {
        let mut sql = "CREATE WAREHOUSE LOAD_WH; CREATE DATABASE SHOP; CREATE SCHEMA SHOP.SALES;
             ALTER DATABASE SHOP SET EXTERNAL_VOLUME = SNOWFLAKE_MANAGED;"
            .to_owned();
        for role in ["LOADER", "STEWARD", "ANALYST", "FINANCE", "GUEST", "TRAINEE"] {
            sql += &format!(
                "CREATE ROLE {role}; GRANT USAGE ON WAREHOUSE LOAD_WH TO ROLE {role};
                 GRANT USAGE ON DATABASE SHOP TO ROLE {role};
                 GRANT USAGE ON SCHEMA SHOP.SALES TO ROLE {role};"
            );
        }
        let source = self.source();
        // No dynamic table can refresh over a `RELY` key that repeats.
        let rely = if self.is_governed { "" } else { "RELY" };
        let bookkeeping = match self.kind.is_dedup() {
            true => format!(
                ", _ID NUMBER(38, 0) AUTOINCREMENT, _IS_DUPLICATE BOOLEAN, PRIMARY KEY (ITEM) {rely}"
            ),
            false => ", PRIMARY KEY (ITEM, SERIAL)".to_owned(),
        };
        sql += &format!(
            "GRANT ROLE STEWARD TO ROLE LOADER; GRANT EXECUTE TASK ON ACCOUNT TO ROLE LOADER;
             GRANT ALL PRIVILEGES ON SCHEMA SHOP.SALES TO ROLE LOADER; USE ROLE LOADER;
             CREATE TABLE {source} (ITEM NUMBER(38, 0), SERIAL NUMBER(38, 0), _FILENAME VARCHAR, SECRET VARCHAR,
                 _INGESTED_AT TIMESTAMP_LTZ(6) DEFAULT CURRENT_TIMESTAMP()::TIMESTAMP_LTZ(6){bookkeeping});
             GRANT SELECT ON TABLE {source} TO ROLE ANALYST; GRANT SELECT ON TABLE {source} TO ROLE FINANCE;"
        );
        for pipe in &self.pipes {
            let url = pipe.url() + if pipe.url_ends_in_slash { "/" } else { "" };
            sql +=
                &format!("CREATE STAGE {} URL = '{url}'; {};", pipe.stage(), pipe.create(&source));
            sql += &format!(
                "CREATE TAG IF NOT EXISTS SHOP.SALES.TEAM; ALTER PIPE {} SET TAG SHOP.SALES.TEAM = 'a';",
                pipe.name()
            );
        }
        if self.has_a_view() {
            sql += &format!(
                "CREATE VIEW {TABLE} AS SELECT ITEM, SERIAL, SECRET, _IS_DUPLICATE FROM {source};
                 GRANT SELECT ON VIEW {TABLE} TO ROLE ANALYST; GRANT SELECT ON VIEW {TABLE} TO ROLE FINANCE;"
            );
        }
        sql +=
            "CREATE ROW ACCESS POLICY SHOP.SALES.OPEN_DOOR AS (N NUMBER) RETURNS BOOLEAN -> TRUE;";
        if self.kind.is_dedup() {
            sql += &v1(&source);
        } else if self.kind == Kind::Merge {
            sql += &pipeline(&source);
        }
        if self.is_governed { sql + &self.policies_and_dependants() } else { sql }
    }

    /// `TRAINEE` gets the rows with an even serial, and a `#` for each secret.
    fn policies_and_dependants(&self) -> String {
        let (source, kind) = (self.source(), if self.has_a_view() { "VIEW" } else { "TABLE" });
        let guarded = if self.kind == Kind::Merge { TABLE } else { &source };
        let of_dedup = format!(
            "CREATE STREAM FEED ON TABLE {source} APPEND_ONLY = TRUE; ALTER TASK V1_TASK SUSPEND;
             CREATE TASK REPORT WAREHOUSE = LOAD_WH AFTER V1_TASK AS SELECT 1;
             ALTER TASK REPORT RESUME; ALTER TASK V1_TASK RESUME;"
        );
        let share = format!(
            "USE ROLE ACCOUNTADMIN; CREATE SHARE PARTNERS; GRANT USAGE ON DATABASE SHOP TO SHARE PARTNERS;
             GRANT USAGE ON SCHEMA SHOP.SALES TO SHARE PARTNERS;
             GRANT SELECT ON TABLE {TABLE} TO SHARE PARTNERS;"
        );
        format!(
            "USE SCHEMA SHOP.SALES; USE WAREHOUSE LOAD_WH; GRANT SELECT ON {kind} {TABLE} TO ROLE TRAINEE;
             CREATE MASKING POLICY MARK AS (V VARCHAR) RETURNS VARCHAR ->
                 IFF(CURRENT_ROLE() = 'TRAINEE', '#' || COALESCE(V, ''), V);
             CREATE ROW ACCESS POLICY EVEN AS (N NUMBER) RETURNS BOOLEAN ->
                 CURRENT_ROLE() <> 'TRAINEE' OR MOD(N, 2) = 0;
             ALTER TABLE {guarded} MODIFY COLUMN SECRET SET MASKING POLICY MARK;
             ALTER TABLE {guarded} ADD ROW ACCESS POLICY EVEN ON (SERIAL);
             CREATE VIEW ITEMS AS SELECT ITEM, SERIAL FROM {TABLE};
             CREATE DYNAMIC TABLE TALLY TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS
                 SELECT DISTINCT ITEM FROM ITEMS;
             CREATE TASK FORGET WAREHOUSE = LOAD_WH SCHEDULE = '600 MINUTE' AS
                 DELETE FROM {source} WHERE ITEM = -1;
             ALTER TASK FORGET RESUME; {} {}",
            if self.kind.is_dedup() { &of_dedup } else { "" },
            if self.has_a_view() { "" } else { &share },
        )
    }
}

/// Of each item, V1 keeps the row with the highest serial.
fn v1(source: &str) -> String {
    format!(
        "{STREAM} {source} APPEND_ONLY = TRUE;
         CREATE TASK SHOP.SALES.V1_TASK WAREHOUSE = LOAD_WH SCHEDULE = '5 MINUTE'
         WHEN SYSTEM$STREAM_HAS_DATA('SHOP.SALES.EVENTS_STREAM') AS
         UPDATE {source} T SET _IS_DUPLICATE = R.LOST FROM (
             SELECT _ID, ROW_NUMBER() OVER (PARTITION BY ITEM ORDER BY SERIAL DESC, _ID DESC) > 1 AS LOST
             FROM {source} WHERE ITEM IN (SELECT ITEM FROM SHOP.SALES.EVENTS_STREAM)
         ) R WHERE T._ID = R._ID;
         ALTER TASK SHOP.SALES.V1_TASK RESUME;"
    )
}

/// It matches nothing, so that a change which is merged twice shows as a doubled row.
fn pipeline(landing: &str) -> String {
    format!(
        "CREATE TABLE {TABLE} (ITEM NUMBER(38, 0), SERIAL NUMBER(38, 0), SECRET VARCHAR);
         GRANT SELECT ON TABLE {TABLE} TO ROLE ANALYST; GRANT SELECT ON TABLE {TABLE} TO ROLE FINANCE;
         {STREAM} {landing} APPEND_ONLY = TRUE;
         CREATE TASK SHOP.SALES.V1_TASK WAREHOUSE = LOAD_WH SCHEDULE = '5 MINUTE' AS
         MERGE INTO {TABLE} T USING SHOP.SALES.EVENTS_STREAM S ON T.ITEM = -S.ITEM - 1
         WHEN NOT MATCHED THEN INSERT (ITEM, SERIAL) VALUES (S.ITEM, S.SERIAL);
         ALTER TASK SHOP.SALES.V1_TASK RESUME;"
    )
}
