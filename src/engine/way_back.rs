//! What a rollback finds out before it changes anything, even the migration's phase.

use super::{Capture, Progress, Runner};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{CaptureKey, Finding, StepName, failed, named};

#[derive(Default)]
pub struct WayBack {
    pub mismatches: Vec<Mismatch>,
    /// What the operator must mend first.
    pub obstacles: Vec<String>,
    /// Findings that the operator must mend or waive.
    pub findings: Vec<Finding>,
    /// What others have done that the rollback will undo or leave behind.
    pub warnings: Vec<String>,
}

impl WayBack {
    /// Notes a refusal or a mismatch, so that the survey can go on.
    pub fn attempt<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Unidentified(mismatches)) => self.mismatches.extend(mismatches),
            Err(Error::Refused(obstacle)) => self.obstacles.push(obstacle.to_string()),
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}

impl Runner<'_, '_> {
    /// Fails with every obstacle to a rollback, or else shows and journals the warnings.
    pub async fn clear_the_way_back(&mut self) -> Result<()> {
        const STEP: StepName = named!("survey_way_back", "look at the way back");
        const WARNING: CaptureKey<bool> = named!("rollback_warning", "warning before the rollback");
        self.report(Progress::Working(&STEP.words));
        self.tag(&STEP);
        let WayBack { mut mismatches, obstacles, findings, warnings } =
            self.playbook.survey_way_back(self.context()).await?;
        let failed = failed(&self.record(&STEP, findings).await?);
        let table = &self.journal.table;
        if !mismatches.is_empty() {
            let expected = "nothing in the way of a rollback";
            mismatches.extend(obstacles.iter().map(|found| Mismatch::new(table, expected, found)));
            return Err(Error::Unidentified(mismatches));
        }
        if !obstacles.is_empty() {
            return Err(Error::refused(format!(
                "a rollback would lose or break something, so {table} stays as it is:\n  {}",
                obstacles.join("\n  ")
            )));
        }
        if !failed.is_empty() {
            return Err(Error::ChecksFailed(failed));
        }
        for warning in warnings {
            self.capture(&STEP, &[Capture::warning(&WARNING, warning)?]).await?;
        }
        Ok(())
    }
}
