//! Roles, what they inherit, and their grants.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::Replicator;
use crate::catalog::{self, FutureGrant, Grant, Grantee, Grants};
use crate::error::Result;
use crate::rehearse::site::answer;
use crate::rehearse::{Gap, Promise, Reader};
use crate::warehouse::{Ident, ObjectName};

impl Replicator<'_> {
    pub(super) async fn role(&mut self, grantee: &Grantee) -> Result<()> {
        if !self.roles.insert(grantee.clone()) {
            return Ok(());
        }
        match grantee {
            Grantee::Role(name) => self.run(&format!("CREATE ROLE IF NOT EXISTS {name}")).await,
            Grantee::Share(name) => self.share(name).await,
            Grantee::DatabaseRole { database, name } => {
                self.run(&format!("CREATE DATABASE ROLE IF NOT EXISTS {database}.{name}")).await?;
                let members = catalog::roles_behind(self.real, vec![grantee.clone()]);
                let members = answer(self.real.with_every_role(members).await)?.unwrap_or_default();
                for member in members {
                    let Grantee::Share(share) = member else { continue };
                    self.share(&share).await?;
                    self.run(&format!("GRANT {grantee} TO SHARE {share}")).await?;
                }
                Ok(())
            }
            Grantee::Other(_) => Ok(()),
        }
    }

    async fn share(&self, share: &Ident) -> Result<()> {
        let table = &self.file.plan.table;
        self.run(&format!("CREATE SHARE IF NOT EXISTS {share}")).await?;
        self.run(&format!("GRANT USAGE ON DATABASE {} TO SHARE {share}", table.database)).await?;
        self.run(&format!("GRANT USAGE ON SCHEMA {} TO SHARE {share}", table.schema_path())).await
    }

    /// Copies the roles that may go on reading the table that holds the rows.
    pub async fn keepers(&mut self, keepers: &[Grantee]) -> Result<()> {
        for keeper in keepers {
            self.role(keeper).await?;
            self.keepers.insert(keeper.clone());
        }
        for role in keepers.iter().filter_map(Grantee::as_role) {
            self.inherit(role).await?;
        }
        Ok(())
    }

    /// The role that owns the real `object`, ready to create its copy.
    pub(super) async fn maker(&mut self, object: &ObjectName, grants: &Grants) -> Result<Ident> {
        let maker = match &grants.owner {
            Some(Grantee::Role(owner)) => owner.clone(),
            _ => {
                let detail = format!("its owner is no account role, so {} owns it", self.owner());
                self.gaps.push(Gap::new(object, detail));
                self.owner().clone()
            }
        };
        self.make_room(&maker, object).await?;
        Ok(maker)
    }

    /// `on` is the object as `GRANT` names it.
    pub(super) async fn grant(&mut self, on: impl Display, grants: &[Grant]) -> Result<()> {
        for grant @ Grant { grantee, privilege, grant_option } in grants {
            self.role(grantee).await?;
            let option = if *grant_option { " WITH GRANT OPTION" } else { "" };
            let what = format!("{privilege} ON {on} TO {grantee}{option}");
            let refusal = match grantee {
                Grantee::Other(_) => Some("only grants to roles and shares are copied".to_owned()),
                _ => answer(self.run(&format!("GRANT {what}")).await)?.err(),
            };
            self.gaps.extend(refusal.map(|why| Gap {
                untested: grant.is_for_reading().then_some(Promise::P4),
                ..Gap::new(format!("the grant of {what}"), why)
            }));
        }
        Ok(())
    }

    pub(super) async fn future_grants(&mut self, futures: &[FutureGrant]) -> Result<()> {
        let schema = self.file.plan.table.schema_path();
        for FutureGrant { kind, grant } in futures {
            self.grant(format!("FUTURE {kind}S IN SCHEMA {schema}"), std::slice::from_ref(grant))
                .await?;
        }
        Ok(())
    }

    /// Gives each owner of an object the copied roles that it really inherits.
    pub(super) async fn grant_inherited_roles(&mut self) -> Result<()> {
        for maker in self.makers.clone() {
            self.inherit(&maker).await?;
        }
        Ok(())
    }

    /// Where nobody else can read the table, its owner is the one reader.
    pub(super) async fn readers(&mut self, roles: &[Ident]) -> Result<Vec<Reader>> {
        let owner = self.owner();
        let roles = if roles.is_empty() { std::slice::from_ref(owner) } else { roles };
        for role in roles {
            self.role(&Grantee::Role(role.clone())).await?;
        }
        let mut readers = Vec::new();
        for role in roles {
            let mut held = self.inherit(role).await?;
            held.insert(Grantee::Role(role.clone()));
            readers.push(Reader {
                role: role.clone(),
                inherits_owner: held.contains(&Grantee::Role(owner.clone())),
                is_a_keeper: !held.is_disjoint(&self.keepers),
                never_gets: self.what_it_never_gets(role).await?,
            });
        }
        Ok(readers)
    }

    /// The signs of a policy's lapse that no row of `role`'s has before the migration.
    async fn what_it_never_gets(&self, role: &Ident) -> Result<Vec<String>> {
        let mut absent = Vec::new();
        for sign in &self.signs_of_a_lapse {
            let sql = format!("SELECT 1 FROM {} WHERE {sign}", self.file.plan.table);
            let rows = answer(self.site.read_as(role, &sql).await)?;
            absent.extend(rows.is_ok_and(|rows| rows.cells.is_empty()).then(|| sign.clone()));
        }
        Ok(absent)
    }

    /// Asks the real warehouse as `heir`, since `SHOW GRANTS` on each role would take more rights.
    pub(super) async fn inherit(&mut self, heir: &Ident) -> Result<BTreeSet<Grantee>> {
        let implied = [heir.clone(), Ident::exact("PUBLIC")].map(Grantee::Role);
        let others = self.roles.iter().filter(|role| !implied.contains(role)).collect();
        let ask = catalog::roles_in_session(self.real, others);
        let asked = self.real.as_role(heir, ask).await;
        let inherited = answer(asked.flatten())?.unwrap_or_else(|why| {
            let detail = format!("what it inherits could not be read: {why}");
            self.gaps.push(Gap::new(format!("the role {heir}"), detail));
            BTreeSet::new()
        });
        for role in &inherited {
            if let Err(why) = answer(self.run(&format!("GRANT {role} TO ROLE {heir}")).await)? {
                self.gaps.push(Gap::new(format!("the grant of {role} to {heir}"), why));
            }
        }
        Ok(inherited)
    }
}
