//! Converting the example's `CUSTOMERS` to Iceberg.

mod crash;
pub mod dependants;
mod governance;
mod recovery;
mod rollback;
mod values;
mod way_back;
mod writers;

use tokio::sync::OnceCell;

use super::estates::{self, Estate};
use super::world::World;
use crate::error::{Error, Result};
use crate::rehearse::Snapshot;

const ROWS: &str = "SELECT CUSTOMER_ID, REGION, EMAIL, CREDIT FROM SHOP.SALES.CUSTOMERS ORDER BY 1";

pub fn estate() -> Estate {
    Estate {
        plan: include_str!("../../../plans/customers.yaml").to_owned(),
        ..estates::plain().then(include_str!("../../../plans/estate/customers.sql"))
    }
}

impl World {
    pub async fn with_customers() -> Self {
        static BUILT: OnceCell<Snapshot> = OnceCell::const_new();
        Self::restore(BUILT.get_or_init(async || Self::build(&estate()).await.snapshot()).await)
            .await
    }

    async fn converted() -> Self {
        static BUILT: OnceCell<Snapshot> = OnceCell::const_new();
        let build = async || {
            let world = Self::with_customers().await;
            world.apply().await.unwrap();
            world.snapshot()
        };
        Self::restore(BUILT.get_or_init(build).await).await
    }

    /// What the table's name, `_NATIVE` and `_ICEBERG` hold: `n`ative, `i`ceberg or `-`.
    pub async fn three_names(&self) -> String {
        let shown = self.sql("SHOW OBJECTS IN SCHEMA SHOP.SALES").await;
        let holder = |suffix| {
            let name = self.table().with_suffix(suffix).name;
            match shown.iter().find(|row| row.optional("name") == Some(name.as_str())) {
                Some(row) if row.flag("is_iceberg") => 'i',
                Some(_) => 'n',
                None => '-',
            }
        };
        ["", "_NATIVE", "_ICEBERG"].map(holder).iter().collect()
    }

    /// The customers as each reader sees them.
    pub async fn sights(&self) -> [Vec<String>; 2] {
        let see = async |role| self.as_role(role, ROWS).await.unwrap().lines();
        [see("ANALYST").await, see("FINANCE").await]
    }

    fn customers_stage(&self) -> std::path::PathBuf {
        self.sandbox.stage_dir(&"SHOP.SALES.CUSTOMERS_STAGE".parse().unwrap())
    }

    pub fn stage_customer(&self, id: usize) {
        let stage = self.customers_stage();
        std::fs::create_dir_all(&stage).unwrap();
        std::fs::write(stage.join(format!("{id:04}.csv")), format!("EU,{id},{id}@example.com\n"))
            .unwrap();
    }

    pub async fn writers_run(&self) -> [bool; 2] {
        let task = self.sql("SHOW TASKS LIKE 'CLOSE_ACCOUNTS' IN SCHEMA SHOP.SALES").await;
        let pipe = self.lines("SELECT SYSTEM$PIPE_STATUS('SHOP.SALES.CUSTOMERS_PIPE')").await;
        [
            task.single().unwrap().text("state").unwrap() == "started",
            pipe.concat().contains("RUNNING"),
        ]
    }
}

#[track_caller]
fn assert_refused(result: Result<()>, saying: &str) {
    let error = result.expect_err("it went ahead");
    assert!(
        matches!(&error, Error::Refused(_) | Error::Gate(_) if error.to_string().contains(saying)),
        "{error}"
    );
}
