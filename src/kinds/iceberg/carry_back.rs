//! Whether the native table can take all that has been written since the promotion, and how.

use super::tally::{COPY, Json, NATIVE};
use super::types::Mapping;
use super::{Conversion, check};
use crate::engine::{Context, WayBack};
use crate::error::Result;
use crate::journal::{CaptureKey, named};
use crate::steps::governance::{Metadata, exemption};
use crate::warehouse::{Client, ObjectName, list, tally};

/// Captured before the native table is rewritten.
pub const CARRYING_BACK: CaptureKey<bool> = named!("carrying_back", "carrying back");

impl Conversion {
    /// What would keep the copy's rows from being carried back, or be lost by it.
    pub async fn look_at_the_rows(&self, cx: Context<'_>, way_back: &mut WayBack) -> Result<()> {
        let (client, tables) = (cx.client, self.table_names(cx).await?);
        let [native, copy] = &tables;
        let (old, new) = (self.metadata(client, native).await?, self.metadata(client, copy).await?);
        let obstacles = &mut way_back.obstacles;
        let unprotected = new.policies.iter().filter(|policy| !old.policies.contains(policy));
        obstacles
            .extend(unprotected.map(|policy| format!("{native} lacks the {policy}; attach it")));
        let changed = self.changed_columns(&new);
        if !changed.is_empty() {
            obstacles.extend(changed);
            return Ok(());
        }

        let seal = self.seal(cx.replay)?;
        let is_written = async |table, side| match &seal {
            Some(seal) => self.is_written(client, table, side, seal).await,
            None => Ok(true),
        };
        if !is_written(copy, COPY).await? {
            if is_written(native, NATIVE).await? {
                let warning =
                    format!("{native} has been written, and readers will see those writes");
                way_back.warnings.push(warning);
            }
            return Ok(());
        }
        for policy in
            exemption::masking_policies_in_effect(client, &[old.policies, new.policies].concat())
                .await?
        {
            obstacles
                .push(format!("the {policy} may mask the rows to carry back; exempt the owner"));
        }
        let tally = self.tally(client, &tables, Json::Respelt).await?;
        if let hidden @ 1.. = tally.hidden_rows() {
            obstacles
                .push(format!("a policy hides {hidden} rows from the owner; exempt the owner"));
        }
        obstacles.extend(self.misfits(client, copy).await?);
        // Overwriting the native table loses what dropping it would, so the same checks guard it.
        let is_our_write = cx.replay.has_captured(&CARRYING_BACK);
        if !tally.is_within_the_other(NATIVE) && !is_our_write && is_written(native, NATIVE).await?
        {
            way_back.findings =
                self.run_checks(cx, &[check::COMPANION, check::RECONCILIATION]).await?;
            way_back.findings[0].detail += &format!(
                "; both tables have been written since the promotion, and a rollback overwrites \
                 {native}. Move its changes to {copy} first"
            );
        }
        Ok(())
    }

    fn changed_columns(&self, copy: &Metadata) -> Vec<String> {
        let is_known = |name| self.mappings.iter().any(|mapping| mapping.name() == name);
        let added = copy.columns.iter().filter(|column| !is_known(&column.name));
        let is_intact =
            |it: &&Mapping| copy.column(it.name()).is_some_and(|found| it.is_met_by(found));
        let altered = self.mappings.iter().filter(|mapping| !is_intact(mapping));
        (added.map(|it| format!("{} is a new column; save its values and drop it", it.name)))
            .chain(altered.map(|it| {
                format!("{} is no longer a column of {}; put it back", it.name(), it.target)
            }))
            .collect()
    }

    async fn misfits(&self, client: &Client, copy: &ObjectName) -> Result<Vec<String>> {
        let picky: Vec<_> = self.mappings.iter().filter(|it| !it.misfits().is_empty()).collect();
        if picky.is_empty() {
            return Ok(Vec::new());
        }
        let counts = picky
            .iter()
            .enumerate()
            .map(|(n, mapping)| format!("{} AS MISFITS{n}", tally(mapping.misfits().join(" OR "))));
        let rows = client.read(&format!("SELECT {} FROM {copy}", list(counts))).await?;
        let mut found = Vec::new();
        for (n, mapping) in picky.iter().enumerate() {
            if let count @ 1.. = rows.single()?.count(&format!("MISFITS{n}"))? {
                found.push(format!(
                    "{count} values do not fit the native column {}; mend them",
                    mapping.column
                ));
            }
        }
        Ok(found)
    }

    /// One atomic statement that applies the copy's inserts, updates and deletes to the native
    /// table. An unchanged value keeps its native form, with the digits and offset that the copy
    /// lacks.
    pub fn carry_back(&self) -> String {
        let (native, copy) = (&self.names.native, &self.names.table);
        let names = list(self.mappings.iter().map(Mapping::name));
        let head = format!("INSERT OVERWRITE INTO {native} ({names})");
        if !self.mappings.iter().any(Mapping::alters_values) {
            return format!("{head}\nSELECT {names} FROM {copy}");
        }
        let numbered = |side, table| {
            let values = self.values(side, Json::AsWritten);
            let pair = format!("HASH({})", list(self.identity(&values)));
            let nth =
                format!("ROW_NUMBER() OVER (PARTITION BY {pair} ORDER BY HASH({}))", list(values));
            format!("(SELECT {names}, {pair} AS CUTOVER_PAIR, {nth} AS CUTOVER_NTH FROM {table})")
        };
        let values = self.mappings.iter().map(|mapping| {
            let [old, new] = ["N", "I"].map(|side| format!("{side}.{}", mapping.name()));
            match mapping.alters_values() {
                true => {
                    format!("IFF({} = {new}, {old}, {})", mapping.forward(&old), mapping.back(&new))
                }
                false => new,
            }
        });
        format!(
            "{head}\nSELECT {}\nFROM {} AS I\nLEFT JOIN {} AS N\n\
             ON I.CUTOVER_PAIR = N.CUTOVER_PAIR AND I.CUTOVER_NTH = N.CUTOVER_NTH",
            list(values),
            numbered(COPY, copy),
            numbered(NATIVE, native)
        )
    }
}
