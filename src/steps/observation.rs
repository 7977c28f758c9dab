//! What a validated migration records, for later health samples to compare with.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::catalog::{self, Kind, Scope};
use crate::engine::{Context, Probe, Step};
use crate::error::Result;
use crate::journal::{CaptureKey, Check, Finding, Phase, StepName, WINDOW_ENDS, named};
use crate::secrets::masked;
use crate::warehouse::{Client, ObjectName};

/// Starts the observation window, by the server's clock.
pub struct OpenWindow {
    pub length: Duration,
    /// The earliest that it may end.
    pub not_before: Option<DateTime<Utc>>,
}

impl OpenWindow {
    pub fn of(length: Duration) -> Self {
        Self { length, not_before: None }
    }
}

#[async_trait]
impl Step for OpenWindow {
    fn name(&self) -> StepName {
        named!("open_window", "open the observation window")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.window_ends().is_some() {
            return Ok(Probe::Done);
        }
        let now = cx.client.now().await?.trunc_subsecs(0);
        let ends = TimeDelta::from_std(self.length).ok().and_then(|it| now.checked_add_signed(it));
        let ends = ends.unwrap_or(DateTime::<Utc>::MAX_UTC).max(self.not_before.unwrap_or(now));
        Probe::capture(cx.replay, &WINDOW_ENDS, format!("observation lasts until {ends}"), &ends)
    }
}

/// Lines of fact that later runs compare as text. Rewording one would show as drift in every
/// migration under observation.
const DEFINITIONS: CaptureKey<BTreeSet<String>> = named!("definitions", "definitions");
const HAS_SQL: &str = "has SQL with the hash";
const REFRESHES: &str = "refreshes within";

/// Records the definitions and grants of these objects, once. The `drift` check compares with that
/// record to see whether they have changed.
pub struct WatchedDefinitions {
    pub relations: Vec<ObjectName>,
    pub pipes: Vec<ObjectName>,
}

impl WatchedDefinitions {
    /// One statement of fact a line, so that a difference reads as what has changed.
    async fn read(&self, client: &Client) -> Result<BTreeSet<String>> {
        let mut lines = BTreeSet::new();
        let mut state = |name: &ObjectName, facts: Vec<String>| {
            lines.extend(facts.iter().map(|fact| masked(&format!("{} {fact}", name.name))));
        };
        for name in &self.relations {
            if let Some((kind, columns)) = catalog::relation(client, name).await? {
                state(name, columns.iter().map(|it| format!("has the column {it}")).collect());
                state(name, settings(client, kind, name).await?);
                state(name, grants(client, kind, name).await?);
            }
        }
        for name in &self.pipes {
            if let Some(pipe) = catalog::pipes(client, Scope::Named(name)).await?.pop() {
                state(name, vec![defined_by(&pipe.definition)]);
                state(name, grants(client, Kind::Pipe, name).await?);
            }
        }
        Ok(lines)
    }

    pub async fn drift(&self, cx: Context<'_>) -> Result<Finding> {
        const ID: Check = Check::DRIFT;
        let Some(then) = cx.replay.captured(&DEFINITIONS)? else {
            return Ok(Finding::inconclusive(
                ID,
                named!("nothing_recorded", "no definitions were recorded"),
            ));
        };
        let mut then = BTreeSet::from_iter(then.iter().map(|fact| masked(fact)));
        let (mut now, mut watched) = (self.read(cx.client).await?, "definitions and grants");
        // Grants and comments are their owners' business once there is no way back to keep open.
        if cx.replay.phase() == Phase::Retired {
            let is_of_code = |fact: &String| fact.contains(HAS_SQL) || fact.contains(REFRESHES);
            [&mut then, &mut now].into_iter().for_each(|facts| facts.retain(is_of_code));
            watched = "SQL and schedules";
        }
        let objects = self.relations.len() + self.pipes.len();
        let examined = format!("the {watched} of {objects} objects, since validation");
        let finding = Finding::new(ID, examined, json!({ "facts": now.len() }));
        Ok(then.symmetric_difference(&now).fold(finding, |finding, fact| {
            let (fault, sign) = match now.contains(fact) {
                true => (named!("fact_added", "new: {}", fact), '+'),
                false => (named!("fact_removed", "no longer so: {}", fact), '-'),
            };
            finding.listing(fault, &format!("{sign} {}", fact.replace('\n', "\\n")))
        }))
    }
}

async fn settings(client: &Client, kind: Kind, name: &ObjectName) -> Result<Vec<String>> {
    let named = Scope::Named(name);
    Ok(match kind {
        Kind::View => {
            catalog::views(client, named).await?.iter().map(|view| defined_by(&view.text)).collect()
        }
        Kind::DynamicTable => (catalog::dynamic_tables(client, named).await?.iter())
            .flat_map(|table| {
                let (lag, warehouse) = (&table.target_lag, &table.warehouse);
                [defined_by(&table.text), format!("{REFRESHES} {lag} on {warehouse}")]
            })
            .collect(),
        _ => {
            let policies = catalog::policies(client, kind, name).await?;
            let tags = catalog::tags(client, name).await?;
            let policies = policies.iter().map(|policy| format!("has the {policy}"));
            policies.chain(tags.iter().map(|tag| format!("has the {tag}"))).collect()
        }
    })
}

fn defined_by(sql: &str) -> String {
    format!("{HAS_SQL} {}", hex::encode(&Sha256::digest(sql)[..6]))
}

async fn grants(client: &Client, kind: Kind, name: &ObjectName) -> Result<Vec<String>> {
    let grants = catalog::grants_on(client, &format!("{kind} {name}"), &name.database).await?;
    let owner = grants.owner.iter().map(|owner| format!("is owned by {owner}"));
    Ok(owner.chain(grants.others.iter().map(|grant| format!("grants {grant}"))).collect())
}

#[async_trait]
impl Step for WatchedDefinitions {
    fn name(&self) -> StepName {
        named!("record_definitions", "record the definitions and grants")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_captured(&DEFINITIONS) {
            return Ok(Probe::Done);
        }
        let summary = "recorded the definitions and grants, to tell if they drift".to_owned();
        Probe::capture(cx.replay, &DEFINITIONS, summary, &self.read(cx.client).await?)
    }
}
