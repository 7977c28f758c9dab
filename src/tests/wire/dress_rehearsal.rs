//! `rehearse --in`, with a served sandbox as the account.

use std::sync::Arc;
use std::time::Duration;

use rstest::rstest;

use super::Served;
use super::proxy::{Action, Rule, Seen};
use crate::controller;
use crate::error::{Error, Result};
use crate::kinds;
use crate::ledger::{Event, Filter};
use crate::record::Record;
use crate::rehearse::dress::{self, Report, Status};
use crate::sandbox::Tuning;
use crate::tests::estates::{self, Estate, Loading};
use crate::tests::promises::{definitions, shown};
use crate::tests::world::World;
use crate::tests::{conversion, merge};
use crate::warehouse::list;

/// Only one of the two readers can reach it.
const SCRATCH: &str = "USE ROLE ACCOUNTADMIN; CREATE DATABASE TRY; CREATE SCHEMA TRY.OUT;
    GRANT USAGE ON DATABASE TRY TO ROLE PUBLIC; GRANT ALL ON SCHEMA TRY.OUT TO ROLE LOADER;
    GRANT USAGE ON SCHEMA TRY.OUT TO ROLE FINANCE;
    CREATE TABLE TRY.OUT.CUTOVER_REHEARSAL_NOTES (A INT)";

async fn serve(world: World, rule: impl Rule) -> Served {
    world.sql(SCRATCH).await;
    Served::start(world, Tuning::default(), rule).await
}

fn pass(_: &mut Seen) -> Action {
    Action::Pass
}

impl Served {
    async fn rehearse_in(&self, schema: &str) -> Result<Report> {
        let (file, patience) = (&self.world.plan, Duration::from_secs(1));
        let (kind, schema) = (kinds::rehearsal_of(file), schema.parse().unwrap());
        dress::rehearse(&self.controller().await, kind, file, &schema, patience).await
    }

    async fn in_scratch(&self) -> Vec<String> {
        let mut names = Vec::new();
        let kinds = "OBJECTS,TASKS,PIPES,STREAMS,STAGES,PROCEDURES,TAGS,MASKING POLICIES,ROW ACCESS POLICIES";
        for kind in kinds.split(',') {
            names.extend(
                shown(&self.world, &format!("SHOW {kind} IN SCHEMA TRY.OUT"), &["name"]).await,
            );
        }
        names
    }
}

fn with(report: &Report, status: Status) -> Vec<&str> {
    report.results.iter().filter(|it| it.status == status).map(|it| it.id).collect()
}

/// Rehearses, and holds the rehearsal to leaving no trace and reading no real row.
async fn passes(world: World) -> Report {
    let served = serve(world, pass).await;
    let before = definitions(&served.world).await;
    let report = served.rehearse_in("try.out").await.unwrap();
    assert!(report.passed, "{:#?}", report.results);
    assert_eq!(served.in_scratch().await, ["CUTOVER_REHEARSAL_NOTES"]);
    assert_eq!(definitions(&served.world).await, before);
    let changes = served.proxy.forwarded(Seen::is_a_change);
    assert!(changes.len() > 30);
    for sql in changes.iter().map(Seen::sql) {
        assert!(sql.contains("TRY.OUT.CUTOVER_REHEARSAL_") && !sql.contains("SHOP."), "{sql}");
    }
    report
}

#[rstest]
#[case::v2(estates::plain(), "winner_keeps_commit_time")]
#[case::v3(estates::plain().planning("mechanism: v3"), "watermark_is_incremental")]
#[case::hist_live(estates::plain().planning("mechanism: hist_live"), "old_rows_are_not_later")]
#[case::conversion(conversion::estate(), "json_survives_text")]
#[case::merge(merge::estate(), "changes_change_hands_once")]
#[tokio::test]
#[ignore = "slow"]
async fn it_passes_and_leaves_no_trace(#[case] estate: Estate, #[case] behaviour: &str) {
    let report = passes(World::build(&estate).await).await;
    let held = with(&report, Status::Held);
    assert_eq!(held[..6], ["apply", "observe", "rollback", "apply_again", "sign_off", "retire"]);
    assert!(held.contains(&behaviour) && held.contains(&"refresh_twice"), "{held:?}");
    let gaps = list(report.not_reproduced.iter().map(|gap| &gap.subject));
    assert!(gaps.contains("reading as ANALYST") && !gaps.contains("the pipe"), "{gaps}");
}

#[rstest]
#[case::intricate(estates::intricate())]
#[case::behind_a_view(estates::behind_a_view())]
#[case::deleting(estates::deleting())]
#[case::with_deletes(estates::with_deletes())]
#[case::governed(estates::plain().governed().depended_on())]
#[case::governed_behind_a_view(estates::behind_a_view().governed().planning("mechanism: hist_live"))]
#[case::gzip(estates::plain().loading(Loading::Gzip))]
#[case::parquet(estates::plain().loading(Loading::Parquet))]
#[case::by_name(estates::plain().loading(Loading::ByName))]
#[case::companion(conversion::estate().planning("eventual: native"))]
#[case::governed_merge(merge::governed())]
#[case::sequence(
    estates::plain()
        .replacing("CREATE TABLE", "CREATE SEQUENCE SHOP.SALES.IDS; CREATE TABLE")
        .replacing("AUTOINCREMENT", "DEFAULT SHOP.SALES.IDS.NEXTVAL")
)]
#[case::bare_names(
    estates::plain()
        .replacing("CREATE PIPE", "USE SCHEMA SHOP.SALES; CREATE PIPE")
        .replacing("@SHOP.SALES.", "@")
)]
#[tokio::test]
#[ignore = "slow"]
async fn other_estates_pass_with_their_own_pipes(#[case] estate: Estate) {
    let report = passes(World::bare(&estate).await).await;
    let gaps = list(report.not_reproduced.iter().map(|gap| &gap.subject));
    assert!(!gaps.contains("the pipe"), "{:#?}", report.not_reproduced);
}

#[rstest]
#[case::a_key_stays_behind(
    "RENAME COLUMN B TO B_OLD",
    "ADD COLUMN B_OLD INT",
    "key_follows_column"
)]
#[case::a_queued_file_is_lost(" MODIFIED_AFTER = '2", " MODIFIED_AFTER = '3", "refresh_by_time")]
#[case::the_wrong_rows_win("_WINNERS\nTARGET_LAG", "", "apply")]
#[tokio::test]
#[ignore = "slow"]
async fn a_planted_behaviour_is_reported_without_names(
    #[case] sent: &'static str,
    #[case] run: &'static str,
    #[case] failure: &str,
) {
    let plant = move |seen: &mut Seen| {
        if seen.is_a_change() && seen.sql().contains(sent) {
            let (old, new) = if run.is_empty() { (") = 1", ") > 0") } else { (sent, run) };
            seen.body["sqlText"] = seen.sql().replace(old, new).into();
        }
        Action::Pass
    };
    let served = serve(World::on_v1().await, plant).await;
    let report = served.rehearse_in("TRY.OUT").await.unwrap();
    assert!(
        !report.passed && with(&report, Status::Failed).contains(&failure),
        "{:#?}",
        report.results
    );
    assert_eq!(served.in_scratch().await, ["CUTOVER_REHEARSAL_NOTES"]);

    let text = report.without_names();
    assert!(
        text.lines().any(|line| line.contains(failure) && line.contains("| failed |")),
        "{text}"
    );
    for name in ["SHOP", "SALES", "ORDER", "TRY", "LOADER", "FINANCE", "LOAD_WH", "98765"] {
        assert!(!text.contains(name), "{text}");
    }
    assert_eq!(rehearsed_at(&served).await, None);
}

async fn rehearsed_at(served: &Served) -> Option<chrono::DateTime<chrono::Utc>> {
    let (controller, file) = (served.controller().await, &served.world.plan);
    let (client, ledger) = (&controller.client, Some(&controller.ledger));
    controller::preview(&kinds::all(), client, ledger, file).await.unwrap().rehearsed_at
}

#[tokio::test]
#[ignore = "slow"]
async fn the_next_run_removes_what_a_killed_one_left_and_the_record_shows_it() {
    let (reached, killed) = tokio::sync::oneshot::channel();
    let mut reached = Some(reached);
    let watch = move |seen: &mut Seen| {
        reached.take_if(|_| seen.sql().contains("_UNCHECKED (")).map(|it| it.send(()));
        Action::Pass
    };
    let served = serve(World::on_v1().await, watch).await;
    tokio::select! { _ = served.rehearse_in("TRY.OUT") => panic!("it ended"), _ = killed => {} }
    assert!(served.in_scratch().await.len() > 10);
    assert_eq!(rehearsed_at(&served).await, None);

    let report = served.rehearse_in("TRY.OUT").await.unwrap();
    assert!(report.passed, "{:#?}", report.results);
    assert_eq!(served.in_scratch().await, ["CUTOVER_REHEARSAL_NOTES"]);
    let entries = served.world.entries().await;
    assert_eq!(Vec::from_iter(entries.iter().map(|it| it.record.event)), [Event::Rehearsed]);
    assert_eq!(rehearsed_at(&served).await, Some(entries[0].at));

    served.world.apply().await.unwrap();
    let record = Record::read(&served.world.ledger().await, Filter::default(), None).await.unwrap();
    let text = record.markdown();
    assert!(text.contains("Dress rehearsals") && text.contains("run by tester"), "{text}");
}

#[tokio::test]
#[ignore = "slow"]
async fn a_rehearsal_vouches_only_for_the_work_that_it_rehearsed() {
    let mut served = serve(World::with_customers().await, pass).await;
    assert!(served.rehearse_in("TRY.OUT").await.unwrap().passed);
    assert!(rehearsed_at(&served).await.is_some());
    let mut edited = World::restore(&served.world.snapshot()).await;
    edited.amend_plan("partition_by: []");
    served = Served::start(Arc::new(edited), Tuning::default(), pass).await;
    assert_eq!(rehearsed_at(&served).await, None);
}

#[rstest]
#[case::the_tables_own("SHOP.SALES", "", "the table's own schema")]
#[case::missing("TRY.NOWHERE", "", "does not exist, or LOADER may not use it")]
#[case::no_privilege(
    "TRY.OUT",
    "USE ROLE ACCOUNTADMIN; REVOKE CREATE STAGE ON SCHEMA TRY.OUT FROM ROLE LOADER",
    "GRANT ALL ON SCHEMA TRY.OUT TO ROLE LOADER"
)]
#[case::refused_plan("TRY.OUT", "CREATE TABLE ORDERS_RAW (A INT)", "preconditions are not met")]
#[tokio::test]
async fn it_is_refused_and_leaves_nothing(
    #[case] schema: &str,
    #[case] setup: &str,
    #[case] cause: &str,
) {
    let served = serve(World::on_v1().await, pass).await;
    served.world.sql(&format!("SELECT 1; {setup}")).await;
    let Err(error @ (Error::Usage(_) | Error::Refused(_))) = served.rehearse_in(schema).await
    else {
        panic!("it was not refused")
    };
    assert!(error.to_string().contains(cause), "{error}");
    assert_eq!(served.in_scratch().await, ["CUTOVER_REHEARSAL_NOTES"]);
}
