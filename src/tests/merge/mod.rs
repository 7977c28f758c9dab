//! Moving the example's `STOCK` from its task to a dynamic table.

mod amendment;
mod compute;
mod crash;
mod proof;
mod refusals;
mod twin;
mod way_back;

use tokio::sync::OnceCell;

use super::estates::{self, Estate};
use super::world::World;
use crate::rehearse::Snapshot;

const ROWS: &str = "SELECT SKU, UNITS FROM SHOP.SALES.STOCK ORDER BY 1";
const REFRESH: &str = "ALTER DYNAMIC TABLE SHOP.SALES.STOCK_MERGED REFRESH";
const RUN_THE_TASK: &str = "EXECUTE TASK SHOP.SALES.STOCK_MERGE";

pub fn estate() -> Estate {
    Estate {
        plan: include_str!("../../../plans/stock.yaml").to_owned(),
        ..estates::plain().then(include_str!("../../../plans/estate/stock.sql"))
    }
}

/// `ANALYST` gets -1 for the units, and no nut. A view, a dynamic table and a share read the table.
pub fn governed() -> Estate {
    let sql = "CREATE MASKING POLICY UNCOUNTED AS (N NUMBER) RETURNS NUMBER -> IFF(CURRENT_ROLE() = 'ANALYST', -1, N);
        CREATE ROW ACCESS POLICY NO_NUTS AS (S VARCHAR) RETURNS BOOLEAN -> CURRENT_ROLE() <> 'ANALYST' OR S <> 'nut';
        ALTER TABLE STOCK MODIFY COLUMN UNITS SET MASKING POLICY UNCOUNTED;
        ALTER TABLE STOCK ADD ROW ACCESS POLICY NO_NUTS ON (SKU);
        CREATE TAG TEAM; ALTER TABLE STOCK SET TAG TEAM = 'depot';
        CREATE VIEW SKUS AS SELECT SKU FROM STOCK;
        CREATE DYNAMIC TABLE RANGE TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS SELECT DISTINCT SKU FROM SKUS;
        USE ROLE ACCOUNTADMIN; CREATE SHARE PARTNERS; GRANT USAGE ON DATABASE SHOP TO SHARE PARTNERS;
        GRANT USAGE ON SCHEMA SHOP.SALES TO SHARE PARTNERS; GRANT SELECT ON TABLE STOCK TO SHARE PARTNERS;";
    estate().then(sql).planning("dependants: {dynamic_tables: [RANGE]}")
}

impl World {
    pub async fn with_stock() -> Self {
        static BUILT: OnceCell<Snapshot> = OnceCell::const_new();
        Self::restore(BUILT.get_or_init(async || Self::bare(&estate()).await.snapshot()).await)
            .await
    }

    pub async fn merged() -> Self {
        static BUILT: OnceCell<Snapshot> = OnceCell::const_new();
        let build = async || {
            let world = Self::with_stock().await;
            world.apply().await.unwrap();
            world.snapshot()
        };
        Self::restore(BUILT.get_or_init(build).await).await
    }

    /// Puts one change in the landing table. No units is a delete.
    pub async fn land(&self, serial: u64, sku: &str, units: u64) {
        let document = serde_json::json!({ "serial": serial, "sku": sku, "units": units });
        self.sql(&format!("INSERT INTO STOCK_FEED SELECT PARSE_JSON('{document}')")).await;
    }
}
