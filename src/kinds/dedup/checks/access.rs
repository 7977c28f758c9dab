//! Whether readers can read the view, and nothing behind it.

use crate::catalog::{self, Kind, Policy};
use crate::engine::Context;
use crate::error::Result;
use crate::journal::{Check, Finding, named};
use crate::kinds::dedup::mechanism::Shield;
use crate::kinds::dedup::{Migration, phase};
use crate::steps::{Internals, ReadTrials, captured_readers, check_readers};
use crate::warehouse::Client;

impl Migration {
    pub(super) async fn readers(&self, cx: Context<'_>, trials: &ReadTrials) -> Result<Finding> {
        let (shape, name) = (&self.baseline.shape, &self.names.table);
        let owed = captured_readers(cx.replay)?.unwrap_or_else(|| shape.reader_grants());
        check_readers(cx.client, Kind::View, name, &owed, &shape.readers, trials).await
    }

    pub fn internals(&self) -> Internals<'_> {
        Internals {
            plan: &self.plan,
            names: self
                .names
                .internal()
                .into_iter()
                .chain(self.descent.superseded_names())
                .collect(),
            readers: &self.baseline.shape.readers,
            original: &self.names.raw,
            keepers: &self.neighbours().keepers,
        }
    }

    pub(super) async fn internals_denied(
        &self,
        cx: Context<'_>,
        trials: &ReadTrials,
    ) -> Result<Finding> {
        const ID: Check = Check::INTERNALS_DENIED;
        if !cx.replay.is_past(phase::VIEW) {
            return Ok(Finding::not_applicable(
                ID,
                "readers keep the raw table until the view is in place",
            ));
        }
        let mut finding = self.internals().check(cx.client, trials).await?;
        let policies = catalog::policies(cx.client, Kind::Table, &self.names.raw).await?;
        for policy in self.bypassed(cx.client, policies).await? {
            let raw = &self.names.raw.name;
            let fault = named!(
                "policy_bypassed",
                "{} has the {}, and the dynamic table gets round it for every reader",
                raw,
                policy
            );
            finding = finding.fault_if(true, fault);
        }
        Ok(finding)
    }

    /// Those of the raw table's `policies` that are new, and that readers do not meet either.
    pub async fn bypassed(
        &self,
        client: &Client,
        mut policies: Vec<Policy>,
    ) -> Result<Vec<Policy>> {
        policies.retain(|policy| !self.governance().table.policies.contains(policy));
        let holder = match self.mechanism().shield() {
            Shield::DynamicTable => (Kind::DynamicTable, &self.names.dynamic_table),
            Shield::View => (Kind::View, &self.names.table),
            Shield::RawTable => return Ok(policies),
        };
        if !policies.is_empty() {
            let met = catalog::policies(client, holder.0, holder.1).await?;
            policies.retain(|policy| !met.contains(policy));
        }
        Ok(policies)
    }
}
