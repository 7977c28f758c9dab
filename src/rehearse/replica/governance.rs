//! What belongs to a table besides its columns: its volume, policies, tags and clustering key.

use super::Replicator;
use super::stand_ins::Holder;
use crate::catalog::Kind;
use crate::error::Result;
use crate::rehearse::Gap;
use crate::steps::governance::Protection;
use crate::warehouse::{Ident, ObjectName};

impl Replicator<'_> {
    pub async fn volume(&mut self, name: &Ident) -> Result<()> {
        let location = "NAME = 'a' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://rehearsal/' \
                        STORAGE_AWS_ROLE_ARN = 'none'";
        self.run(&format!("CREATE EXTERNAL VOLUME {name} STORAGE_LOCATIONS = (({location}))"))
            .await?;
        self.gaps.push(Gap::new(format!("the volume {name}"), "no file was written to it"));
        self.run(&format!("GRANT USAGE ON EXTERNAL VOLUME {name} TO ROLE PUBLIC")).await
    }

    /// The policies spare the rehearsal itself, and each role that owns a copied object by now.
    pub async fn governance(
        &mut self,
        (kind, name): (Kind, &ObjectName),
        Protection { policies, tags }: &Protection,
    ) -> Result<()> {
        let (holder, owner) = (Holder::read(&self.site.admin, kind, name).await?, self.owner());
        let mut exempt = Vec::from_iter(self.makers.iter().cloned());
        exempt.push(Ident::exact("ACCOUNTADMIN"));
        let mut statements = Vec::new();
        for policy in policies {
            self.make_room(owner, &policy.name).await?;
            statements.extend(holder.policy(policy, &exempt));
            self.signs_of_a_lapse.extend(holder.signs_of_a_lapse(policy));
            let place = if policy.through_tag { ", on the column instead of its tag" } else { "" };
            let detail = format!("one that hides from every reader stood in{place}");
            self.gaps.push(Gap::new(format!("the {policy}"), detail));
        }
        for tag in tags {
            self.make_room(owner, &tag.name).await?;
            statements.extend(holder.tag(tag));
        }
        for sql in statements {
            self.site.change_as(owner, name, &sql).await?;
        }
        Ok(())
    }

    pub async fn cluster_by(&mut self, table: &ObjectName, key: Option<&str>) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        let sql = format!("ALTER TABLE {table} CLUSTER BY ({key})");
        let refusal = self.attempt(self.owner(), table, &sql).await?;
        self.gaps.extend(refusal.map(|why| Gap::new("the clustering key", why)));
        Ok(())
    }
}
