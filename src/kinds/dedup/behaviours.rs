//! What a `dedup` migration relies on, and Snowflake does not document.

use super::Migration;
use super::mechanism::COMMIT_TIME;
use crate::catalog::{self, Kind, Scope};
use crate::error::Result;
use crate::rehearse::dress::{Behaviour, Scratch};
use crate::warehouse::{ObjectName, list, literal};

impl Migration {
    pub fn behaviours(&self) -> Vec<Behaviour> {
        let mut all = vec![Behaviour::new(
            "drop_after_rename",
            "a suspended dynamic table can be dropped after its base is renamed",
            a_dynamic_table_outlasts_a_rename,
        )];
        if !self.key_changes().0.is_empty() {
            all.extend([
                Behaviour::new(
                    "key_follows_column",
                    "a primary key follows a renamed column",
                    a_key_follows_its_column,
                ),
                Behaviour::new(
                    "dropped_key_keeps_not_null",
                    "dropping a primary key keeps NOT NULL",
                    a_dropped_key_keeps_not_null,
                ),
                Behaviour::new(
                    "key_over_nulls",
                    "a primary key can be added over NULLs, and then take more",
                    a_key_takes_nulls,
                ),
            ]);
        }
        if self.baseline.shows_refresh_times {
            all.push(Behaviour::new(
                "winner_keeps_commit_time",
                "a refresh keeps the commit time of a row that still wins",
                a_winner_keeps_its_commit_time,
            ));
        }
        if self.mechanism().needs_commit_times() {
            all.push(Behaviour::new(
                "old_rows_are_not_later",
                "a row from before ROW_TIMESTAMP has no later commit time than a new one",
                old_rows_come_first,
            ));
        }
        if !self.mechanism().stores_winners() {
            all.push(Behaviour::new(
                "watermark_is_incremental",
                "losers and their watermark refresh together, and incrementally",
                losers_keep_up_with_their_watermark,
            ));
        }
        if !self.governance().policies().is_empty() {
            all.push(Behaviour::new(
                "policy_context_drops_roles",
                "a role that POLICY_CONTEXT simulates has none of the session's own",
                a_simulated_role_stands_alone,
            ));
        }
        all
    }
}

/// Otherwise the check `governance` would see every reader's rows as the owner does.
async fn a_simulated_role_stands_alone(scratch: &Scratch) -> Result<()> {
    let [table, policy] = ["T", "MASK"].map(|label| scratch.name(label));
    let role = literal(scratch.lines("SELECT CURRENT_ROLE()").await?.concat());
    let script = format!(
        "CREATE MASKING POLICY {policy} AS (A INT) RETURNS INT -> IFF(IS_ROLE_IN_SESSION({role}), A, 0);
         CREATE TABLE {table} (A INT WITH MASKING POLICY {policy}); INSERT INTO {table} VALUES (1)"
    );
    scratch.run(&script).await?;
    let read =
        format!("EXECUTE USING POLICY_CONTEXT(CURRENT_ROLE => 'PUBLIC') AS SELECT A FROM {table}");
    Behaviour::expect(scratch.lines(&read).await?, ["0"])
}

/// With nothing downstream, it refreshes only when it is told to.
async fn dynamic_table(scratch: &Scratch, query: &str) -> Result<ObjectName> {
    let (name, warehouse) = (scratch.name("D"), &scratch.warehouse);
    let sql = format!(
        "CREATE DYNAMIC TABLE {name} TARGET_LAG = DOWNSTREAM WAREHOUSE = {warehouse}
         REFRESH_MODE = INCREMENTAL INITIALIZE = ON_CREATE ROW_TIMESTAMP = TRUE AS {query}"
    );
    scratch.run(&sql).await.map(|()| name)
}

/// A rollback renames the base first, and then must still find the dynamic table to drop it.
async fn a_dynamic_table_outlasts_a_rename(scratch: &Scratch) -> Result<()> {
    let [base, renamed] = ["T", "U"].map(|label| scratch.name(label));
    scratch.run(&format!("CREATE TABLE {base} (A INT); INSERT INTO {base} VALUES (1)")).await?;
    let table = dynamic_table(scratch, &format!("SELECT A FROM {base}")).await?;
    let script =
        format!("ALTER DYNAMIC TABLE {table} SUSPEND; ALTER TABLE {base} RENAME TO {renamed}");
    scratch.run(&script).await?;
    Behaviour::expect(catalog::objects(scratch.client(), Scope::Named(&table)).await?.len(), 1)?;
    scratch.run(&format!("DROP DYNAMIC TABLE {table}")).await
}

/// A stale key is recognised by the `*_OLD` column that it names.
async fn a_key_follows_its_column(scratch: &Scratch) -> Result<()> {
    let table = scratch.name("T");
    let script = format!(
        "CREATE TABLE {table} (A INT, B INT, PRIMARY KEY (A, B));
         ALTER TABLE {table} RENAME COLUMN B TO B_OLD;
         ALTER TABLE {table} ADD COLUMN B INT"
    );
    scratch.run(&script).await?;
    let keys = catalog::keys(scratch.client(), &table).await?;
    Behaviour::expect(list(keys.iter().flat_map(|key| &key.columns)), "A, B_OLD")
}

/// Nothing sets NOT NULL again on a column that merely was in the dropped key.
async fn a_dropped_key_keeps_not_null(scratch: &Scratch) -> Result<()> {
    let table = scratch.name("T");
    let script = format!(
        "CREATE TABLE {table} (A INT NOT NULL, PRIMARY KEY (A)); ALTER TABLE {table} DROP PRIMARY KEY"
    );
    scratch.run(&script).await?;
    let columns = catalog::columns(scratch.client(), Kind::Table, &table).await?;
    Behaviour::expect(list(columns), "A NUMBER(38,0) NOT NULL")
}

/// A rollback restores the old key over a column that nothing has filled since.
async fn a_key_takes_nulls(scratch: &Scratch) -> Result<()> {
    let table = scratch.name("T");
    let script = format!(
        "CREATE TABLE {table} (A INT, B INT);
         INSERT INTO {table} VALUES (1, NULL);
         ALTER TABLE {table} ADD CONSTRAINT PK PRIMARY KEY (A, B);
         ALTER TABLE {table} ALTER COLUMN B DROP NOT NULL;
         INSERT INTO {table} VALUES (2, NULL)"
    );
    scratch.run(&script).await?;
    let rows = scratch.lines(&format!("SELECT A, B FROM {table} ORDER BY A")).await?;
    Behaviour::expect(rows, ["1|NULL", "2|NULL"])
}

/// Otherwise a consumer that reads by the finished-at column would get old rows again.
async fn a_winner_keeps_its_commit_time(scratch: &Scratch) -> Result<()> {
    let base = scratch.name("T");
    let script =
        format!("CREATE TABLE {base} (ID INT, K INT); INSERT INTO {base} VALUES (1, 10), (2, 20)");
    scratch.run(&script).await?;
    let query = format!(
        "SELECT ID, K FROM {base} QUALIFY ROW_NUMBER() OVER (PARTITION BY K ORDER BY ID DESC) = 1"
    );
    let winners = dynamic_table(scratch, &query).await?;
    scratch
        .run(&format!("INSERT INTO {base} VALUES (3, 20); ALTER DYNAMIC TABLE {winners} REFRESH"))
        .await?;
    let ages = format!("SELECT ID, RANK() OVER (ORDER BY {COMMIT_TIME}) FROM {winners} ORDER BY 1");
    Behaviour::expect(scratch.lines(&ages).await?, ["1|1", "3|2"])
}

/// The watermark and the split both take a row with no commit time for an old one.
async fn old_rows_come_first(scratch: &Scratch) -> Result<()> {
    let table = scratch.name("T");
    let script = format!(
        "CREATE TABLE {table} (A INT); INSERT INTO {table} VALUES (1);
         ALTER TABLE {table} SET ROW_TIMESTAMP = TRUE; INSERT INTO {table} VALUES (2)"
    );
    scratch.run(&script).await?;
    let ages = format!(
        "SELECT A, RANK() OVER (ORDER BY {COMMIT_TIME} NULLS FIRST) FROM {table} ORDER BY 1"
    );
    Behaviour::expect(scratch.lines(&ages).await?, ["1|1", "2|2"])
}

/// V3 keeps both in one table, so that the watermark cannot run ahead of the losers.
async fn losers_keep_up_with_their_watermark(scratch: &Scratch) -> Result<()> {
    let base = scratch.name("T");
    let script = format!(
        "CREATE TABLE {base} (ID INT, K INT) ROW_TIMESTAMP = TRUE;
         INSERT INTO {base} VALUES (1, 10), (2, 10), (3, 20)"
    );
    scratch.run(&script).await?;
    let query = format!(
        "SELECT ID, NULL::TIMESTAMP_LTZ AS WATERMARK FROM {base}
         QUALIFY ROW_NUMBER() OVER (PARTITION BY K ORDER BY ID DESC) > 1
         UNION ALL SELECT NULL, MAX({COMMIT_TIME}) FROM {base}"
    );
    let losers = dynamic_table(scratch, &query).await?;
    scratch
        .run(&format!("INSERT INTO {base} VALUES (4, 20); ALTER DYNAMIC TABLE {losers} REFRESH"))
        .await?;
    let shown = catalog::dynamic_tables(scratch.client(), Scope::Named(&losers)).await?;
    Behaviour::expect(list(shown.iter().map(|table| &table.refresh_mode)), "INCREMENTAL")?;
    let ids = format!("SELECT ID FROM {losers} WHERE ID IS NOT NULL ORDER BY ID");
    Behaviour::expect(scratch.lines(&ids).await?, ["1", "3"])?;
    let covered = format!(
        "SELECT B.ID FROM {base} AS B INNER JOIN {losers} AS L ON B.{COMMIT_TIME} = L.WATERMARK"
    );
    Behaviour::expect(scratch.lines(&covered).await?, ["4"])
}
