//! What a conversion needs besides the table: its volume, its policies and its tags.

use super::Replicator;
use crate::catalog::{Column, Policy, Tag};
use crate::error::Result;
use crate::rehearse::{Gap, Promise};
use crate::warehouse::{Ident, list};

impl Replicator<'_> {
    pub async fn volume(&mut self, name: &Ident) -> Result<()> {
        let location = "NAME = 'a' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://rehearsal/' \
                        STORAGE_AWS_ROLE_ARN = 'none'";
        self.run(&format!("CREATE EXTERNAL VOLUME {name} STORAGE_LOCATIONS = (({location}))"))
            .await?;
        self.gaps.push(Gap::new(format!("the volume {name}"), "no file was written to it"));
        self.run(&format!("GRANT USAGE ON EXTERNAL VOLUME {name} TO ROLE PUBLIC")).await
    }

    /// Each policy lets everything through, so that the rehearsal can count what the table holds.
    pub async fn policies(&mut self, policies: &[Policy], columns: &[Column]) -> Result<()> {
        let (table, owner) = (&self.file.plan.table, self.owner());
        for policy in policies {
            let (kind, name, subject) = (&policy.kind, &policy.name, format!("the {policy}"));
            if policy.through_tag {
                let gap = Gap::new(subject, "a tag brings it, and the tag was copied without it");
                self.gaps.push(gap.leaving_untested(Promise::P4));
                continue;
            }
            let seen = policy.column.iter().chain(&policy.arguments);
            let seen = seen.filter_map(|name| columns.iter().find(|it| it.name == *name));
            let types: Vec<_> = seen.map(Column::base_type).collect();
            let parameters = list(types.iter().enumerate().map(|(n, it)| format!("A{n} {it}")));
            let (result, attach) = match (&policy.column, types.first()) {
                (Some(column), Some(it)) => {
                    (format!("{it} -> A0"), format!("ALTER COLUMN {column} SET"))
                }
                _ => ("BOOLEAN -> TRUE".to_owned(), "ADD".to_owned()),
            };
            self.make_room(owner, name).await?;
            let create =
                format!("CREATE {kind} IF NOT EXISTS {name} AS ({parameters}) RETURNS {result}");
            self.site.change_as(owner, name, &create).await?;
            let attach = format!("ALTER TABLE {table} {attach} {}", policy.clause());
            self.site.change_as(owner, table, &attach).await?;
            self.gaps.push(Gap::new(subject, "it was attached, with a body that hides nothing"));
        }
        Ok(())
    }

    pub async fn tags(&mut self, tags: &[Tag]) -> Result<()> {
        let (table, owner) = (&self.file.plan.table, self.owner());
        for tag in tags {
            self.make_room(owner, &tag.name).await?;
            let create = format!("CREATE TAG IF NOT EXISTS {}", tag.name);
            self.site.change_as(owner, &tag.name, &create).await?;
            let column = list(tag.column.iter().map(|column| format!("ALTER COLUMN {column} ")));
            let set = format!("ALTER TABLE {table} {column}SET TAG {}", tag.assignment());
            self.site.change_as(owner, table, &set).await?;
        }
        Ok(())
    }

    pub async fn cluster_by(&mut self, key: &str) -> Result<()> {
        let table = &self.file.plan.table;
        let sql = format!("ALTER TABLE {table} CLUSTER BY ({key})");
        let refusal = self.attempt(self.owner(), table, &sql).await?;
        self.gaps.extend(refusal.map(|why| Gap::new("the clustering key", why)));
        Ok(())
    }
}
