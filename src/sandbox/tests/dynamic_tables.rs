use super::*;

const HISTORY: &str = "SELECT STATE, REFRESH_ACTION FROM TABLE(
    SHOP.INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(NAME => 'SHOP.SALES.D')
) ORDER BY DATA_TIMESTAMP";

fn dynamic_table(name: &str, query: &str) -> String {
    format!(
        "CREATE DYNAMIC TABLE {name} TARGET_LAG = '5 minutes' WAREHOUSE = LOAD_WH
         REFRESH_MODE = INCREMENTAL AS {query}"
    )
}

async fn estate_with_dynamic_table() -> Estate {
    let estate = Estate::new().await;
    estate.run("CREATE TABLE T (A INT); INSERT INTO T VALUES (1)").await;
    estate.run(&dynamic_table("D", "SELECT A FROM T")).await;
    estate
}

#[tokio::test]
async fn it_lags_until_it_is_due_and_skips_unchanged_sources() {
    let estate = estate_with_dynamic_table().await;
    assert_eq!(estate.pick("SHOW TABLES LIKE 'T'", "change_tracking").await, ["ON"]);
    assert_eq!(estate.rows("INSERT INTO T VALUES (2); SELECT A FROM D").await, ["1"]);
    estate.wait(5 * MINUTE).await;
    assert_eq!(estate.rows("SELECT A FROM D ORDER BY A").await, ["1", "2"]);
    estate.run("ALTER DYNAMIC TABLE D REFRESH").await;
    let expected = ["SUCCEEDED INCREMENTAL", "SUCCEEDED INCREMENTAL", "SUCCEEDED NO_DATA"];
    assert_eq!(estate.rows(HISTORY).await, expected);
}

#[tokio::test]
async fn the_base_at_the_data_timestamp_is_what_the_refresh_saw() {
    let estate = estate_with_dynamic_table().await;
    estate
        .run("INSERT INTO T VALUES (2); ALTER DYNAMIC TABLE D REFRESH; INSERT INTO T VALUES (3)")
        .await;
    let at = estate.pick("SHOW DYNAMIC TABLES", "data_timestamp").await.concat();
    let sql = format!("SELECT A FROM T AT(TIMESTAMP => '{at}'::TIMESTAMP_TZ) ORDER BY A");
    assert_eq!(estate.rows(&sql).await, ["1", "2"]);
}

#[tokio::test]
async fn a_refresh_gives_its_commit_time_only_to_the_rows_that_it_brings() {
    let estate = Estate::new().await;
    estate.run("CREATE TABLE T (A INT); INSERT INTO T VALUES (1), (2), (3)").await;
    estate.run(&dynamic_table("D ROW_TIMESTAMP = TRUE", "SELECT A FROM T")).await;
    estate.run("DELETE FROM T WHERE A = 2; INSERT INTO T VALUES (3), (4); ALTER DYNAMIC TABLE D REFRESH").await;
    let ages =
        "SELECT A, RANK() OVER (ORDER BY METADATA$ROW_LAST_COMMIT_TIME) FROM D ORDER BY 1, 2";
    assert_eq!(estate.rows(ages).await, ["1 1", "3 1", "3 3", "4 3"]);
}

#[tokio::test]
async fn failures_are_in_the_history_and_five_suspend_it() {
    let estate = estate_with_dynamic_table().await;
    estate.error("ALTER TABLE T RENAME TO U; ALTER DYNAMIC TABLE D REFRESH").await;
    assert_eq!(estate.rows(HISTORY).await, ["SUCCEEDED INCREMENTAL", "FAILED NULL"]);
    for state in ["ACTIVE", "ACTIVE", "ACTIVE", "ACTIVE", "SUSPENDED"] {
        estate.wait(5 * MINUTE).await;
        assert_eq!(estate.pick("SHOW DYNAMIC TABLES", "scheduling_state").await, [state]);
    }
    assert_eq!(estate.rows("SELECT A FROM D").await, ["1"]);
}

#[tokio::test]
async fn what_cannot_be_refreshed_is_not_created() {
    let estate = estate_with_dynamic_table().await;
    estate.run("CREATE VIEW V AS SELECT A FROM D").await;
    for (query, cause) in [
        ("SELECT A FROM T WHERE A IN (SELECT A FROM T)", "Change tracking is not supported"),
        ("SELECT A FROM V", "a view over another dynamic table"),
        ("SELECT A / 0 AS A FROM T", "zero"),
    ] {
        let error = estate.error(&dynamic_table("E", query)).await;
        assert!(error.message.contains(cause), "{error}");
    }
    assert_eq!(estate.pick("SHOW DYNAMIC TABLES", "name").await, ["D"]);
}

#[tokio::test]
async fn a_view_over_a_dynamic_table_is_read_only_across_a_boundary() {
    let estate = Estate::with_table("A INT").await;
    let options = "TARGET_LAG = DOWNSTREAM WAREHOUSE = LOAD_WH";
    let sql = format!(
        "INSERT INTO T VALUES (1); CREATE DYNAMIC TABLE UP {options} AS SELECT A FROM T;
         CREATE VIEW V AS SELECT A FROM UP; CREATE DYNAMIC TABLE DOWN {options} AS SELECT A FROM T;
         GRANT SELECT ON DYNAMIC TABLE DOWN TO ANALYST"
    );
    estate.run(&sql).await;
    let redefine =
        |from| format!("CREATE OR ALTER DYNAMIC TABLE DOWN {options} AS SELECT A FROM {from}");
    estate.error(&redefine("V")).await;
    estate.run(&redefine("DYNAMIC_TABLE_REFRESH_BOUNDARY(V)")).await;
    // The boundary also keeps a refresh from reaching what is above it.
    let sql = "INSERT INTO T VALUES (2); ALTER DYNAMIC TABLE DOWN REFRESH; USE ROLE ANALYST; SELECT A FROM DOWN";
    assert_eq!(estate.value(sql).await, "1");
}
