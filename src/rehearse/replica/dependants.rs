//! Other people's views, dynamic tables and streams.

use super::Replicator;
use crate::catalog::rewrite::BOUNDARY;
use crate::catalog::{self, Definition, Scope, text};
use crate::error::Result;
use crate::rehearse::Gap;
use crate::rehearse::site::answer;
use crate::steps::{Dependants, Downstream};
use crate::warehouse::{ObjectName, WarehouseError};

const COUNT: &str = "AS SELECT COUNT(*) AS N FROM";

impl Replicator<'_> {
    /// One that reads anything else of the account gets a stand-in that reads only the table.
    pub async fn dependants(&mut self, dependants: &Dependants) -> Result<()> {
        let (table, warehouse) = (&self.file.plan.table, &self.file.plan.warehouse);
        for name in &dependants.views {
            self.bystander("VIEW", name, &format!("{COUNT} {table}")).await?;
        }
        for Downstream { name, .. } in &dependants.dynamic_tables {
            // One that the plan does not name reads across a boundary already.
            let source = match self.file.plan.dependants.dynamic_tables.contains(name) {
                true => table.to_string(),
                false => format!("{BOUNDARY}({table})"),
            };
            let options =
                format!("TARGET_LAG = '1 hour' WAREHOUSE = {warehouse} REFRESH_MODE = FULL");
            self.bystander("DYNAMIC TABLE", name, &format!("{options} {COUNT} {source}")).await?;
        }
        for name in &dependants.unchecked_views {
            self.gaps.push(Gap::new(format!("the view {name}"), "you cannot read it"));
        }
        if !self.bystanders.is_empty() {
            self.grant_inherited_roles().await?;
        }
        Ok(())
    }

    pub async fn others_streams(&mut self, names: &[ObjectName], on: &ObjectName) -> Result<()> {
        for name in names {
            if let Some(stream) = self.definition("STREAM", name).await? {
                self.stream(&stream, on).await?;
            }
        }
        Ok(())
    }

    /// `stand_in` follows the name in a statement that makes a plain one.
    async fn bystander(&mut self, kind: &str, name: &ObjectName, stand_in: &str) -> Result<()> {
        let Some(Definition { ddl, grants, .. }) = self.definition(kind, name).await? else {
            return Ok(());
        };
        let maker = self.maker(name, &grants).await?;
        self.inherit(&maker).await?;
        let options = text::options_and_body(&ddl, "TABLE").unwrap_or_default().0;
        if let Some(warehouse) = text::option(options, "WAREHOUSE").and_then(|it| it.parse().ok()) {
            self.warehouse(&warehouse).await?;
        }
        if let Some(why) = self.attempt(&maker, name, &ddl).await? {
            let refusal =
                self.attempt(&maker, name, &format!("CREATE {kind} {name} {stand_in}")).await?;
            let sequel =
                refusal.map_or("one that counts the table's rows stood in", |_| "it was left out");
            let subject = format!("the {} {name}", kind.to_lowercase());
            self.gaps.push(Gap::new(subject, format!("{why}; {sequel}")));
        }
        self.bystanders.push(name.clone());
        Ok(())
    }

    /// None, with a gap, if the operator may not read it.
    async fn definition(
        &mut self,
        kind: &str,
        name: &ObjectName,
    ) -> Result<Option<Definition<ObjectName>>> {
        let real = self.real;
        let read = async {
            // Reading a view's DDL takes more rights than listing it.
            let ddl = match kind {
                "VIEW" => catalog::views(real, Scope::Named(name)).await?.pop().map(|it| it.text),
                _ => Some(catalog::ddl(real, &kind.replace(' ', "_"), name).await?),
            };
            let grants =
                catalog::grants_on(real, &format!("{kind} {name}"), &name.database).await?;
            Ok::<_, WarehouseError>(ddl.map(|ddl| Definition { name: name.clone(), ddl, grants }))
        };
        Ok(answer(real.with_every_role(read).await)?.unwrap_or_else(|why| {
            self.gaps.push(Gap::new(format!("the {} {name}", kind.to_lowercase()), why));
            None
        }))
    }
}
