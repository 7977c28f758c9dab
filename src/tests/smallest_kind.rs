//! The least that a kind of migration needs. It is in no list, and no shared code knows of it.
//!
//! It puts an empty table called `X_NOTES` beside the table. `docs/extending.md` explains each part.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::world::World;
use crate::catalog::Kind;
use crate::contract::{Kinds, MigrationKind, Plan};
use crate::controller::{ApplyOptions, Controller};
use crate::engine::{Context, Playbook, Probe, Sample, Step, Steps, Summary, WayBack};
use crate::error::{Error, Result};
use crate::journal::{Check, Finding, Phase, Reach, Route, Rules, StepName, named};
use crate::ledger::Filter;
use crate::plan::Common;
use crate::record::Record;
use crate::steps;
use crate::steps::{Claim, Claimant, Create, DropOwned, Marker, OpenWindow, Owned, Reclaim, Stamp};
use crate::survey::{Assessment, Opening, Survey};
use crate::warehouse::{Client, Ident, ObjectName, literal};

const SUFFIX: &str = "_NOTES";
const ANNOTATE: Phase = Phase::Own("annotate");
const HAS_NOTES: Check = Check::new("has_notes");

static KIND: MigrationKind = MigrationKind {
    rules: Rules {
        kind: "notes",
        route: Route { phases: &[Phase::Baseline, ANNOTATE, Phase::Validate], going_back: None },
        checks: &[HAS_NOTES],
    },
    purpose: "puts a table for notes beside the table.",
    plan_keys: &[],
    plan_schema: "{}",
    read_plan: |_, common| Ok(Arc::new(NotesPlan(common))),
    longest_suffix: "_CUTOVER",
    has_amendments: false,
    status_lines: &[],
};

#[derive(Debug, PartialEq)]
struct NotesPlan(Common);

impl std::ops::Deref for NotesPlan {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.0
    }
}

#[async_trait(?Send)]
impl Plan for NotesPlan {
    fn footprint(&self) -> Vec<ObjectName> {
        vec![self.table.with_suffix(SUFFIX), Marker::name(&self.table)]
    }

    async fn assess(&self, client: &Client, _: &Opening) -> Result<Assessment<Value>> {
        let mut survey = Survey::new(client, self);
        let baseline = match survey.become_the_owner().await? {
            true => Some(json!({ "taken_at": survey.start_the_clock().await? })),
            false => None,
        };
        Ok(survey.conclude(baseline))
    }

    fn playbook(&self, _: &Value, stamp: Stamp, claimant: Claimant) -> Result<Box<dyn Playbook>> {
        let marker = Marker::of(&self.table, &stamp);
        let notes = Owned { name: self.table.with_suffix(SUFFIX), kind: Kind::Table, stamp };
        Ok(Box::new(Notes { plan: self.0.clone(), notes, marker, claimant }))
    }
}

struct Notes {
    plan: Common,
    notes: Owned,
    marker: Owned,
    claimant: Claimant,
}

impl Notes {
    fn claim_step(&self) -> Claim {
        Claim::new(self.marker.clone(), self.claimant.clone())
    }
}

#[async_trait]
impl Playbook for Notes {
    fn plan(&self) -> &Common {
        &self.plan
    }

    fn summary(&self) -> Summary {
        Summary { goal: "a table with notes".to_owned(), ..Summary::default() }
    }

    fn steps(&self, phase: Phase, _: Reach) -> Steps {
        let (notes, marker) = (self.notes.clone(), self.marker.clone());
        let stamp = literal(notes.stamp.as_str());
        let sql = format!("CREATE TABLE {} (NOTE VARCHAR) COMMENT = {stamp}", notes.name);
        match phase {
            Phase::Baseline => steps![self.claim_step()],
            ANNOTATE => steps![Create { object: notes, sql }],
            Phase::Validate => steps![CountNotes(notes.name), OpenWindow::of(self.plan.observe)],
            Phase::RollingBack => steps![DropOwned(notes), DropOwned(marker)],
            Phase::Retiring => steps![DropOwned(marker)],
            _ => Steps::new(),
        }
    }

    fn warehouse(&self, _: Phase) -> &Ident {
        &self.plan.warehouse
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        let has_the_table = matches!(phase, Phase::Validate | Phase::Observe);
        has_the_table.then(|| Arc::new(CountNotes(self.notes.name.clone())) as _)
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        Ok(Sample { checks: vec![count_notes(cx, &self.notes.name).await?], ..Sample::default() })
    }

    async fn survey_way_back(&self, _: Context<'_>) -> Result<WayBack> {
        Ok(WayBack::default())
    }

    fn pauses_briefly(&self) -> bool {
        false
    }

    async fn restart_loads(&self, _: Context<'_>) -> Result<Steps> {
        Ok(Steps::new())
    }
}

/// Runs `has_notes`, which fails while the table of notes is empty.
struct CountNotes(ObjectName);

#[async_trait]
impl Step for CountNotes {
    fn name(&self) -> StepName {
        named!("count_notes", "count the rows of {}", self.0.name)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        Ok(Probe::judge(vec![count_notes(cx, &self.0).await?]))
    }
}

async fn count_notes(cx: Context<'_>, table: &ObjectName) -> Result<Finding> {
    let rows = cx.client.read(&format!("SELECT COUNT(*) AS NOTES FROM {table}")).await?;
    let notes = rows.single()?.count("NOTES")?;
    let finding = Finding::new(HAS_NOTES, format!("{notes} notes"), json!({ "notes": notes }));
    Ok(finding.fault_if(notes == 0, named!("no_notes", "nobody has written a note")))
}

const PLAN: &str = "
version: 1
kind: notes
table: SHOP.SALES.ORDERS
owner: LOADER
warehouse: LOAD_WH
operator: on-call
window: any
observe: 0 seconds
";

#[rstest::rstest]
#[case::rolled_back(false, "Rolled back")]
#[case::retired(true, "Migrated, signed off and retired; 1 check waived")]
#[tokio::test]
async fn it_stops_at_its_own_check_and_goes_on_to_either_end(
    #[case] retires: bool,
    #[case] verdict: &str,
) {
    let (world, kinds) = (World::on_v1().await, Kinds(vec![&KIND]));
    let file = kinds.parse_plan("notes.yaml", PLAN).unwrap();
    let controller = Controller { kinds, ..world.controller().await };
    let (table, yes) = (world.table(), &|_: &ObjectName, _: &str| Ok(()));

    let stopped = controller.apply(&file, ApplyOptions::default(), yes).await;
    assert!(matches!(stopped, Err(Error::ChecksFailed(checks)) if checks == [HAS_NOTES]));
    controller.waive(table, HAS_NOTES, "it is new", "none").await.unwrap();
    controller.resume(table).await.unwrap();
    assert!(controller.observe(table).await.unwrap().sample.healthy);
    if retires {
        controller.sign_off(table, None).await.unwrap();
        controller.retire(table, yes).await.unwrap();
    } else {
        controller.rollback(table, None, yes).await.unwrap();
    }

    assert_eq!(world.try_sql("SELECT * FROM ORDERS_NOTES").await.is_ok(), retires);
    let record =
        Record::read(&controller.ledger, Filter::default(), None).await.unwrap().markdown();
    assert!(record.contains(verdict) && record.contains("annotate"), "{record}");
}
