//! `rehearse`, with one sandbox as the real warehouse.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rstest::rstest;

use super::estates::{self, Estate};
use super::promises;
use super::tap::{Reply, Tap, tapped};
use super::world::World;
use crate::engine::StopFlag;
use crate::error::Error;
use crate::kinds;
use crate::rehearse::Promise::{self, *};
use crate::rehearse::{Options, Replica, Report, Status};
use crate::sandbox::{Sandbox, Session};
use crate::warehouse::{Effect, Request, Warehouse};

/// The real warehouse. It keeps every request, and gives DDL that only Snowflake would take.
#[derive(Default)]
struct Real {
    sent: Mutex<Vec<(Effect, String)>>,
    dialect: &'static [(&'static str, &'static str)],
}

#[async_trait]
impl Tap for Real {
    async fn intercept(&self, _: &World, session: &Session, request: Request<'_>) -> Reply {
        self.sent.lock().unwrap().push((request.effect, request.sql.to_owned()));
        let mut rows = session.execute(request).await?;
        for cell in rows.cells.iter_mut().flatten().flatten() {
            self.dialect.iter().for_each(|(ours, theirs)| *cell = cell.replace(ours, theirs));
        }
        Ok(rows)
    }
}

async fn replica_of(world: &Arc<World>, real: &Arc<Real>, rows: Option<u32>) -> Replica {
    let controller = tapped(world, world.sandbox.session(), real).await;
    Replica::of(kinds::rehearsal_of(&world.plan), &controller.client, &world.plan, rows)
        .await
        .unwrap()
}

async fn replica(estate: Estate, dialect: &'static [(&'static str, &'static str)]) -> Replica {
    let (mut world, other_account) = (World::build(&estate).await, World::on_v1().await);
    world.neighbour = Some(other_account.sandbox.clone());
    replica_of(&Arc::new(world), &Arc::new(Real { dialect, ..Real::default() }), None).await
}

/// Only the first crash point of each series.
fn brief() -> Options {
    let options = Options::new(Arc::new(Mutex::new(Vec::new())), StopFlag::default());
    Options { stride: usize::MAX, ..options }
}

fn with(report: &Report, status: Status) -> Vec<Promise> {
    report.promises.iter().filter(|it| it.status == status).map(|it| it.id).collect()
}

/// Beyond the two that every rehearsal lists.
fn gaps(replica: &Replica) -> Vec<&str> {
    replica.gaps[2..].iter().map(|gap| gap.subject.as_str()).collect()
}

/// The replica, as a world that the tests' own promises can look at.
async fn visit(replica: &Replica, like: &World) -> (World, tempfile::TempDir) {
    let (mut world, dir) =
        (World::restore(&like.snapshot()).await, replica.snapshot.restore().unwrap());
    world.sandbox = Sandbox::open(&dir.path().join("sandbox")).await.unwrap();
    (world, dir)
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_conversion_is_rehearsed_with_stand_ins_for_its_policies(
    #[values("iceberg", "native")] mode: &str,
) {
    let replica =
        replica(super::conversion::estate().planning(&format!("eventual: {mode}")), &[]).await;
    assert!(gaps(&replica).contains(&"the MASKING POLICY SHOP.SALES.EMAIL_MASK on EMAIL"));
    let report = replica.rehearse(brief()).await.unwrap();
    let untested = if mode == "native" { &[P3, P10][..] } else { &[P3] };
    assert_eq!(with(&report, Status::NotTested), untested, "{:?}", report.promises);
    assert_eq!(with(&report, Status::Broken), []);
    assert_eq!(report.stops, [""; 0]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_pipeline_is_rehearsed_with_its_own_statement() {
    let replica = replica(super::merge::governed(), &[]).await;
    let report = replica.rehearse(brief()).await.unwrap();
    assert_eq!(with(&report, Status::NotTested), [P3], "{:?}", report.promises);
    assert_eq!((with(&report, Status::Broken), report.stops), (vec![], vec![]));
}

#[tokio::test]
#[ignore = "slow"]
async fn every_promise_holds_and_the_real_warehouse_is_only_read() {
    let (world, real) = (Arc::new(World::on_v1().await), Arc::new(Real::default()));
    let report = replica_of(&world, &real, Some(4)).await.rehearse(brief()).await.unwrap();
    assert_eq!(
        with(&report, Status::Held),
        [P1, P2, P3, P4, P5, P6, P7, P8, P9, P10],
        "{:#?}",
        report.promises
    );
    assert_eq!((report.crashes, report.has_failed()), (4, false), "{:?}", report.stops);

    assert!(world.entries().await.is_empty());
    for (effect, sql) in real.sent.lock().unwrap().iter() {
        let reads = ["SELECT ", "SHOW ", "DESCRIBE ", "EXPLAIN ", "USE "]
            .iter()
            .any(|it| sql.starts_with(it));
        assert!(reads && *effect != Effect::Change, "{sql}");
    }
}

#[rstest]
#[case::intricate(estates::intricate())]
#[case::behind_a_view(estates::behind_a_view())]
#[case::named_format(estates::plain()
    .replacing("CREATE STAGE", "CREATE FILE FORMAT SHOP.SALES.F SKIP_HEADER = 1; CREATE STAGE")
    .replacing("(TYPE = CSV SKIP_HEADER = 1 FIELD_OPTIONALLY_ENCLOSED_BY = '\"')", "SHOP.SALES.F"))]
#[tokio::test]
#[ignore = "slow"]
async fn the_double_has_the_real_definitions_and_grants(#[case] estate: Estate) {
    let world = Arc::new(World::build(&estate).await);
    let replica = replica_of(&world, &Arc::default(), None).await;
    assert_eq!(gaps(&replica), [""; 0], "{:#?}", replica.gaps);
    let (copy, _dir) = visit(&replica, &world).await;
    let mut facts = [promises::definitions(&copy).await, promises::definitions(&world).await];
    facts.iter_mut().for_each(|facts| facts.sort());
    assert_eq!(facts[0], facts[1]);
    assert_eq!(
        copy.preview().await.work.unwrap().forward.len(),
        world.preview().await.work.unwrap().forward.len()
    );
    assert_eq!(copy.lines("SELECT COUNT(*) FROM ORDERS WHERE ORDER_ID < 1000").await, ["0"]);
}

#[tokio::test]
async fn a_sample_holds_every_row_of_its_keys_as_it_is() {
    let world = Arc::new(World::on_v1().await);
    let replica = replica_of(&world, &Arc::default(), Some(4)).await;
    let (copy, _dir) = visit(&replica, &world).await;
    let query = "SELECT ORDER_ID, _SOURCE_AT_LTZ, * FROM ORDERS WHERE ORDER_ID < 1000 ORDER BY _ID";
    let (sample, mut real) = (copy.sql(query).await, world.sql(query).await);
    real.cells.retain(|row| sample.cells.iter().any(|sampled| sampled[..2] == row[..2]));
    assert_eq!(sample.lines(), real.lines());
    assert_eq!(replica.real_rows, Some(real.cells.len()));
    assert!((4..10).contains(&real.cells.len()));
}

/// A controller with a bug: it sends one text in place of another.
struct Bug {
    sandbox: Arc<dyn Warehouse>,
    slip: [&'static str; 2],
    /// For as long as it has not surveyed the table, as only an uninterrupted `apply` does.
    only_after_a_crash: bool,
    has_surveyed: AtomicBool,
}

fn bug(
    sandbox: Arc<dyn Warehouse>,
    slip: [&'static str; 2],
    only_after_a_crash: bool,
) -> Arc<dyn Warehouse> {
    Arc::new(Bug { sandbox, slip, only_after_a_crash, has_surveyed: false.into() })
}

#[async_trait]
impl Warehouse for Bug {
    async fn execute(&self, request: Request<'_>) -> Reply {
        let surveys = request.sql.starts_with("SHOW FUTURE GRANTS");
        if self.has_surveyed.fetch_or(surveys, Ordering::Relaxed) && self.only_after_a_crash {
            return self.sandbox.execute(request).await;
        }
        let sql = &request.sql.replace(self.slip[0], self.slip[1]);
        self.sandbox.execute(Request { sql, ..request }).await
    }
}

#[rstest]
#[case::grants_not_copied(|it| bug(it, ["\nCOPY GRANTS", ""], false), &[P2, P4])]
#[case::files_loaded_again(|it| bug(it, ["REFRESH PREFIX", "REFRESH --"], false), &[P1])]
#[case::another_end_after_a_crash(|it| bug(it, ["Hourly", "Daily"], true), &[P5, P6])]
#[case::stopped_by_a_check(|it| bug(it, ["'One row per order event'", "''"], false), &[])]
#[tokio::test]
#[ignore = "slow"]
async fn a_planted_fault_fails_the_rehearsal(
    #[case] link: fn(Arc<dyn Warehouse>) -> Arc<dyn Warehouse>,
    #[case] promises: &[Promise],
) {
    let replica = replica_of(&Arc::new(World::on_v1().await), &Arc::default(), None).await;
    let report = replica.rehearse(Options { link, ..brief() }).await.unwrap();
    let (broken, held) = (with(&report, Status::Broken), with(&report, Status::Held));
    assert!(promises.iter().all(|it| broken.contains(it)), "{:#?}", report.promises);
    assert_eq!(held.is_empty(), promises.is_empty(), "{:?}", report.stops);
    assert!(report.has_failed());
}

#[tokio::test]
#[ignore = "slow"]
async fn what_cannot_be_reproduced_is_listed_and_its_promise_is_not_passed() {
    let estate = estates::plain()
        .planning("window: {from: 2020-01-01T00:00:00Z, until: 2020-01-02T00:00:00Z}")
        .planning("legacy: {connection: old, table: SHOP.SALES.ORDERS}");
    let dialect = &[
        ("LANGUAGE SQL", "LANGUAGE JAVASCRIPT"),
        ("TYPE = CSV", "TYPE = PARQUET"),
        ("VARCHAR(20)", "VARCHAR(20) COLLATE 'en-new'"),
        ("schedule=", "some_new_setting=true schedule="),
    ];
    let replica = replica(estate, dialect).await;
    let expected = [
        "`window`",
        "`legacy`",
        "the column STATUS",
        "the pipe SHOP.SALES.ORDERS_PIPE",
        "the task SHOP.SALES.ORDERS_DEDUP_TASK",
        "V1's flagging",
    ];
    assert_eq!(gaps(&replica), expected, "{:#?}", replica.gaps);
    let report = replica.rehearse(brief()).await.unwrap();
    assert_eq!(with(&report, Status::NotTested), [P1, P4, P6], "{:#?}", report.promises);
    assert_eq!(with(&report, Status::Held), [P2, P3, P5, P7, P8, P9, P10], "{:?}", report.stops);
}

#[rstest]
#[case::json(
    &[("$1, $2, $3, $4, $5", "$1:id, $1:at::TIMESTAMP_LTZ, $1:o.status, $1:o.amount, $1:note"),
      ("TYPE = CSV SKIP_HEADER = 1 FIELD_OPTIONALLY_ENCLOSED_BY = '\"'", "TYPE = JSON")],
    &[])]
#[case::notified_by_sns(
    &[("auto_ingest=true", "auto_ingest=true aws_sns_topic='arn:aws:sns:eu-west-1:1:orders'")],
    &[])]
#[case::unknown_setting(
    &[("auto_ingest=true", "auto_ingest=true some_new_setting=true")],
    &["the settings of the pipe SHOP.SALES.ORDERS_PIPE"])]
#[case::sequence(&[("IDENTITY START 1 INCREMENT 1 NOORDER", "SHOP.SALES.IDS.NEXTVAL")], &["the column _ID"])]
#[tokio::test]
#[ignore = "slow"]
async fn a_small_difference_leaves_no_promise_untested(
    #[case] dialect: &'static [(&'static str, &'static str)],
    #[case] listed: &[&str],
) {
    let replica = replica(estates::plain(), dialect).await;
    assert_eq!(gaps(&replica), listed, "{:#?}", replica.gaps);
    assert!(replica.gaps.iter().all(|gap| gap.untested.is_none()));
}

/// Columns of every type, rows that arrive as survivors, and a reader whose rights are inherited.
#[rstest]
#[case::made_up(None)]
#[case::sampled(Some(3))]
#[tokio::test]
#[ignore = "slow"]
async fn a_table_unlike_the_example_is_rehearsed_too(#[case] rows: Option<u32>) {
    let columns = "\"it's odd\" VARCHAR(2) NOT NULL DEFAULT 'a', F FLOAT DEFAULT 0.5, D DATE, \
                   T TIME(0), Z TIMESTAMP_TZ DEFAULT CURRENT_TIMESTAMP(), B BINARY(4), \
                   V VARIANT, O OBJECT, A ARRAY, R NUMBER(3, 3), NOTE VARCHAR,";
    let estate = estates::plain()
        .replacing("NOTE VARCHAR,", columns)
        .replacing("_IS_DUPLICATE BOOLEAN", "_IS_DUPLICATE BOOLEAN DEFAULT FALSE")
        .then(
            "USE ROLE ACCOUNTADMIN; CREATE DATABASE ROLE SHOP.READS; CREATE ROLE \"bi tool\";
             GRANT USAGE ON SCHEMA SHOP.SALES TO DATABASE ROLE SHOP.READS;
             GRANT SELECT ON TABLE SHOP.SALES.ORDERS TO DATABASE ROLE SHOP.READS;
             GRANT DATABASE ROLE SHOP.READS TO ROLE \"bi tool\";
             GRANT OWNERSHIP ON SCHEMA SHOP.SALES TO ROLE LOADER COPY CURRENT GRANTS;
             ALTER SCHEMA SHOP.SALES ENABLE MANAGED ACCESS;",
        )
        .planning("readers: ['\"bi tool\"']\nmechanism: v3");
    let world = Arc::new(World::build(&estate).await);
    world.sql(r#"UPDATE ORDERS SET V = PARSE_JSON('{"a": "it''s"}'), B = 'C0DE'::BINARY"#).await;
    let replica = replica_of(&world, &Arc::default(), rows).await;
    assert_eq!(gaps(&replica), ["reloaded keys"], "{:#?}", replica.gaps);
    if rows.is_none() {
        let report = replica.rehearse(brief()).await.unwrap();
        assert_eq!(report.stops, [""; 0]);
        assert_eq!(with(&report, Status::Held).len(), 10, "{:#?}", report.promises);
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn an_order_that_v1_did_not_use_is_a_stop() {
    let replica = replica(estates::plain().planning("order_by: [_ID ASC]"), &[]).await;
    let report = replica.rehearse(brief()).await.unwrap();
    assert!(report.stops[0].contains("oracle failed"), "{:?}", report.stops);
    assert_eq!((with(&report, Status::Broken), report.has_failed()), (vec![], true));
}

#[tokio::test]
#[ignore = "slow"]
async fn real_files_that_do_not_sort_by_time_are_a_stop() {
    let world = Arc::new(super::proof::loaded_in_turn(&[("LOAD1.csv", 1), ("2026.csv", 2)]).await);
    let report = replica_of(&world, &Arc::default(), None).await.rehearse(brief()).await.unwrap();
    assert!(
        matches!(&report.stops[..], [stop] if stop.contains("LOAD1.csv")),
        "{:?}",
        report.stops
    );
}

#[tokio::test]
async fn a_table_that_is_being_migrated_is_refused() {
    let world = World::migrated().await;
    let refusal = Replica::of(
        kinds::rehearsal_of(&world.plan),
        &world.controller().await.client,
        &world.plan,
        None,
    )
    .await
    .err();
    assert!(
        matches!(refusal, Some(Error::Refused(why)) if why.to_string().contains("already holds"))
    );
}

#[rstest]
#[case::dedup(estates::plain().governed().depended_on(), &["MART.S.AMOUNTS", "MART.S.TOTALS", "MART.S.FEED"])]
#[case::conversion(crate::tests::conversion::dependants::depended_on(), &["CREDITS", "OWED"])]
#[tokio::test]
#[ignore = "slow"]
async fn policies_and_dependants_are_copied(#[case] estate: Estate, #[case] dependants: &[&str]) {
    let world = Arc::new(World::build(&estate).await);
    let replica = replica_of(&world, &Arc::default(), None).await;
    let (copy, _dir) = visit(&replica, &world).await;
    for dependant in dependants {
        copy.sql(&format!("SELECT * FROM {dependant}")).await;
    }
    for listing in ["SHOW GRANTS TO SHARE PARTNERS", "SHOW ROW ACCESS POLICIES IN ACCOUNT"] {
        let names = async |world| promises::shown(world, listing, &["name"]).await;
        assert_eq!(names(&copy).await, names(&world).await);
    }
    let report = replica.rehearse(brief()).await.unwrap();
    assert!(
        report.stops.is_empty() && with(&report, Status::Held).contains(&P4),
        "{:?}",
        report.stops
    );
    assert_eq!(with(&report, Status::Broken), []);
}

#[tokio::test]
#[ignore = "slow"]
async fn made_up_documents_have_their_key() {
    let world = Arc::new(World::bare(&super::change_records::documents()).await);
    let replica = replica_of(&world, &Arc::default(), None).await;
    assert!(!gaps(&replica).concat().contains("pipe"), "{:?}", replica.gaps);
    let (copy, _dir) = visit(&replica, &world).await;
    let keys =
        "SELECT COUNT(DOC:key.id) = COUNT(*), COUNT(DISTINCT DOC:key.id) < COUNT(*) FROM EVENTS";
    assert_eq!(copy.lines(keys).await, ["true|true"]);
    let report = replica.rehearse(brief()).await.unwrap();
    assert_eq!((with(&report, Status::Broken), report.stops), (vec![], vec![]));
}
