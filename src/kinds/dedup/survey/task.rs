//! What a task's code does to the table, and whether that is deduplication and nothing more.

use std::collections::BTreeSet;

use crate::catalog::text::Code;
use crate::catalog::{self, Job, Users};
use crate::contract::Plan;
use crate::error::Result;
use crate::kinds::dedup::plan::DedupPlan;
use crate::kinds::dedup::{Names, names_of};
use crate::warehouse::{Client, Ident, ObjectName, code};

const CREATES: &[&str] =
    &["CREATE TABLE", "REPLACE TABLE", "TRANSIENT TABLE", "TABLE IF NOT EXISTS"];

/// A task's statements, seen from the plan's table.
pub struct Work<'a> {
    plan: &'a DedupPlan,
    /// The table's name before the migration and after it.
    names: [ObjectName; 2],
    statements: Vec<Code>,
}

impl<'a> Work<'a> {
    pub fn of(job: &Job, plan: &'a DedupPlan) -> Self {
        Self {
            plan,
            names: [plan.table.clone(), Names::of(plan).raw],
            statements: job.statements(),
        }
    }

    pub fn removes_rows(&self) -> bool {
        let words = ["DELETE", "TRUNCATE", "OVERWRITE", "REPLACE", "SWAP"];
        self.writes().any(|statement| words.iter().any(|word| statement.has(word)))
    }

    fn writes(&self) -> impl Iterator<Item = &Code> {
        self.statements.iter().filter(|it| self.names.iter().any(|name| it.writes(name)))
    }

    fn inserts(&self) -> impl Iterator<Item = &Code> {
        self.writes().filter(|it| {
            let has_any = |words: &[&str]| words.iter().any(|word| it.has(word));
            // Without a source of rows it is just a message, such as "nothing to insert into T".
            has_any(&["INSERT", "COPY", "CREATE"])
                && has_any(&["SELECT", "VALUES", "FROM", "CLONE"])
                || it.has("SWAP")
        })
    }

    /// Whether its inserts may only put back rows that it removed. A V1 that has no flag may take
    /// all rows out, and put the winners back.
    fn may_only_put_rows_back(&self) -> bool {
        let makes_rows_up = |it: &Code| it.has("VALUES") || it.has("COPY") || it.has("CLONE");
        self.removes_rows() && !self.inserts().any(makes_rows_up)
    }

    /// Whether an `UPDATE` or `MERGE` sets something other than V1's own columns.
    fn edits_values(&self) -> bool {
        let roles = &self.plan.dedup.columns;
        let is_v1s = |it: &Code| {
            [&roles.duplicate_flag, &roles.finished_at].iter().any(|c| it.mentions_column(c))
        };
        self.writes().any(|it| it.has("UPDATE") && !is_v1s(it))
    }

    async fn brings_rows(&self, client: &Client, users: &Users) -> Result<bool> {
        let inserts = self.inserts().next().is_some();
        let refreshes_a_pipe = self.statements.iter().any(|it| it.has("PIPE") && it.has("REFRESH"));
        Ok(refreshes_a_pipe
            || inserts && !self.may_only_put_rows_back()
            || (inserts || self.edits_values()) && self.reads_another_table(client, users).await?)
    }

    async fn reads_another_table(&self, client: &Client, users: &Users) -> Result<bool> {
        let (own, own_streams) = (self.plan.footprint(), users.streams_on(&self.names));
        for name in self.names_after(&["FROM", "JOIN", "USING", ","]) {
            let is_own =
                own.contains(&name) || own_streams.iter().any(|stream| stream.name == name);
            let is_a_stream = users.streams.iter().any(|stream| stream.name == name);
            if !is_own && (is_a_stream || columns_of(client, &name).await?.is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The tables that it makes and leaves behind, and which may not exist until it has run.
    fn lasting_tables(&self) -> BTreeSet<ObjectName> {
        let is_temporary = |it: &&Code| it.has("TEMP") || it.has("TEMPORARY");
        let lasting = self.statements.iter().filter(|it| !is_temporary(it));
        let created = lasting.flat_map(|it| it.names_after_any(CREATES));
        let dropped = self.names_after(&["DROP TABLE", "DROP TABLE IF EXISTS"]);
        created.filter(|name| name.name.as_str() != "IF" && !dropped.contains(name)).collect()
    }

    fn names_after(&self, phrases: &'static [&str]) -> BTreeSet<ObjectName> {
        self.statements.iter().flat_map(|it| it.names_after_any(phrases)).collect()
    }
}

/// All that `task` does besides deduplicating the plan's table, each as words that follow its name.
pub async fn other_work_of(
    client: &Client,
    plan: &DedupPlan,
    users: &Users,
    task: &ObjectName,
) -> Result<Vec<String>> {
    let Some(job) = users.job(task) else { return Ok(Vec::new()) };
    let (work, own, mut others) = (Work::of(job, plan), plan.footprint(), Vec::new());
    if work.brings_rows(client, users).await? {
        others.push("brings rows to the table".to_owned());
    }
    let lasting = work.lasting_tables();
    for table in job.written().into_iter().filter(|name| !own.contains(name)) {
        match columns_of(client, &table).await? {
            Some(columns) if columns.contains(&plan.dedup.columns.duplicate_flag) => {
                others.push(format!("also deduplicates {table}"))
            }
            None if !lasting.contains(&table) => {}
            _ => others.push(format!("also writes to {table}")),
        }
    }
    Ok(others)
}

/// The table's columns. None if there is no such table: the word only looked like a table's name,
/// or the table is temporary.
async fn columns_of(client: &Client, name: &ObjectName) -> Result<Option<Vec<Ident>>> {
    match catalog::relation(client, name).await {
        Err(error) if error.has_code(&[code::MISSING_OR_HIDDEN, code::MISSING]) => Ok(None),
        found => Ok(found?.map(|(_, columns)| names_of(&columns))),
    }
}
