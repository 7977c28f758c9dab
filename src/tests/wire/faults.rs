//! Whole migrations over a link that fails.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use rstest::rstest;

use super::Served;
use super::proxy::{Action, Seen};
use crate::controller::ApplyOptions;
use crate::error::{Error, Result};
use crate::kinds::dedup;
use crate::ledger::Event;
use crate::sandbox::Tuning;
use crate::tests::world::{World, yes};
use crate::tests::{one_case_in, promises};
use crate::warehouse::WarehouseError;

/// Resumes for as long as the run stops over lost replies.
async fn see_through(served: &Served, mut result: Result<()>) {
    for _ in 0..30 {
        match result {
            Err(Error::Warehouse(WarehouseError::OutcomeUnknown(_))) => {
                result = served.controller().await.resume(served.world.table()).await
            }
            other => return other.unwrap(),
        }
    }
    panic!("the run never ended");
}

/// Every change meets the fault the first time that it is sent. So does every other request in the
/// full matrix; otherwise each read does once per step.
#[rstest]
#[case::nothing_is_lost(Action::Pass)]
#[case::the_request_is_dropped(Action::DropRequest)]
#[case::the_reply_is_dropped(Action::DropReply)]
#[case::the_answer_is_503(Action::Answer503 { after_running_it: false })]
#[case::the_answer_is_503_though_it_ran(Action::Answer503 { after_running_it: true })]
#[tokio::test]
#[ignore = "slow"]
async fn each_request_in_turn_fails_and_no_change_runs_twice(#[case] fault: Action) {
    let world = Arc::new(World::on_v1().await);
    let on_v1 = promises::definitions(&world).await;
    let (arrivals, mut met, digits) = (world.clone(), HashSet::new(), Regex::new(r"\d+").unwrap());
    let rule = move |seen: &mut Seen| {
        // These fall into the gap, so loading them by name is among the changes.
        if seen.sql().starts_with("CREATE OR REPLACE PIPE") {
            arrivals.stage_folder("late");
        }
        let request = match seen.sql() {
            // The switch names the time at which it is sent.
            sql if sql.starts_with("CREATE OR REPLACE VIEW") => seen.tag().to_owned(),
            sql if seen.is_a_change() => format!("{} {sql}", seen.tag()),
            sql if !sql.is_empty() && one_case_in() > 1 => {
                format!("{} {}", seen.tag(), digits.replace_all(sql, ""))
            }
            _ => seen.uri.to_string(),
        };
        if met.insert(request) { fault.clone() } else { Action::Pass }
    };
    let served = Served::start(world.clone(), Tuning::default(), rule).await;

    see_through(
        &served,
        served.controller().await.apply(&world.plan, ApplyOptions::default(), &yes).await,
    )
    .await;
    assert_eq!(
        promises::definitions(&world).await,
        promises::definitions(&World::migrated().await).await
    );
    promises::readers_see_the_latest_rows(&world).await;
    see_through(&served, served.controller().await.rollback(world.table(), None, &yes).await).await;
    assert_eq!(promises::definitions(&world).await, on_v1);
    promises::every_file_is_loaded_once(&world).await;
    promises::journal_is_whole(&world).await;

    let mut changes = served.proxy.forwarded(Seen::is_a_change);
    // Each run refreshes the dynamic table for its own checks.
    changes.retain(|change| !change.sql().ends_with("_WINNERS REFRESH"));
    let views = changes.iter().filter(|change| change.tag().ends_with("at the winning rows"));
    assert_eq!(views.count(), 1);
    let distinct: HashSet<_> = changes.iter().map(|change| (change.tag(), change.sql())).collect();
    assert!(changes.len() > 35);
    assert_eq!(distinct.len(), changes.len(), "a change ran twice");
    let migration = world.entries().await[0].record.migration.unwrap();
    let suspension = format!("cutover {migration} suspend: suspend ORDERS_DEDUP_TASK");
    assert!(changes.iter().any(|change| change.tag() == suspension));
}

/// Kills the client while the server is still building the dynamic table.
async fn killed_during_the_build(build_takes: Duration) -> Served {
    let tuning = Tuning {
        patience: Duration::from_millis(200),
        slow: Some(("CREATE DYNAMIC TABLE", build_takes)),
        ..Tuning::default()
    };
    let served = Served::start(World::on_v1().await, tuning, |_: &mut Seen| Action::Pass).await;
    served.world.apply_until(dedup::phase::RAW).await;
    let controller = served.controller().await;
    tokio::select! {
        result = controller.resume(served.world.table()) => panic!("it ended first: {result:?}"),
        () = build_is_running(&served) => {}
    }
    served
}

async fn build_is_running(served: &Served) {
    let running = "SELECT 1 FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY()) WHERE STARTSWITH(QUERY_TEXT, 'CREATE DYNAMIC')";
    while served.world.lines(running).await.is_empty() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn summaries(world: &World) -> String {
    world.entries().await.iter().map(|entry| format!("{}\n", entry.record.summary)).collect()
}

#[tokio::test]
#[ignore = "slow"]
async fn resume_waits_for_a_statement_that_outlived_its_client() {
    let served = killed_during_the_build(Duration::from_secs(4)).await;
    served.controller().await.resume(served.world.table()).await.unwrap();
    assert_eq!(served.proxy.forwarded(|seen| seen.sql().starts_with("CREATE DYNAMIC")).len(), 1);
    assert!(summaries(&served.world).await.contains("no reply was recorded; found done"));
}

#[tokio::test]
async fn rollback_cancels_a_statement_that_outlived_its_client() {
    let served = killed_during_the_build(Duration::from_secs(3600)).await;
    served.controller().await.rollback(served.world.table(), None, &yes).await.unwrap();
    assert!(summaries(&served.world).await.contains("cancelling query"));
    assert_eq!(
        promises::definitions(&served.world).await,
        promises::definitions(&World::on_v1().await).await
    );
}

#[tokio::test]
async fn a_cancelled_statement_is_journalled_with_its_query_id_and_sqlstate() {
    let tuning = Tuning {
        slow: Some(("CREATE DYNAMIC TABLE", Duration::from_secs(3600))),
        ..Tuning::default()
    };
    let served = Served::start(World::on_v1().await, tuning, |_: &mut Seen| Action::Pass).await;
    let (world, controller) = (&served.world, served.controller().await);
    let press_ctrl_c_twice = async {
        build_is_running(&served).await;
        controller.stop.raise();
        assert!(controller.client.warehouse().cancel().await);
    };
    let (result, ()) = tokio::join!(
        controller.apply(&world.plan, ApplyOptions::default(), &yes),
        press_ctrl_c_twice
    );
    assert!(matches!(result, Err(Error::Interrupted)), "{result:?}");
    let outcome = world
        .entries()
        .await
        .into_iter()
        .rfind(|entry| entry.record.event == Event::Outcome)
        .unwrap()
        .record
        .detail;
    assert!(outcome["sql_state"] == "57014" && outcome["query_id"].is_string(), "{outcome}");
    world.resume().await.unwrap();
}
