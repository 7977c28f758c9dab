//! Handing what one migration knows on to the amendment that follows it.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use uuid::Uuid;

use super::{Found, Replay};
use crate::error::Result;
use crate::journal::{CaptureKey, Captured, Check, Inheritance, InheritedFinding, Phase, Waiver};

/// What of a migration's journal still holds for its amendment.
#[derive(Default)]
pub struct Bequest {
    captures: Vec<Captured>,
    /// The checks whose findings and waivers are of something that the amendment replaces.
    pub outdated: Vec<Check>,
    /// Whether no waiver is handed on, because others are to approve from now on.
    pub voids_waivers: bool,
}

impl Bequest {
    /// Hands on the latest value under `key`, if there is one.
    pub fn add<T: Serialize + DeserializeOwned>(
        &mut self,
        replay: &Replay,
        key: &CaptureKey<T>,
    ) -> Result<()> {
        if let Some(value) = replay.captured(key)? {
            self.captures.push(Captured::new(key, &value)?);
        }
        Ok(())
    }
}

impl Replay {
    /// What the amendment of this `migration` starts with.
    pub fn hand_down(&self, migration: Uuid, bequest: Bequest) -> Result<Inheritance> {
        let Bequest { captures, outdated, voids_waivers } = bequest;
        let mut findings = Vec::new();
        for found in self.findings.values().filter(|it| !outdated.contains(&it.finding.id)) {
            let finding = serde_json::from_value(json!(found.finding))?;
            findings.push(InheritedFinding { finding, is_from_a_sample: found.is_from_a_sample });
        }
        // A check that could not run gets another chance, and so needs another waiver.
        let waivers = self.waivers.values().filter_map(Waiver::of_seen_faults);
        let waivers = waivers.filter(|it| !voids_waivers && !outdated.contains(&it.check));
        let waivers = serde_json::from_value(json!(Vec::from_iter(waivers)))?;
        Ok(Inheritance { migration, captures, findings, waivers })
    }

    pub(super) fn take_over(&mut self, inheritance: Inheritance, at: DateTime<Utc>) -> Result<()> {
        let Inheritance { migration, captures, findings, waivers } = inheritance;
        self.amends = Some(migration);
        captures.iter().try_for_each(|captured| self.keep(captured, at))?;
        for InheritedFinding { finding, is_from_a_sample } in findings {
            let check = self.check_named(&finding.id)?;
            let (finding, phase) = (finding.of_check(check), Phase::Observe);
            self.findings.insert(check.id, Found { finding, is_from_a_sample, phase, run: 0 });
        }
        waivers.into_iter().for_each(|waiver| self.accept(waiver));
        Ok(())
    }
}
