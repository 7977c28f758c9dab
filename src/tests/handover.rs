//! A colleague takes over from an exported ledger.

use std::sync::Arc;

use async_trait::async_trait;

use super::promises;
use super::tap::{Reply, Tap, tapped};
use super::world::{World, yes};
use crate::controller::{ApplyOptions, Controller};
use crate::error::{Error, Result};
use crate::journal::Phase;
use crate::kinds::dedup;
use crate::ledger::{Event, Filter, Ledger};
use crate::sandbox::Session;
use crate::warehouse::{Request, Warehouse};

async fn colleague(world: &World, from: &Ledger, name: &str) -> Controller {
    let ledger = from.export(&world.path().join(format!("{name}.db"))).await.unwrap();
    Controller { ledger, operator: name.to_owned(), ..world.controller().await }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, saying: &str) {
    let error = result.err().expect("it went ahead");
    assert!(
        matches!(error, Error::OutOfDate { .. }) && error.to_string().contains(saying),
        "{error}"
    );
}

#[tokio::test]
async fn the_takeover_is_journalled_and_every_other_copy_is_refused() {
    let world = World::on_v1().await;
    let table = world.table();
    world.apply_until(dedup::phase::RAW).await;
    let auditor = colleague(&world, &world.ledger().await, "auditor").await;
    let relief = colleague(&world, &world.ledger().await, "relief").await;
    relief.resume(table).await.unwrap();

    let entries = relief.ledger.entries(&Filter::default()).await.unwrap();
    let takeovers: Vec<_> =
        entries.iter().filter(|it| it.record.event == Event::Takeover).collect();
    assert_eq!(takeovers.len(), 1);
    assert!(takeovers[0].record.summary.contains("took over from tester"));
    assert!(relief.ledger.verify(None).await.unwrap().faults.is_empty());

    let before = promises::definitions(&world).await;
    assert_refused(world.resume().await, "held by relief");
    assert_refused(world.apply().await, "out of date");
    assert_refused(world.rollback().await, "out of date");
    assert_refused(auditor.resume(table).await, "out of date");
    assert_eq!(promises::definitions(&world).await, before);

    // Handing it back is another export, and the refusals outlast the marker.
    let returned = colleague(&world, &relief.ledger, "returned").await;
    returned.resume(table).await.unwrap();
    assert_refused(relief.observe(table).await, "held by returned");
    returned.rollback(table, None, &yes).await.unwrap();
    let too_late = relief.rollback(table, None, &yes).await.unwrap_err();
    assert!(matches!(too_late, Error::Unidentified(_)), "{too_late}");
    assert!(too_late.to_string().contains("took over and has finished"));
}

#[tokio::test]
async fn reading_a_copy_takes_nothing_over() {
    let world = World::migrated().await;
    let auditor = colleague(&world, &world.ledger().await, "auditor").await;
    assert!(auditor.observe(world.table()).await.unwrap().sample.healthy);
    world.rollback().await.unwrap();
}

#[tokio::test]
async fn a_copy_that_has_fallen_behind_takes_nothing_over() {
    let world = World::on_v1().await;
    world.apply_until(Phase::Baseline).await;
    let late = colleague(&world, &world.ledger().await, "late").await;
    world.resume().await.unwrap();
    assert_refused(late.resume(world.table()).await, "reached observe");
    assert_refused(late.rollback(world.table(), None, &yes).await, "reached observe");
    assert!(world.observe().await.sample.healthy);
}

/// Has a colleague take over just as the run makes its bridge.
struct Relieve;

#[async_trait]
impl Tap for Relieve {
    async fn intercept(&self, world: &World, session: &Session, request: Request<'_>) -> Reply {
        let reply = session.execute(request).await;
        if request.sql.starts_with("CREATE VIEW") {
            let held = "SELECT REPLACE(COMMENT, ')', ' copy)') FROM SHOP.INFORMATION_SCHEMA.TABLES \
                        WHERE TABLE_NAME = 'ORDERS_CUTOVER'";
            let comment = world.lines(held).await.concat();
            world.sql(&format!("ALTER TABLE ORDERS_CUTOVER SET COMMENT = '{comment}'")).await;
        }
        reply
    }
}

#[tokio::test]
async fn a_run_under_way_stops_before_its_next_change() {
    let world = Arc::new(World::on_v1().await);
    let controller = tapped(&world, world.sandbox.session(), &Arc::new(Relieve)).await;
    assert_refused(
        controller.apply(&world.plan, ApplyOptions::default(), &yes).await,
        "out of date",
    );
    let last_change = world.entries().await.into_iter().rev().find_map(|entry| entry.record.sql);
    assert!(last_change.unwrap().starts_with("CREATE VIEW"));
}

#[tokio::test]
async fn a_copy_from_an_earlier_migration_is_told_that_another_holds_the_table() {
    let world = World::migrated().await;
    let old = colleague(&world, &world.ledger().await, "old").await;
    world.rollback().await.unwrap();
    world.apply().await.unwrap();
    let error = old.rollback(world.table(), None, &yes).await.unwrap_err();
    assert!(matches!(error, Error::HeldByAnother { .. }), "{error}");
    assert!(error.to_string().contains("ledger.db"), "{error}");
    assert!(world.observe().await.sample.healthy);
}
