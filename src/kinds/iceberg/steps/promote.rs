//! Giving the copy the name, and never leaving a stale one under it.
//!
//! Nothing can lock a table against writers that we were only told are stopped. So the native table
//! is looked at before the checks, before the swap, and once more after it, when no write can reach
//! it by the old name.

use async_trait::async_trait;
use serde::Deserialize;

use super::copy::before_the_fill;
use super::name::{Holder, Places};
use crate::catalog::{self, Object};
use crate::engine::{Capture, Context, Probe, Replay, Step};
use crate::error::{Error, Result};
use crate::files::save_load_history_then;
use crate::journal::{CaptureKey, Check, Phase, StepName, named};
use crate::kinds::iceberg::tally::{COPY, Json, NATIVE, Tally};
use crate::kinds::iceberg::{Conversion, Iceberg, copy_number};
use crate::warehouse::{WarehouseError, code};

/// Captured once the copy has the name, and the native table has been seen to be unwritten.
const PROMOTED: CaptureKey<bool> = named!("promoted", "promoted");

/// The key of the seal: the last tally that showed the two tables to hold the same rows.
fn seal_key(replay: &Replay) -> CaptureKey<Tally> {
    named!("seal", "seal, copy {}", copy_number(replay))
}

/// Captured just before the swap, after which others may have written to the copy.
fn exposed_key(replay: &Replay) -> CaptureKey<bool> {
    named!("exposed", "exposed, copy {}", copy_number(replay))
}

/// The seals of the table's earlier conversions.
pub fn earlier_seals(replay: &Replay) -> Result<Vec<Tally>> {
    replay.earlier_captures_like(&seal_key(replay))
}

impl Conversion {
    pub fn seal(&self, replay: &Replay) -> Result<Option<Tally>> {
        replay.captured(&seal_key(replay))
    }

    pub fn reseal(&self, replay: &Replay, tally: &Tally) -> Result<Probe> {
        let summary = format!("the two tables are in step, at {} rows", tally.sides[COPY].rows);
        Probe::capture(replay, &seal_key(replay), summary, tally)
    }

    /// Checks that the two tables still hold the same rows, and gives None if they do not.
    /// Otherwise it gives Done, or a new seal to record if either has had a commit.
    pub async fn keep_sealed(&self, cx: Context<'_>, json: Json) -> Result<Option<Probe>> {
        let (tables, seal) = (self.table_names(cx).await?, self.seal(cx.replay)?);
        let mut tokens = Vec::new();
        for table in &tables {
            tokens.push(catalog::last_change(cx.client, table).await?);
        }
        if seal.is_some_and(|seal| seal.sides.iter().map(|side| &side.token).eq(&tokens)) {
            return Ok(Some(Probe::Done));
        }
        let tally = self.tally(cx.client, &tables, json).await?;
        let is_in_step = tally.is_equal() && tally.hidden_rows() == 0;
        is_in_step.then(|| self.reseal(cx.replay, &tally)).transpose()
    }

    pub fn is_promoted(&self, replay: &Replay) -> Result<bool> {
        let by_a_lost_ledger = self.plan.promotes() && replay.reached().has_begun(Phase::Observe);
        Ok(replay.has_captured(&PROMOTED) || by_a_lost_ledger)
    }

    /// Whether others may have used the copy. A ledger too old to have the `exposed` capture is
    /// refused by the marker, unless the operator has overruled that.
    fn was_exposed(&self, replay: &Replay, copy: &Object) -> Result<bool> {
        let is_unmarked = !self.is_marked(copy) && self.adopted().is_none();
        let is_a_companion = !self.plan.promotes() && self.seal(replay)?.is_some();
        Ok(copy.name == self.names.table
            || is_unmarked
            || is_a_companion
            || replay.lost_ledger.is_some()
            || replay.has_captured(&exposed_key(replay)))
    }

    /// Whether others have written to the copy, and the native table does not have the same rows.
    pub async fn has_writes_of_its_own(&self, cx: Context<'_>) -> Result<bool> {
        let Places { native, copy: Some(copy), .. } = self.places(cx).await? else {
            return Ok(false);
        };
        if !self.was_exposed(cx.replay, &copy)? {
            return Ok(false);
        }
        if let Some(seal) = self.seal(cx.replay)?
            && !self.is_written(cx.client, &copy.name, COPY, &seal).await?
        {
            return Ok(false);
        }
        match self.tally(cx.client, &[native, copy.name], Json::Respelt).await {
            // The comparison fails if someone has changed the copy's columns.
            Err(Error::Warehouse(WarehouseError::Sql(error))) if error.code != code::CANCELLED => {
                Ok(true)
            }
            tally => tally.map(|tally| !tally.is_equal() || tally.hidden_rows() > 0),
        }
    }

    /// Why the run stops, once the native table has the name and the copy is out of step with it.
    async fn stale_copy_error(&self, cx: Context<'_>) -> Result<Error> {
        let (table, copy) = (&self.names.table, &self.names.iceberg);
        if self.has_writes_of_its_own(cx).await? {
            return Ok(Error::refused(format!(
                "someone wrote to {copy} while it had the name, and a fresh copy would lose that. \
                 {table} is the native table again"
            ))
            .with_hint(format!(
                "Stop that writer, move its rows to {table}, drop {copy}, and resume"
            )));
        }
        let reason = format!(
            "{table} or {copy} has been written since the copy, so the copy is stale and does not \
             have the name. Stop that writer; resuming copies again"
        );
        Ok(Error::GoBack { reason, at_once: false })
    }
}

/// Stops the run if the native table has been written since the fill and differs from the copy. It
/// runs before the checks, so that no waiver can cover such a write.
pub struct RequireCurrent(pub Iceberg);

#[async_trait]
impl Step for RequireCurrent {
    fn name(&self) -> StepName {
        named!("require_current", "look for writes since the copy")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (conversion, key) = (&self.0, before_the_fill(cx.replay));
        let then: Option<[String; 2]> = cx.replay.captured(&key)?;
        let now = catalog::last_change(cx.client, &conversion.names.table).await?;
        if conversion.seal(cx.replay)?.is_some() || then.is_some_and(|it| it[NATIVE] == now) {
            return Ok(Probe::Done);
        }
        match conversion.tally(cx.client, &conversion.table_names(cx).await?, Json::AsWritten).await
        {
            // The columns do not match. The checks will fail too, and say what is wrong.
            Err(Error::Warehouse(WarehouseError::Sql(error))) if error.code != code::CANCELLED => {
                Ok(Probe::Done)
            }
            Err(error) => Err(error),
            Ok(tally) if tally.is_equal() => {
                let summary = "the copy has the table's rows".to_owned();
                Probe::capture(cx.replay, &key, summary, &tally.sides.map(|side| side.token))
            }
            Ok(_) => Err(conversion.stale_copy_error(cx).await?),
        }
    }
}

/// Records the tally that the checks made of both tables, which is called the seal. Later steps
/// compare a table with the seal to tell whether it has been written.
pub struct Seal(pub Iceberg);

#[async_trait]
impl Step for Seal {
    fn name(&self) -> StepName {
        named!("seal", "seal the validated copy")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        match cx.replay.finding(Check::ROW_COUNT) {
            Some(finding) if self.0.seal(cx.replay)?.is_none() => {
                self.0.reseal(cx.replay, &Tally::deserialize(&finding.evidence)?)
            }
            _ => Ok(Probe::Done),
        }
    }
}

/// Renames the native table to `X_NATIVE` and gives the copy its name, if the two still hold the
/// same rows. It must run only while the native table has the name.
pub struct Promote(pub Iceberg);

#[async_trait]
impl Step for Promote {
    fn name(&self) -> StepName {
        named!(
            "promote",
            "rename the table to {} and put the copy in its place",
            self.0.names.native.name
        )
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.promotion()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let conversion = &self.0;
        match conversion.keep_sealed(cx, Json::AsWritten).await? {
            Some(Probe::Done) => {}
            Some(capture) => return Ok(capture),
            None => return Err(conversion.stale_copy_error(cx).await?),
        }
        let summary = "neither table has been written since validation".to_owned();
        let exposed = Capture::new(&exposed_key(cx.replay), summary, &true)?;
        let exposed = exposed.into_milestone().unless_known(cx.replay);
        if !exposed.is_done() {
            return Ok(exposed);
        }
        save_load_history_then(&conversion.feeds, cx, conversion.promotion()).await
    }
}

/// Confirms the promotion if the native table is unwritten, and otherwise gives it the name back. A
/// write can slip in just before the swap, and the copy would lack it.
pub struct ConfirmPromotion(pub Iceberg);

#[async_trait]
impl Step for ConfirmPromotion {
    fn name(&self) -> StepName {
        named!("look_for_writes", "look for writes to {}", self.0.names.native.name)
    }

    fn needs_approval(&self) -> bool {
        false
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (conversion, native) = (&self.0, &self.0.names.native);
        if conversion.is_promoted(cx.replay)? {
            return Ok(Probe::Done);
        }
        let (Holder::Copy, Some(seal)) =
            (conversion.places(cx).await?.holder, conversion.seal(cx.replay)?)
        else {
            return Err(conversion.stale_copy_error(cx).await?);
        };
        if conversion.is_written(cx.client, native, NATIVE, &seal).await? {
            return save_load_history_then(&conversion.feeds, cx, conversion.demotion()).await;
        }
        let summary = format!("{} has not been written since the copy", native.name);
        Probe::capture(cx.replay, &PROMOTED, summary, &true)
    }
}
