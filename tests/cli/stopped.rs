//! Migrations that release 0.1.0 left stopped in each phase, with files arriving throughout. Each
//! must resume and roll back. The archive is never regenerated.

use rstest::rstest;
use sqlx::{Connection, SqliteConnection};

use crate::shell::{Output, Shell, copy_tree};

const ARCHIVE: &[u8] = include_bytes!("formats/0.1.0/stopped.tar.zst");

struct Stopped {
    shell: Shell,
    /// `ORDERS` or `CUSTOMERS`.
    table: &'static str,
}

impl Stopped {
    /// Sets the sandbox's clock back to the moment of the stop, so that the test does not age.
    async fn unpack(name: &str) -> Self {
        let (all, shell) = (tempfile::tempdir().unwrap(), Shell::empty());
        let mut archive = tar::Archive::new(zstd::Decoder::new(ARCHIVE).unwrap());
        for mut entry in archive.entries().unwrap().map(Result::unwrap) {
            if entry.path().unwrap().starts_with(name) {
                entry.unpack_in(all.path()).unwrap();
            }
        }
        copy_tree(&all.path().join(name), &shell.path(""));
        let catalog = shell.path("sb/catalog.db");
        let mut catalog = SqliteConnection::connect(catalog.to_str().unwrap()).await.unwrap();
        let rewind = sqlx::query("UPDATE state SET clock_offset = last_tick - ?");
        rewind.bind(chrono::Utc::now().timestamp_millis()).execute(&mut catalog).await.unwrap();
        catalog.close().await.unwrap();
        Self { shell, table: if name.starts_with("dedup") { "ORDERS" } else { "CUSTOMERS" } }
    }

    fn run(&self, args: &[&str]) -> Output {
        self.shell.run(&[args, &["--ledger", "ledger.db"]].concat())
    }

    fn state(&self) -> String {
        self.run(&["status", "--json"]).exits(0).json()[0]["state"].as_str().unwrap().to_owned()
    }

    /// Each file that arrived has one row with an id of its own, from 1000 or from 100 up.
    fn assert_each_file_is_loaded_once(&self) {
        let stage = self.shell.path(&format!("sb/stages/SHOP.SALES.{}_STAGE", self.table));
        let count = |folder| stage.join(folder).read_dir().map_or(0, Iterator::count);
        let (arrived, id, rows) = match (self.table, self.state().as_str()) {
            ("CUSTOMERS", _) => (count(""), "CUSTOMER_ID", "CUSTOMERS WHERE CUSTOMER_ID >= 100"),
            (_, "rolled_back") => {
                (count("even") + count("odd"), "ORDER_ID", "ORDERS WHERE ORDER_ID >= 1000")
            }
            _ => (count("even") + count("odd"), "ORDER_ID", "ORDERS_RAW WHERE ORDER_ID >= 1000"),
        };
        let counts = format!("SELECT COUNT(*), COUNT(DISTINCT {id}) FROM SHOP.SALES.{rows}");
        let arrived = arrived.to_string();
        assert_eq!(self.shell.query("LOADER", &counts), serde_json::json!([[arrived, arrived]]));
    }
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_migration_under_way_resumes_and_rolls_back(
    #[values(
        "dedup-baseline",
        "dedup-suspend",
        "dedup-raw-paused",
        "dedup-raw-between-renames",
        "dedup-raw-renamed",
        "dedup-raw-new-pipe",
        "dedup-build",
        "dedup-view",
        "dedup-validate",
        "dedup-observe",
        "iceberg-baseline",
        "iceberg-suspend",
        "iceberg-copy",
        "iceberg-validate",
        "iceberg-promote",
        "iceberg-promote-between-renames",
        "iceberg-promote-renamed",
        "iceberg-promote-pipe-started",
        "iceberg-observe",
        "companion-validate",
        "companion-observe"
    )]
    name: &str,
) {
    let resumed = Stopped::unpack(name).await;
    assert_eq!(Some(resumed.state().as_str()), name.split('-').nth(1));
    resumed.run(&["resume", resumed.table]).exits(0);
    assert_eq!(resumed.state(), "observe");
    resumed.assert_each_file_is_loaded_once();
    resumed.run(&["observe"]).exits(0);

    let undone = Stopped::unpack(name).await;
    undone.run(&["rollback", undone.table, "--yes"]).exits(0);
    assert_eq!(undone.state(), "rolled_back");
    undone.assert_each_file_is_loaded_once();
    undone.run(&["journal", "--verify"]).exits(0);
}

#[rstest]
#[case("dedup-retiring", "retired")]
#[case("dedup-retired", "retired")]
#[case("dedup-rolling_back-paused", "rolled_back")]
#[case("dedup-rolling_back-new-pipe", "rolled_back")]
#[case("iceberg-retiring", "retired")]
#[case("iceberg-retired", "retired")]
#[case("iceberg-rolling_back-carried", "rolled_back")]
#[case("iceberg-rolling_back-renamed", "rolled_back")]
#[tokio::test]
#[ignore = "slow"]
async fn a_migration_on_its_way_out_gets_there(#[case] name: &str, #[case] end: &str) {
    let stopped = Stopped::unpack(name).await;
    stopped.run(&["resume", stopped.table]).exits(0);
    assert_eq!(stopped.state(), end);
    stopped.assert_each_file_is_loaded_once();
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_table_that_was_rolled_back_is_migrated_again(
    #[values("dedup-rolled_back", "iceberg-rolled_back")] name: &str,
) {
    let stopped = Stopped::unpack(name).await;
    stopped.run(&["apply", "plan.yaml", "--again", "--yes"]).exits(0);
    assert_eq!(stopped.state(), "observe");
    stopped.assert_each_file_is_loaded_once();
}

#[rstest]
#[case("dedup-observe", "observe")]
#[case("dedup-retired", "retired")]
#[tokio::test]
#[ignore = "slow"]
async fn a_migrated_table_is_amended_and_goes_back(#[case] name: &str, #[case] state: &str) {
    let stopped = Stopped::unpack(name).await;
    stopped.run(&["plan", "plan.yaml", "--check"]).exits(0);
    stopped.shell.query("LOADER", "ALTER TABLE SHOP.SALES.ORDERS_RAW ADD COLUMN CURRENCY VARCHAR");
    stopped.run(&["plan", "plan.yaml", "--check"]).exits(3);
    stopped.run(&["apply", "plan.yaml", "--again", "--yes"]).exits(0);
    stopped.shell.query("ANALYST", "SELECT CURRENCY FROM SHOP.SALES.ORDERS");
    stopped.run(&["observe", "ORDERS"]).exits(0);
    stopped.run(&["rollback", "ORDERS", "--yes"]).exits(0);
    assert_eq!(stopped.state(), state);
    stopped.assert_each_file_is_loaded_once();
    stopped.run(&["journal", "--verify"]).exits(0);
}
