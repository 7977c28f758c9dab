//! Whether the view keeps the rows that the same table keeps in the account that is being left.
//!
//! The rows are compared day by day, going by the day in their file's name.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::Sides;
use crate::catalog::Column;
use crate::compare::{Comparison, Digest, Groups, Method, Side};
use crate::error::{Error, Result};
use crate::journal::{Check, Fault, Finding, named};
use crate::kinds::dedup::legacy::LegacyTable;
use crate::kinds::dedup::plan::Legacy;
use crate::kinds::dedup::{Migration, check, names_of};
use crate::warehouse::{Client, Ident, list, literal};

const ID: Check = check::LEGACY;
const DAYS_NAMED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Equal,
    StillLoading,
    OnlyInLegacy,
    OnlyHere,
    OtherKeys,
    OtherFiles,
    OtherPayload,
}

impl Verdict {
    /// The hashes are of the keys, of the keys with their files, and of whole rows.
    fn of([here, there]: &[Digest; 2]) -> Self {
        match here.hashes.iter().zip(&there.hashes).position(|(a, b)| a != b) {
            _ if here == there => Self::Equal,
            _ if here.rows == 0 => Self::OnlyInLegacy,
            _ if there.rows == 0 => Self::OnlyHere,
            Some(1) => Self::OtherFiles,
            Some(2) => Self::OtherPayload,
            _ => Self::OtherKeys,
        }
    }

    fn fault(self) -> Option<Fault> {
        match self {
            Self::Equal | Self::StillLoading => None,
            Self::OnlyInLegacy => {
                Some(named!("days_only_in_legacy", "days that only the legacy table has"))
            }
            Self::OnlyHere => Some(named!("days_only_here", "days that the legacy table lacks")),
            Self::OtherKeys => Some(named!("other_keys", "days with other keys")),
            Self::OtherFiles => {
                Some(named!("other_files", "days with the same key from another file or row"))
            }
            Self::OtherPayload => Some(named!("other_payload", "days with another payload")),
        }
    }
}

#[derive(Serialize)]
struct Day {
    /// None for the files whose name has no day.
    day: Option<String>,
    rows: u64,
    legacy_rows: u64,
    verdict: Verdict,
}

struct DayByDay<'a> {
    migration: &'a Migration,
    here: &'a Client,
    there: LegacyTable,
    /// A row's day, as an expression.
    day: String,
}

impl Migration {
    pub(super) async fn legacy_agrees(
        &self,
        client: &Client,
        legacy: &Legacy,
        sides: Sides,
    ) -> Result<Finding> {
        let there = match LegacyTable::open(client, &self.plan, legacy, &self.baseline.shape).await
        {
            Err(Error::Refused(cause)) => return Ok(Finding::unable(ID, &cause.to_string())),
            opened => opened?,
        };
        let file = &self.plan.dedup.columns.file;
        let day =
            format!("REGEXP_SUBSTR(SPLIT_PART({file}, '/', -1), {})", literal(&legacy.day_pattern));
        DayByDay { migration: self, here: client, there, day }.run(legacy, &sides).await
    }
}

impl DayByDay<'_> {
    async fn run(&self, legacy: &Legacy, sides: &Sides) -> Result<Finding> {
        let survivors = format!("(SELECT * FROM {} WHERE {})", legacy.table, self.there.survives);
        let mut rows = [sides.view.clone(), survivors];
        let mut groups = self.digests(&rows).await?;
        let loading = self.days_still_loading(legacy, &groups).await?;
        let verdict = |day: &Option<String>, digests| match day {
            Some(day) if loading.contains(day) => Verdict::StillLoading,
            _ => Verdict::of(digests),
        };
        let mut days: Vec<_> = (groups.digests.iter())
            .map(|(day, digests @ [here, there])| Day {
                day: day.clone(),
                rows: here.rows,
                legacy_rows: there.rows,
                verdict: verdict(day, digests),
            })
            .collect();
        let mut query_ids = std::mem::take(&mut groups.query_ids);

        let is_faulty = |day: &&mut Day| day.verdict.fault().is_some();
        if self.there.can_be_ranked && days.iter_mut().any(|day| is_faulty(&day)) {
            rows = self.as_before(&loading, legacy, sides);
            let earlier = self.digests(&rows).await?;
            for day in days.iter_mut().filter(is_faulty) {
                day.verdict = earlier.digests.get(&day.day).map_or(day.verdict, Verdict::of);
            }
            query_ids.extend(earlier.query_ids);
        }

        let faulty: Vec<_> = days.iter().filter(|day| day.verdict.fault().is_some()).collect();
        let mut finding = judge(legacy, &days, json!({ "days": days, "query_ids": query_ids }));
        if !faulty.is_empty() {
            let among =
                self.is_among(faulty.iter().map(|day| day.day.as_deref().unwrap_or_default()));
            let rows = rows.map(|rows| format!("{rows} WHERE {among}"));
            let samples = self.comparison(&rows).run(Method::Digest).await?.samples;
            finding.samples =
                samples.iter().map(|sample| sample.describe(["the view", "legacy"])).collect();
        }
        Ok(finding)
    }

    fn comparison(&self, rows: &[String; 2]) -> Comparison<'_> {
        let (columns, file) = (&self.there.compared, &self.migration.plan.dedup.columns.file);
        // The accounts may keep the same file under different paths.
        let values = list(columns.iter().map(|Column { name, .. }| match name == file {
            true => format!("SPLIT_PART({name}, '/', -1) AS {name}"),
            false => name.to_string(),
        }));
        let side = |client, rows| Side { client, rows: format!("(SELECT {values} FROM {rows})") };
        Comparison {
            sides: [side(self.here, &rows[0]), side(&self.there.client, &rows[1])],
            columns: columns.clone(),
            key: self.migration.key().columns(),
            ignored_keys: None,
        }
    }

    async fn digests(&self, rows: &[String; 2]) -> Result<Groups> {
        let (key, roles) = (self.migration.key().columns(), &self.migration.plan.dedup.columns);
        let mut origin: Vec<Ident> = names_of(&self.there.compared);
        origin.retain(|name| key.contains(name) || [&roles.file, &roles.file_row].contains(&name));
        Ok(self.comparison(rows).digests(&self.day, &[key, origin]).await?)
    }

    /// The newest day of the side that is behind, all later days, and days with rows that the
    /// legacy account's V1 has yet to process.
    async fn days_still_loading(&self, legacy: &Legacy, groups: &Groups) -> Result<Vec<String>> {
        let days =
            || groups.digests.iter().filter_map(|(day, digests)| Some((day.as_ref()?, digests)));
        let newest = |side: usize| {
            days().filter(|(_, digests)| digests[side].rows > 0).map(|(day, _)| day).max()
        };
        let horizon = newest(0).min(newest(1));
        let recent =
            days().map(|(day, _)| day).filter(|day| horizon.is_some_and(|first| *day >= first));
        let sql = format!(
            "SELECT DISTINCT {} AS FILE_DAY FROM {} WHERE ({}) IS NULL",
            self.day, legacy.table, self.there.survives
        );
        let unprocessed = self.there.client.read(&sql).await?.cells.into_iter().flatten().flatten();
        Ok(recent.cloned().chain(unprocessed).collect())
    }

    /// Both sides as they were before the days that are still loading. A correction that has
    /// reached only one side moves its key out of an older day there, and must not count as a
    /// fault.
    fn as_before(&self, loading: &[String], legacy: &Legacy, sides: &Sides) -> [String; 2] {
        let (migration, is_late) =
            (self.migration, self.is_among(loading.iter().map(String::as_str)));
        let here = migration.owed_rows(&format!("{} WHERE NOT {is_late}", sides.raw));
        let there = format!(
            "SELECT * FROM (SELECT *, BOOLOR_AGG({is_late}) OVER (PARTITION BY {}) AS CUTOVER_CORRECTED FROM {}) \
             WHERE NOT {is_late} QUALIFY IFF(CUTOVER_CORRECTED, NOT ({} > 1{}), {})",
            migration.key(),
            legacy.table,
            migration.rank(""),
            migration.or_is_a_delete(),
            self.there.survives
        );
        [here, format!("({there})")]
    }

    /// The empty text stands for no day.
    fn is_among<'d>(&self, days: impl Iterator<Item = &'d str>) -> String {
        match list(days.map(literal)) {
            days if days.is_empty() => "FALSE".to_owned(),
            days => format!("(COALESCE({}, '') IN ({days}))", self.day),
        }
    }
}

fn judge(legacy: &Legacy, days: &[Day], evidence: serde_json::Value) -> Finding {
    let mut by_verdict = BTreeMap::<_, Vec<_>>::new();
    for day in days {
        by_verdict.entry(day.verdict).or_default().push(day.day.as_deref().unwrap_or("no day"));
    }
    let named = |days: &[&str]| match days.len().checked_sub(DAYS_NAMED) {
        Some(more @ 1..) => format!("{} and {more} more", list(&days[..DAYS_NAMED])),
        _ => list(days),
    };
    let compared: Vec<_> = days.iter().filter(|day| day.verdict != Verdict::StillLoading).collect();
    let mut examined = format!(
        "compared {} rows in {} days with {} through `{}`",
        compared.iter().map(|day| day.rows).sum::<u64>(),
        compared.len(),
        legacy.table,
        legacy.connection
    );
    if let Some(loading) = by_verdict.get(&Verdict::StillLoading) {
        examined += &format!("; left out as still loading: {}", named(loading));
    }
    let mut finding = Finding::new(ID, examined, evidence).fault_if(
        compared.iter().all(|day| day.day.is_none()),
        named!("no_finished_day", "no finished day was found; check `day_pattern`"),
    );
    for (verdict, days) in &by_verdict {
        if let Some(fault) = verdict.fault() {
            finding = finding.faults(days.len() as u64, fault);
            finding.detail += &format!(" ({})", named(days));
        }
    }
    finding
}
