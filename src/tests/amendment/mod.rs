//! Keeping a migrated `ORDERS` up to its plan.

mod columns;
mod crash;
mod in_place;
mod rebuilds;
mod watching;

use super::estates::{self, Estate};
use super::promises;
use super::world::World;
use crate::controller::{self, Preview};
use crate::journal::Phase;
use crate::kinds;

const ADD_A_COLUMN: &str = "ALTER TABLE ORDERS_RAW ADD COLUMN CURRENCY VARCHAR COMMENT 'ISO 4217'";

fn on(mechanism: &str) -> Estate {
    estates::plain().planning(&format!("mechanism: {mechanism}"))
}

impl World {
    async fn migrated_from(estate: &Estate) -> Self {
        let world = Self::build(estate).await;
        world.apply().await.unwrap();
        world
    }

    pub async fn finish(&self) {
        self.pass_days(8).await;
        self.sign_off().await.unwrap();
        self.retire().await.unwrap();
    }

    /// What `plan` says, with the ledger at hand.
    pub async fn compare(&self) -> Preview {
        let (client, ledger) = (self.controller().await.client, self.ledger().await);
        controller::preview(&kinds::all(), &client, Some(&ledger), &self.plan).await.unwrap()
    }

    pub async fn changes(&self) -> Vec<String> {
        self.compare().await.changes.unwrap()
    }

    /// The names in the schema that start with the table's.
    pub async fn family(&self) -> Vec<String> {
        let show = format!("SHOW OBJECTS LIKE '{}%'", self.table().name.as_str());
        promises::shown(self, &show, &["name"]).await
    }

    /// Asserts that an amendment has come to rest, with the right rows and nothing left to do.
    async fn assert_amended(&self) {
        assert_eq!(self.state().await, Some(Phase::Observe));
        assert!(self.status().await.unwrap().amends.is_some());
        promises::readers_see_the_latest_rows(self).await;
        assert_eq!(self.changes().await, [""; 0]);
        assert_eq!(self.observe().await.failing, []);
    }
}
