//! The example estates under the crash driver: each snapshot is resumed or rolled back, and must
//! keep the promises and end as the uninterrupted run did.
//!
//! `CUTOVER_CRASH_MATRIX=full` runs every case; otherwise a seeded share of them runs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rstest::rstest;

use super::estates::{self, Estate};
use super::promises;
use super::world::{World, files_in, stopped_by, yes};
use crate::controller::ApplyOptions;
use crate::error::Result;
use crate::journal::Phase;
use crate::kinds::dedup;
use crate::rehearse::{Crash, Subject, Watch};
use crate::sandbox::Sandbox;

const SEED: u64 = 2;

#[derive(Clone, Copy, Debug, Hash)]
pub enum Action {
    Apply,
    Resume,
    RollBack,
    Retire,
}

#[async_trait]
impl Subject for World {
    fn folder(&self) -> &Path {
        self.path()
    }

    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// One new key, and one more version of a key that all such files share.
    fn arrive(&self) -> Result<()> {
        let number = files_in(&self.stage_dir()).len();
        let rows = format!(
            "{},2027-01-01T00:00:00Z,placed,1.00,\n100,2027-01-01T00:00:00Z,corrected,{number}.00,\n",
            1000 + number
        );
        let folder = ["even", "odd"][number % 2];
        self.stage(&format!("{folder}/orders_20270101_{number:04}.csv"), &rows);
        Ok(())
    }

    async fn inspect(&self, after: &str) -> Result<()> {
        if after.contains("VIEW") {
            promises::only_proven_rows_are_shown(self).await;
        }
        promises::name_is_readable_and_shows_no_key_twice(self).await;
        promises::task_and_dynamic_table_are_not_both_active(self).await;
        if self.is_governed_and_depended_on() {
            promises::policies_hold(self, after).await;
            promises::dependants_can_read(self, after).await;
        }
        Ok(())
    }
}

impl World {
    pub fn is_governed_and_depended_on(&self) -> bool {
        self.plan.text.contains("TRAINEE")
    }
}

pub async fn run(world: &World, watch: Arc<Watch>, action: Action) {
    let (controller, table) = (world.controller_on(watch).await, world.table());
    let again = ApplyOptions { again: true, ..Default::default() };
    match action {
        Action::Apply => controller.apply(&world.plan, again, &yes).await,
        Action::Resume => controller.resume(table).await,
        Action::RollBack => controller.rollback(table, None, &yes).await,
        Action::Retire => {
            controller.sign_off(table, None).await.unwrap();
            controller.retire(table, &yes).await
        }
    }
    .unwrap_or_else(|error| panic!("{action:?} failed: {error}"));
}

/// `world` is that of `subject`.
pub async fn crash_points(
    subject: &Arc<impl Subject + 'static>,
    world: &World,
    action: Action,
) -> Vec<Crash> {
    let watch = Watch::recording(subject.clone());
    run(world, watch.clone(), action).await;
    watch.crashes().unwrap()
}

/// What a run that never crashed leaves, at each end.
struct Reference {
    public_shape: Vec<String>,
    on_v1: Vec<String>,
    migrated: Vec<String>,
    retired: Vec<String>,
}

impl Reference {
    async fn assert_reached(&self, world: &World, end: Phase) {
        assert_eq!(world.state().await, Some(end));
        promises::every_file_is_loaded_once(world).await;
        assert_eq!(promises::public_shape(world).await, self.public_shape, "P4");
        if end == Phase::RolledBack {
            assert_eq!(promises::definitions(world).await, self.on_v1, "P6");
            promises::v1_works(world).await;
        } else {
            let expected = if end == Phase::Retired { &self.retired } else { &self.migrated };
            assert_eq!(promises::definitions(world).await, *expected, "P5");
            promises::readers_see_the_latest_rows(world).await;
            promises::internals_are_hidden(world).await;
        }
        promises::journal_is_whole(world).await;
        if world.is_governed_and_depended_on() {
            promises::dependants_work(&World::restore(&world.snapshot()).await).await;
        }
    }
}

/// Every series has its middle case, however short it is.
pub fn is_chosen(crashes: &[Crash], number: usize, action: Action) -> bool {
    let mut hasher = DefaultHasher::new();
    (SEED, number, &crashes[number].place, action).hash(&mut hasher);
    let is_fixed = crashes[number].place == "inside a block" || number == crashes.len() / 2;
    is_fixed || hasher.finish().is_multiple_of(super::one_case_in())
}

#[rstest]
#[case::plain(estates::plain())]
#[ignore = "slow"]
#[case::intricate(estates::intricate())]
#[ignore = "slow"]
#[case::v3(estates::plain().planning("mechanism: v3\nrename_aside: [_DEDUP_FINISHED_AT]"))]
#[ignore = "slow"]
#[case::hist_live(estates::plain().relying_on_its_key().planning("mechanism: hist_live\nhistory_batches: 3"))]
#[ignore = "slow"]
#[case::behind_a_view(estates::behind_a_view().planning("rename_aside: [_IS_DUPLICATE]"))]
#[ignore = "slow"]
#[case::governed_v2(estates::plain().governed().depended_on())]
#[ignore = "slow"]
#[case::governed_v3(estates::plain().governed().depended_on().planning("mechanism: v3"))]
#[ignore = "slow"]
#[case::governed_hist_live(estates::plain().governed().depended_on().planning("mechanism: hist_live"))]
#[tokio::test]
async fn the_promises_hold_wherever_a_run_is_killed(#[case] estate: Estate) {
    let world = Arc::new(World::build(&estate.planning("observe: 0 seconds")).await);
    let (public_shape, on_v1) =
        (promises::public_shape(&world).await, promises::definitions(&world).await);
    let forward = crash_points(&world, &world, Action::Apply).await;
    let twin = Arc::new(World::restore(&world.snapshot()).await);
    let retiring = crash_points(&twin, &twin, Action::Retire).await;
    let reference = Reference {
        public_shape,
        on_v1,
        migrated: promises::definitions(&world).await,
        retired: promises::definitions(&twin).await,
    };
    reference.assert_reached(&world, Phase::Observe).await;
    reference.assert_reached(&twin, Phase::Retired).await;
    let backward = crash_points(&world, &world, Action::RollBack).await;
    reference.assert_reached(&world, Phase::RolledBack).await;

    let cases = [
        (&forward, 20, Action::Resume, Phase::Observe),
        (&forward, 20, Action::RollBack, Phase::RolledBack),
        (&backward, 20, Action::Resume, Phase::RolledBack),
        (&retiring, 8, Action::Resume, Phase::Retired),
    ];
    let mut ran = 0;
    for (crashes, too_few, action, end) in cases {
        assert!(crashes.len() > too_few, "the driver saw too few changes on the way to {end}");
        for number in (0..crashes.len()).filter(|number| is_chosen(crashes, *number, action)) {
            println!("crash {number}, {}; then {action:?} to {end}", crashes[number].place);
            let world = Arc::new(World::restore(&crashes[number].snapshot).await);
            promises::status_and_history_agree_on_stopped_loads(&world).await;
            world.arrive().unwrap();
            world.sql("SELECT 1").await;
            run(&world, Watch::new(world.clone()), action).await;
            reference.assert_reached(&world, end).await;
            ran += 1;
        }
    }
    println!("{ran} crash cases");
}

/// The order agrees with V1 at the baseline. The files that show it wrong come before the suspension.
#[tokio::test]
#[ignore = "slow"]
async fn a_wrong_order_switches_nobody_wherever_the_run_is_killed() {
    let world = Arc::new(World::on_v1().await);
    world.apply_until(Phase::Baseline).await;
    for (amount, name) in (1..).zip(["part-f3.csv", "part-0a.csv"]) {
        world.stage(name, &format!("50,2027-01-01,placed,{amount},\n"));
        world.run_v1().await;
    }
    let resume = async |world: &World, watch| {
        let resumed = world.controller_on(watch).await.resume(world.table()).await;
        assert_eq!(stopped_by(resumed), [dedup::check::ORACLE]);
        let query = "SELECT AMOUNT FROM ORDERS WHERE ORDER_ID = 50 AND NOT _IS_DUPLICATE";
        assert_eq!(world.lines(query).await, ["2.00"], "P10");
    };
    let watch = Watch::recording(world.clone());
    resume(&world, watch.clone()).await;
    let crashes = watch.crashes().unwrap();
    let is_due = |number: &usize| {
        number + 1 == crashes.len() || is_chosen(&crashes, *number, Action::Resume)
    };
    for number in (0..crashes.len()).filter(is_due) {
        let world = Arc::new(World::restore(&crashes[number].snapshot).await);
        resume(&world, Watch::new(world.clone())).await;
    }
}
