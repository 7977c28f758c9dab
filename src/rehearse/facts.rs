//! A sandbox's definitions and grants as lines of text, without what differs from run to run.

use std::collections::BTreeSet;

use super::Replica;
use crate::catalog::{self, CopyStatement, Grant, Kind, Scope};
use crate::error::Result;
use crate::warehouse::{Client, ObjectName};

#[derive(Default)]
pub struct Facts(BTreeSet<String>);

impl Facts {
    /// What readers can tell of the name, whether a table or a view holds it.
    pub async fn public(client: &Client, replica: &Replica) -> Result<Self> {
        let (name, mut facts) = (&replica.plan.plan.table, Self::default());
        let Some(object) = catalog::objects(client, Scope::Named(name)).await?.pop() else {
            return Ok(facts);
        };
        let columns = catalog::columns(client, described_as(object.kind), name).await?;
        facts.0.extend(columns.iter().zip(1..).map(|(column, place)| {
            let comment = column.comment.as_deref().unwrap_or_default();
            format!(
                "column {place}, {} {} '{comment}'",
                column.name,
                replica.kind.lasting_type(column)
            )
        }));
        // Behind a view, the policies may be on any of the hidden objects.
        if !replica.kind.hides_its_objects() {
            let policies = catalog::policies(client, object.kind, name).await?;
            facts.0.extend(policies.iter().map(ToString::to_string));
        }
        facts.0.extend(catalog::tags(client, name).await?.iter().map(ToString::to_string));
        facts.0.extend(object.comment.map(|comment| format!("the comment '{comment}'")));
        let on = format!("{} {name}", object.kind);
        let grants = catalog::grants_on(client, &on, &name.database).await?;
        facts.0.extend(grants.for_reading().iter().map(|grant| granted(grant, name)));
        Ok(facts)
    }

    /// The objects named after `table`, and all that runs unattended.
    pub async fn all(client: &Client, table: &ObjectName) -> Result<Self> {
        let mut facts = Self::default();
        for object in catalog::objects(client, Scope::Family(table)).await? {
            facts.add_relation(client, object.kind, &object.name).await?;
        }
        for pipe in catalog::pipes(client, Scope::Account).await? {
            let name = &pipe.name;
            // Ignore how the COPY is spelt, since a rollback qualifies bare names.
            let copy = CopyStatement::parse(&pipe.definition, name);
            let state = catalog::pipe_status(client, name).await?.execution_state;
            facts.0.insert(format!("the pipe {name}, {state}"));
            facts.0.extend(copy.map(|copy| format!("{name} as {copy}")));
            facts.0.extend(pipe.comment.map(|comment| format!("{name} commented '{comment}'")));
            let mut parameters = catalog::pipe_parameters(client, name).await?;
            parameters.remove("PIPE_EXECUTION_PAUSED");
            facts.0.extend(parameters.iter().map(|(key, to)| format!("{name} with {key} = {to}")));
            facts.add_grants(client, Kind::Pipe, name).await?;
        }
        facts.0.extend(catalog::tasks(client, Scope::Account).await?.iter().map(|task| {
            format!(
                "the task {}, {}, as {}",
                task.name,
                if task.started { "started" } else { "suspended" },
                task.code.text()
            )
        }));
        facts.0.extend(catalog::streams(client, Scope::Account).await?.iter().map(|stream| {
            format!("the stream {}, {}", stream.name, if stream.stale { "stale" } else { "fresh" })
        }));
        facts.0.extend(
            catalog::dynamic_tables(client, Scope::Account)
                .await?
                .iter()
                .map(|it| format!("{}, {} and {}", it.name, it.scheduling_state, it.refresh_mode)),
        );
        let procedures = catalog::procedures(client, &table.database).await?;
        facts.0.extend(procedures.iter().map(|it| format!("the procedure {}", it.name)));
        Ok(facts)
    }

    /// How these differ from `expected`, if they do.
    pub fn departure_from(&self, expected: &Self) -> Option<String> {
        let missing = expected.0.difference(&self.0).map(|fact| format!("missing: {fact}"));
        let extra = self.0.difference(&expected.0).map(|fact| format!("unexpected: {fact}"));
        let first: Vec<_> = missing.take(2).chain(extra.take(2)).collect();
        (!first.is_empty()).then(|| first.join("; ").replace('\n', " "))
    }

    async fn add_relation(&mut self, client: &Client, kind: Kind, name: &ObjectName) -> Result<()> {
        self.0.insert(format!("{kind} {name}"));
        let columns = catalog::columns(client, described_as(kind), name).await?;
        self.0.extend(columns.iter().zip(1..).map(|(column, place)| {
            let null = if column.nullable { "NULL" } else { "NOT NULL" };
            let default = column.default.as_deref().unwrap_or_default();
            format!("{name} column {place}, {} {} {null} {default}", column.name, column.data_type)
        }));
        let policies = catalog::policies(client, kind, name).await?;
        self.0.extend(policies.iter().map(|policy| format!("{name} with {policy}")));
        if kind == Kind::Table {
            let keys = catalog::keys(client, name).await?;
            self.0.extend(keys.iter().map(|key| format!("{name} with {}", key.declaration())));
            if let Some(table) = catalog::table(client, name).await? {
                self.0.insert(format!("{name} with CHANGE_TRACKING = {}", table.change_tracking));
                self.0.insert(format!("{name} with ROW_TIMESTAMP = {}", table.row_timestamps));
            }
        }
        self.add_grants(client, kind, name).await
    }

    async fn add_grants(&mut self, client: &Client, kind: Kind, name: &ObjectName) -> Result<()> {
        let grants = catalog::grants_on(client, &format!("{kind} {name}"), &name.database).await?;
        self.0.extend(grants.owner.map(|owner| format!("{name} owned by {owner}")));
        self.0.extend(grants.others.iter().map(|grant| granted(grant, name)));
        Ok(())
    }
}

fn described_as(kind: Kind) -> Kind {
    if kind == Kind::View { Kind::View } else { Kind::Table }
}

fn granted(grant: &Grant, on: &ObjectName) -> String {
    let option = if grant.grant_option { " WITH GRANT OPTION" } else { "" };
    format!("{} ON {on} TO {}{option}", grant.privilege, grant.grantee)
}
