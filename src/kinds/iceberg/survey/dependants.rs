//! What reads the table, and whether it could read the copy in its place.

use std::slice::from_ref;

use super::Survey;
use crate::catalog::text::Code;
use crate::catalog::{self, Column, DynamicTable, Kind, Users};
use crate::error::Result;
use crate::kinds::iceberg::Names;
use crate::kinds::iceberg::baseline::Shape;
use crate::kinds::iceberg::types::Mapping;
use crate::steps::{Dependants, Downstream, is_refreshing};
use crate::warehouse::{Ident, ObjectName, list};

impl Survey<'_> {
    /// A companion leaves the name with the native table, and so disturbs nothing.
    pub async fn record_dependants(&mut self, shape: &Shape, users: &Users) -> Result<Dependants> {
        let (plan, named) = (self.plan, &self.plan.dependants);
        self.warn_of_needless_names("streams", &named.streams, &[]);
        self.warn_of_needless_names("tasks", &named.tasks, &[]);
        if !plan.promotes() {
            self.warn_of_needless_names("dynamic_tables", &named.dynamic_tables, &[]);
            return Ok(Dependants::default());
        }
        let mut found =
            self.find_views(users, from_ref(&plan.table), &Names::of(plan).all()).await?;
        let sources = found.with_views(from_ref(&plan.table));
        self.refuse_followers(users, &sources);
        let tables = users.dynamic_tables_on(&sources);
        let names = Vec::from_iter(tables.iter().map(|table| &table.name));
        self.warn_of_needless_names("dynamic_tables", &named.dynamic_tables, &names);
        for table in tables {
            let (name, was_refreshing) =
                (table.name.clone(), is_refreshing(self.client, table).await?);
            found
                .fates
                .push(format!("the dynamic table {name} rebuilds from the copy, and goes on"));
            found.dynamic_tables.push(Downstream { name, was_refreshing, redefinition: None });
        }
        found.note_reading_tasks(
            users,
            &sources,
            &Vec::from_iter(shape.tasks.iter().map(|it| &it.name)),
        );
        let refusal = |stuck| {
            format!(
                "it is granted to {stuck}, which would keep the native table; revoke that first"
            )
        };
        let shares = self.shares_behind(&shape.metadata.grants.others, true, refusal).await?;
        found.note_shares(&shares, "is given the copy before that takes the name");
        self.refuse_readers_of_other_types(shape, users, &found).await?;
        Ok(found)
    }

    /// Refuses the streams on the first of `sources`, and the dynamic tables on any of them that the
    /// plan does not name.
    pub fn refuse_followers(&mut self, users: &Users, sources: &[ObjectName]) {
        let of = &sources[0];
        for stream in users.streams_on(from_ref(of)) {
            let text = format!(
                "the stream {} is on {of}, and would not follow its name; drop it, and create it \
                 again afterwards",
                stream.name
            );
            self.refuse("streams", text);
        }
        self.refuse_unreadable_dynamic_tables(users);
        for DynamicTable { name, .. } in
            users.dynamic_tables_on(&users.with_views_over(sources.to_vec()))
        {
            if !self.plan.dependants.dynamic_tables.contains(name) {
                let text = format!(
                    "the dynamic table {name} reads {of}, and would be rebuilt in full; name it in \
                     `dependants.dynamic_tables` to accept that"
                );
                self.refuse("dynamic_tables", text);
            }
        }
    }

    /// Refuses each view, task and dynamic table that needs a column in the type that it has now.
    pub async fn refuse_readers_of_other_types(
        &mut self,
        shape: &Shape,
        users: &Users,
        dependants: &Dependants,
    ) -> Result<()> {
        let table = &self.plan.table;
        let mappings = Mapping::of_supported(&shape.metadata.columns, self.plan.version);
        let those = |test: fn(&Mapping) -> bool| -> Vec<Ident> {
            mappings.iter().filter(|it| test(it)).map(|it| it.name().clone()).collect()
        };
        let (mut texts, retyped) = (those(Mapping::becomes_text), those(Mapping::alters_the_type));
        let views = users.views_over(&[from_ref(table), &dependants.unchecked_views].concat());
        let sources = users.with_views_over(dependants.with_views(from_ref(table)));
        let (own, mut needy) = (list(&texts), Vec::new());
        for view in views.iter().filter(|_| !own.is_empty()) {
            let query = catalog::text::options_and_body(&view.text, "VIEW").unwrap_or_default().1;
            let code = Code::new(query, &view.name);
            if texts.iter().any(|column| catalog::text::computes_with(query, column)) {
                needy.push(format!("the view {}", view.name));
            } else if code.selects_all() || texts.iter().any(|it| code.mentions_column(it)) {
                // It may pass the column on under another name.
                let columns = catalog::columns(self.client, Kind::View, &view.name).await;
                let passed =
                    columns.unwrap_or_default().into_iter().filter(Column::is_semi_structured);
                texts.extend(passed.map(|column| column.name));
            }
        }
        let leaves_out = |name: &ObjectName, columns: &[Ident]| {
            views.iter().filter(|view| view.name == *name).any(|view| {
                let code = Code::new(&view.text, name);
                !code.selects_all() && columns.iter().all(|it| !code.mentions_column(it))
            })
        };
        let uses = |code: &Code, columns: &[Ident]| {
            let mut carriers = sources.iter().filter(|it| !leaves_out(it, columns));
            let is_about_it = carriers.any(|it| code.reads(it)) || code.writes(table);
            let takes_all = code.selects_all() || code.inserts_by_position(table);
            is_about_it && columns.iter().any(|column| takes_all || code.mentions_column(column))
        };
        let jobs =
            users.jobs.iter().filter(|job| job.statements().iter().any(|it| uses(it, &texts)));
        needy.extend(jobs.map(|job| format!("the task {}", job.task.name)));
        for DynamicTable { name, text, .. } in users.dynamic_tables_on(&sources) {
            let code = Code::new(text, name);
            if uses(&code, &texts) {
                needy.push(format!("the dynamic table {name}"));
            } else if uses(&code, &retyped) {
                let text = format!(
                    "the dynamic table {name} uses {}, whose type changes; drop it, and create it \
                     again afterwards",
                    list(&retyped)
                );
                self.refuse("dynamic_tables", text);
            }
        }
        for user in needy {
            let text = format!(
                "{user} needs {own} as a VARIANT, which Iceberg version 2 turns into text; set \
                 `iceberg_version: 3`"
            );
            self.refuse("dependents", text);
        }
        Ok(())
    }
}
