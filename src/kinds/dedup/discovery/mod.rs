//! Finding V1 tables, and drafting their plans.

mod advice;
mod deletes;
mod draft;
mod order;
mod profile;
mod suspect;

use async_trait::async_trait;

use self::profile::Profile;
use self::suspect::Suspect;
use super::mechanism;
use crate::catalog::Object;
use crate::discover::{Draft, Drafter, Inventory, Search};
use crate::error::Result;
use crate::warehouse::{Client, ObjectName};

pub struct V1Tables;

#[async_trait(?Send)]
impl Drafter for V1Tables {
    fn has_migrated(&self, inventory: &Inventory, table: &ObjectName) -> bool {
        let dynamic_tables = mechanism::ALL.map(|it| table.with_suffix(it.dynamic_table_suffix()));
        dynamic_tables.iter().any(|name| inventory.is_a_migrations(name))
    }

    async fn draft(
        &self,
        client: &Client,
        search: &Search,
        inventory: &Inventory,
        table: &ObjectName,
        source: &Object,
    ) -> Result<Draft> {
        let suspect =
            client.with_every_role(Suspect::find(inventory, client, table, source)).await?;
        Ok(Profile::read(client, search, inventory, &suspect).await?.into_draft())
    }
}
