//! What a rollback finds out before it changes anything, the state included.

use super::{Capture, Error, Finding, Mismatch, Progress, Result, Runner, failed};

#[derive(Default)]
pub struct WayBack {
    pub mismatches: Vec<Mismatch>,
    /// What the operator must mend first.
    pub obstacles: Vec<String>,
    /// What they may also waive.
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
            Err(Error::Refused(obstacle)) => self.obstacles.push(obstacle),
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}

impl Runner<'_, '_> {
    /// Fails with every obstacle to a rollback, or else shows and journals the warnings.
    pub async fn clear_the_way_back(&mut self) -> Result<()> {
        const STEP: &str = "look at the way back";
        self.report(Progress::Working(STEP));
        self.tag(STEP);
        let WayBack { mut mismatches, obstacles, findings, warnings } =
            self.playbook.survey_way_back(self.context()).await?;
        let failed = failed(&self.record(STEP, findings).await?);
        let table = &self.journal.table;
        if !mismatches.is_empty() {
            let expected = "nothing in the way of a rollback";
            mismatches.extend(obstacles.iter().map(|found| Mismatch::new(table, expected, found)));
            return Err(Error::Unidentified(mismatches));
        }
        if !obstacles.is_empty() {
            return Err(Error::Refused(format!(
                "a rollback would lose or break something, so {table} stays as it is:\n  {}",
                obstacles.join("\n  ")
            )));
        }
        if !failed.is_empty() {
            return Err(Error::ChecksFailed(failed));
        }
        for warning in warnings {
            let capture = Capture::new("warning before the rollback", warning, &true)?;
            self.capture(STEP, &[Capture { is_warning: true, ..capture }]).await?;
        }
        Ok(())
    }
}
