//! Finding what reads the table, in every database and through views.

use std::ops::Deref;

use super::Survey;
use crate::catalog::text::Code;
use crate::catalog::{self, Dependency, DynamicTable, Grantee, Users};
use crate::error::Result;
use crate::plan::Common;
use crate::steps::{Dependants, broken_views};
use crate::warehouse::ObjectName;

impl<P: Deref<Target = Common>> Survey<'_, P> {
    /// Records the views over `tables`, and refuses what stores their rows out of sight or for good.
    /// `own` are the migration's own names.
    pub async fn find_views(
        &mut self,
        users: &Users,
        tables: &[ObjectName],
        own: &[ObjectName],
    ) -> Result<Dependants> {
        let mut found = Dependants::default();
        let hidden = self.hidden_dependants(users, tables, own).await?;
        if hidden.is_none() {
            self.refuse_dynamic_tables_on_hidden_views(users);
        }
        for Dependency { kind, name } in hidden.unwrap_or_default() {
            if ["MATERIALIZED VIEW", "DYNAMIC TABLE", "STREAM"].contains(&kind.as_str()) {
                let text = format!(
                    "ACCOUNT_USAGE lists the {} {name} as depending on the table, and none of your \
                     roles can see it; run this as a user who can or, if it has been dropped, wait 3 \
                     hours",
                    kind.to_lowercase()
                );
                self.refuse("dependents", text);
                continue;
            }
            let fate = "is hidden from you, so it is not checked";
            found.fates.push(format!("the {} {name} {fate}", kind.to_lowercase()));
            found.unchecked_views.extend(kind.ends_with("VIEW").then_some(name));
        }
        let sources = found.with_views(tables);
        self.refuse_materialized_views(users, &sources);
        let views = users.views_over(&sources).into_iter().filter(|view| !view.materialized);
        let views = Vec::from_iter(views.map(|view| view.name.clone()));
        let broken = broken_views(self.client, &views).await?;
        for view in &views {
            let (kept, fate) = match broken.iter().any(|(name, _)| *name == view) {
                true => {
                    (&mut found.unchecked_views, "does not compile for you, so it is not checked")
                }
                false => (&mut found.views, "stays as it is, and is compiled after the switch"),
            };
            kept.push(view.clone());
            found.fates.push(format!("the view {view} {fate}"));
        }
        Ok(found)
    }

    /// What `ACCOUNT_USAGE` lists and the session cannot read. None if it may not read that listing.
    async fn hidden_dependants(
        &self,
        users: &Users,
        tables: &[ObjectName],
        own: &[ObjectName],
    ) -> Result<Option<Vec<Dependency>>> {
        let (mut roots, mut asked) = (tables.to_vec(), Vec::new());
        let mut hidden: Vec<Dependency> = Vec::new();
        loop {
            let views = users.views_over(&roots).into_iter().map(|view| &view.name);
            let sources = roots.iter().chain(views).filter(|name| !asked.contains(*name));
            let sources = Vec::from_iter(sources.cloned());
            if sources.is_empty() {
                return Ok(Some(hidden));
            }
            let Some(listed) = catalog::dependencies(self.client, &sources).await? else {
                return Ok(None);
            };
            asked.extend(sources);
            for it in listed {
                if !users.can_read(&it.name) && !own.contains(&it.name) && !hidden.contains(&it) {
                    roots.extend(it.kind.ends_with("VIEW").then(|| it.name.clone()));
                    hidden.push(it);
                }
            }
        }
    }

    fn refuse_dynamic_tables_on_hidden_views(&mut self, users: &Users) {
        for view in users.unreadable_views() {
            for DynamicTable { name, .. } in users.dynamic_tables_on(std::slice::from_ref(view)) {
                let text = format!(
                    "the dynamic table {name} reads {view}, whose query is hidden from you and may \
                     read the table; run `GRANT DATABASE ROLE SNOWFLAKE.OBJECT_VIEWER TO ROLE {}`",
                    self.plan.owner
                );
                self.refuse("dynamic_tables", text);
            }
        }
    }

    pub fn refuse_materialized_views(&mut self, users: &Users, sources: &[ObjectName]) {
        for view in users.views_over(sources).into_iter().filter(|view| view.materialized) {
            let text = format!(
                "the materialized view {} reads the table, and would not follow its name; drop it, \
                 or make it a dynamic table",
                view.name
            );
            self.refuse("dynamic_tables", text);
        }
    }

    pub fn refuse_unreadable_dynamic_tables(&mut self, users: &Users) {
        for name in users.unreadable_dynamic_tables() {
            let text = format!(
                "the query of {name} is hidden from you, and may read the table; have its owner run \
                 `GRANT MONITOR ON DYNAMIC TABLE {name} TO ROLE {}`",
                self.plan.owner
            );
            self.refuse("dynamic_tables", text);
        }
    }

    /// Warns of each name under this key of `dependants` that is not among those `found`.
    pub fn warn_of_needless_names(
        &mut self,
        key: &str,
        named: &[ObjectName],
        found: &[&ObjectName],
    ) {
        for name in named.iter().filter(|name| !found.contains(name)) {
            let text =
                format!("`dependants.{key}` names {name}, which this migration does not affect");
            self.warn("dependents", text);
        }
    }
}

impl Dependants {
    pub fn note_shares(&mut self, shares: &[Grantee], fate: &str) {
        self.fates.extend(shares.iter().map(|share| format!("the {share} {fate}")));
    }

    /// Lists the tasks that only read one of `sources`, and so need nothing.
    pub fn note_reading_tasks(
        &mut self,
        users: &Users,
        sources: &[ObjectName],
        others: &[&ObjectName],
    ) {
        let reads = |code: &Code| sources.iter().any(|source| code.reads(source));
        for job in users.jobs.iter().filter(|job| job.any_code(reads)) {
            let name = &job.task.name;
            let fate = format!("the task {name} goes on reading by the same name");
            self.fates.extend((!others.contains(&name)).then_some(fate));
        }
    }
}
