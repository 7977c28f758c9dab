//! Each shape of pipeline beside a twin that is never migrated, with the same batches for both.

use rstest::rstest;
use twox_hash::XxHash64;

use super::{REFRESH, RUN_THE_TASK};
use crate::journal::Status;
use crate::kinds::merge::check;
use crate::tests::estates::{self, Estate};
use crate::tests::world::World;

const SEEDS: u64 = 1;
const KEYS: u64 = 6;

const TABLES: &str = "USE ROLE ACCOUNTADMIN; CREATE SCHEMA SHOP.RAW; GRANT ALL ON SCHEMA SHOP.RAW TO ROLE LOADER;
    USE ROLE LOADER; USE SCHEMA SHOP.SALES;
    CREATE TABLE STOCK (SKU INT, UNITS INT, VERSION INT, MERGED_AT TIMESTAMP_LTZ, ORIGIN VARCHAR DEFAULT 'feed');
    CREATE TABLE PACKS (SKU INT, SIZE INT); INSERT INTO PACKS VALUES (0, 2), (1, 3), (2, 5), (3, 7);
    CREATE TABLE SHOP.RAW.FEED (SKU INT, UNITS INT, VERSION INT, SERIAL INT, DOC VARIANT);";
const ROWS: &str =
    "SELECT SKU, UNITS, VERSION, MERGED_AT IS NULL, ORIGIN FROM STOCK ORDER BY 1, 2, 3";

const RANKED: &str =
    "(SELECT * FROM CHANGES QUALIFY ROW_NUMBER() OVER (PARTITION BY SKU ORDER BY SERIAL DESC) = 1)";
const UPDATE: &str = "THEN UPDATE SET T.UNITS = C.UNITS, VERSION = C.VERSION";
const INSERT: &str = "THEN INSERT (SKU, UNITS, VERSION) VALUES (C.SKU, C.UNITS, C.VERSION)";

fn merge(source: &str, clauses: &str) -> String {
    format!("MERGE INTO STOCK T USING {source} C ON T.SKU = C.SKU {clauses}")
}

fn upsert(source: &str) -> String {
    merge(source, &format!("WHEN MATCHED {UPDATE} WHEN NOT MATCHED {INSERT}"))
}

#[derive(Clone, Copy, PartialEq)]
enum Wrapping {
    Bare,
    Block,
    Procedure,
    JavaScript,
}

fn estate(statement: &str, wrapping: Wrapping) -> Estate {
    let procedure = |language, body| {
        format!(
            "CREATE PROCEDURE LOAD_STOCK() RETURNS VARCHAR LANGUAGE {language} AS $$ {body} $$;"
        )
    };
    let (procedure, body) = match wrapping {
        Wrapping::Bare => (String::new(), statement.to_owned()),
        Wrapping::Block => (String::new(), format!("BEGIN {statement}; END")),
        Wrapping::Procedure => (
            procedure("SQL", format!("BEGIN {statement}; RETURN 'ok'; END;")),
            "CALL LOAD_STOCK()".into(),
        ),
        Wrapping::JavaScript => {
            let code = format!(
                "var sql = `{statement}`; snowflake.createStatement({{sqlText: sql}}).execute(); return 'ok';"
            );
            (procedure("JAVASCRIPT", code), "CALL LOAD_STOCK()".into())
        }
    };
    let append_only = !statement.contains("METADATA$");
    let sql = format!(
        "{TABLES} CREATE STREAM CHANGES_OF_FEED ON TABLE SHOP.RAW.FEED APPEND_ONLY = {append_only}; {procedure}
         CREATE TASK STOCK_MERGE WAREHOUSE = LOAD_WH SCHEDULE = '600 MINUTE' AS {body}; ALTER TASK STOCK_MERGE RESUME"
    );
    Estate { plan: super::estate().plan, ..estates::plain().then(&sql) }
        .planning("target_lag: 10 hours")
}

struct Twins {
    migrated: World,
    untouched: World,
    seed: u64,
    serial: u64,
    /// A statement that neither ranks nor only inserts fails on a key that comes twice.
    repeats_keys: bool,
    run_the_task: String,
}

impl Twins {
    fn throw(&mut self, sides: u64) -> u64 {
        self.serial += 1;
        XxHash64::oneshot(self.seed, &self.serial.to_le_bytes()) % sides
    }

    /// The landing table loses one key's rows, and gets some in no order of version.
    async fn land(&mut self) {
        let first = self.throw(KEYS);
        let mut script = format!("DELETE FROM SHOP.RAW.FEED WHERE SKU = {first};");
        for place in 1..=4 {
            let sku = if self.repeats_keys { self.throw(KEYS) } else { (first + place) % KEYS };
            let (units, version, serial) = (self.throw(4), self.throw(9), self.serial);
            let document = format!(
                r#"{{"sku": {sku}, "stock": {{"units": "{units}"}}, "version": {version}}}"#
            );
            script += &format!(
                "INSERT INTO SHOP.RAW.FEED SELECT {sku}, {units}, {version}, {serial}, PARSE_JSON('{document}');"
            );
        }
        for world in [&self.migrated, &self.untouched] {
            world.sql(&script).await;
        }
    }

    /// Lets the twin's task merge the batch that has landed.
    async fn compare(&self, when: &str) {
        self.untouched.sql(&self.run_the_task).await;
        let expected = self.untouched.lines(ROWS).await;
        assert!(!expected.is_empty(), "{when}: the twin's task has merged nothing");
        assert_eq!(self.migrated.lines(ROWS).await, expected, "{when}, with seed {}", self.seed);
    }

    async fn batches(&mut self, count: usize, merge_them: &str, when: &str) {
        for _ in 0..count {
            self.land().await;
            self.migrated.sql(merge_them).await;
            self.compare(when).await;
        }
    }
}

#[rstest]
#[case::bare(upsert("CHANGES"), Wrapping::Bare)]
#[case::ranked_in_a_procedure(upsert(RANKED), Wrapping::Procedure)]
#[case::from_variant_in_a_block(
    upsert(
        "(SELECT DOC:sku::INT SKU, DOC:stock.units::INT UNITS, DOC:version::INT VERSION FROM CHANGES)"
    ),
    Wrapping::Block
)]
#[case::deleting_in_javascript(
    merge(RANKED, &format!("WHEN MATCHED AND C.UNITS = 0 THEN DELETE WHEN MATCHED {UPDATE} WHEN NOT MATCHED AND C.UNITS > 0 {INSERT}")),
    Wrapping::JavaScript
)]
#[case::guarded_with_the_clock(
    merge(RANKED, &format!("WHEN MATCHED AND C.VERSION > T.VERSION {UPDATE}, MERGED_AT = CURRENT_TIMESTAMP WHEN NOT MATCHED {INSERT}")),
    Wrapping::Bare
)]
#[case::by_action(
    merge(
        &RANKED.replace("SERIAL", "METADATA$ACTION DESC, SERIAL"),
        &format!("WHEN MATCHED AND C.METADATA$ACTION = 'DELETE' THEN DELETE WHEN MATCHED {UPDATE}
                  WHEN NOT MATCHED AND METADATA$ACTION = 'INSERT' {INSERT}")
    ),
    Wrapping::Bare
)]
#[case::summing_with_a_lookup(
    merge(
        "(SELECT SKU, SUM(UNITS * SIZE) UNITS, MAX(VERSION) VERSION FROM CHANGES JOIN PACKS USING (SKU) GROUP BY SKU)",
        &format!("WHEN MATCHED THEN UPDATE SET UNITS = T.UNITS + C.UNITS WHEN NOT MATCHED {INSERT}")
    ),
    Wrapping::Bare
)]
#[case::inserting(
    "INSERT INTO STOCK (SKU, UNITS, MERGED_AT) SELECT SKU, UNITS, CURRENT_TIMESTAMP() FROM CHANGES".to_owned(),
    Wrapping::Bare
)]
#[tokio::test]
#[ignore = "slow"]
async fn a_migrated_table_stays_equal_to_its_twin(
    #[case] statement: String,
    #[case] wrapping: Wrapping,
) {
    let statement = statement.replace("CHANGES", "CHANGES_OF_FEED");
    // The sandbox stores JavaScript, and cannot run it.
    let task = if wrapping == Wrapping::JavaScript { &statement } else { RUN_THE_TASK };
    let start = World::bare(&estate(&statement, wrapping)).await.snapshot();
    for seed in 0..SEEDS.max(30 / crate::tests::one_case_in()) {
        let mut twins = Twins {
            migrated: World::restore(&start).await,
            untouched: World::restore(&start).await,
            seed,
            serial: 0,
            repeats_keys: ["ROW_NUMBER", "GROUP BY", "INSERT INTO"]
                .iter()
                .any(|it| statement.contains(it)),
            run_the_task: task.to_owned(),
        };
        twins.batches(2, task, "before").await;

        twins.land().await;
        twins.migrated.apply().await.unwrap();
        twins.compare("with a backlog at the cutover").await;
        twins.batches(3, REFRESH, "migrated").await;
        let finding = twins.migrated.check(check::STATEMENT).await;
        assert_eq!(
            (finding.status, &finding.evidence["refreshes"]),
            (Status::Passed, &4.into()),
            "{finding:?}"
        );

        twins.land().await;
        twins.migrated.rollback().await.unwrap();
        assert_eq!(
            twins.migrated.lines(ROWS).await,
            twins.untouched.lines(ROWS).await,
            "at the rollback"
        );
        twins.migrated.sql(task).await;
        twins.compare("with a backlog at the rollback").await;
        twins.batches(2, task, "rolled back").await;
    }
}
