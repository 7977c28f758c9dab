//! A pipeline's migration under the crash driver, forwards and back.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use rstest::rstest;

use super::amendment::ADDING;
use super::{ROWS, RUN_THE_TASK, estate, governed};
use crate::error::Result;
use crate::journal::{Check, Phase};
use crate::rehearse::{Subject, Watch, snapshot};
use crate::sandbox::Sandbox;
use crate::tests::crash::{Action, crash_points, is_chosen, run};
use crate::tests::estates::Estate;
use crate::tests::promises;
use crate::tests::world::{World, files_in, stopped_by};

struct Stock(World);

impl Stock {
    fn stage(&self) -> PathBuf {
        self.0.sandbox.stage_dir(&"SHOP.SALES.STOCK_STAGE".parse().unwrap())
    }

    /// Gives the definitions, for holding against those of a run that never crashed.
    async fn assert_reached(&self, end: Phase) -> Vec<String> {
        let world = &self.0;
        assert_eq!(world.state().await, Some(end));
        if end == Phase::RolledBack {
            world.sql(RUN_THE_TASK).await;
        }
        for table in promises::shown(world, "SHOW DYNAMIC TABLES LIKE 'STOCK%'", &["name"]).await {
            world.sql(&format!("ALTER DYNAMIC TABLE {table} REFRESH")).await;
        }
        let parts = (0..files_in(&self.stage()).len()).map(|number| format!("part {number:03}|1"));
        let expected = ["bolt|40", "nut|250"].map(str::to_owned).into_iter().chain(parts);
        assert_eq!(
            world.lines(ROWS).await,
            Vec::from_iter(expected.chain(["washer|12".into()])),
            "P1"
        );
        promises::journal_is_whole(world).await;
        [promises::definitions(world).await, promises::public_shape(world).await].concat()
    }
}

#[async_trait]
impl Subject for Stock {
    fn folder(&self) -> &Path {
        self.0.path()
    }

    fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    fn arrive(&self) -> Result<()> {
        let number = files_in(&self.stage()).len();
        let document = format!(r#"{{"serial": 9, "sku": "part {number:03}", "units": 1}}"#);
        snapshot::write(&self.stage().join(format!("{number}.json")), document).unwrap();
        Ok(())
    }

    async fn inspect(&self, after: &str) -> Result<()> {
        let rows = async |role| self.0.as_role(role, ROWS).await.unwrap().lines();
        assert_eq!(rows("FINANCE").await[..2], ["bolt|40", "nut|250"], "P2, after {after}");
        if self.0.plan.text.contains("RANGE") {
            let is_allowed = |row: &String| row.ends_with("|-1") && !row.starts_with("nut");
            assert!(rows("ANALYST").await.iter().all(is_allowed), "P4, after {after}");
            self.0.sql("SELECT * FROM SKUS; SELECT * FROM RANGE").await;
            let shared = promises::shown(&self.0, "SHOW GRANTS TO SHARE PARTNERS", &["name"]).await;
            assert!(shared.contains(&self.0.table().to_string()), "unshared after {after}");
        }
        Ok(())
    }
}

/// The statements add to a key's units, so a change that is merged twice shows.
#[rstest]
#[case::plain(estate(), None)]
#[ignore = "slow"]
#[case::governed(governed(), None)]
#[ignore = "slow"]
#[case::amended(governed(), Some(ADDING))]
#[tokio::test]
async fn each_change_is_merged_once_wherever_a_run_is_killed(
    #[case] estate: Estate,
    #[case] amendment: Option<&str>,
) {
    let estate = estate.replacing("SET UNITS = C.UNITS", "SET UNITS = T.UNITS + C.UNITS");
    let mut stock = Stock(World::bare(&estate.planning("observe: 0 seconds")).await);
    let mut start = Phase::RolledBack;
    if let Some(edit) = amendment {
        stock.0.apply().await.unwrap();
        stock.0.amend_plan(edit);
        assert_eq!(stopped_by(stock.0.apply().await), [Check::CHANGED_ROWS]);
        stock.0.waive(Check::CHANGED_ROWS).await.unwrap();
        start = Phase::Observe;
    }
    let untouched =
        [promises::definitions(&stock.0).await, promises::public_shape(&stock.0).await].concat();
    let subject = Arc::new(stock);
    let forward = crash_points(&subject, &subject.0, Action::Apply).await;
    let migrated = subject.assert_reached(Phase::Observe).await;
    let twin = Arc::new(Stock(World::restore(&subject.0.snapshot()).await));
    let retiring = crash_points(&twin, &twin.0, Action::Retire).await;
    let retired = twin.assert_reached(Phase::Retired).await;
    let backward = crash_points(&subject, &subject.0, Action::RollBack).await;
    assert_eq!(subject.assert_reached(start).await, untouched, "P6");
    assert!(forward.len() > 20, "the driver saw too few changes");

    let cases = [
        (&forward, Action::Resume, Phase::Observe, &migrated),
        (&forward, Action::RollBack, start, &untouched),
        (&backward, Action::Resume, start, &untouched),
        (&retiring, Action::Resume, Phase::Retired, &retired),
    ];
    for (crashes, action, end, expected) in cases {
        for number in (0..crashes.len()).filter(|number| is_chosen(crashes, *number, action)) {
            println!("crash {number}, {}; then {action:?} to {end}", crashes[number].place);
            let subject = Arc::new(Stock(World::restore(&crashes[number].snapshot).await));
            subject.arrive().unwrap();
            subject.0.sql("SELECT 1").await;
            run(&subject.0, Watch::new(subject.clone()), action).await;
            assert_eq!(subject.assert_reached(end).await, *expected);
        }
    }
}
