use super::*;

async fn estate_with_stream(mode: &str) -> Estate {
    let estate = Estate::new().await;
    let sql = format!(
        "CREATE TABLE T (A INT, B INT); INSERT INTO T VALUES (1, 0), (2, 0), (2, 0);
         CREATE STREAM S ON TABLE T {mode}; CREATE TABLE SINK (A INT NOT NULL)"
    );
    estate.run(&sql).await;
    estate
}

#[tokio::test]
async fn a_stream_follows_a_rename_and_only_committed_dml_consumes_it() {
    let estate = estate_with_stream("APPEND_ONLY = TRUE").await;
    estate
        .run("ALTER TABLE T RENAME TO \"t\"; CREATE TABLE T (A INT); INSERT INTO T VALUES (9)")
        .await;
    estate.run("INSERT INTO \"t\" VALUES (3, 0); UPDATE \"t\" SET A = 4").await;
    assert_eq!(estate.pick("SHOW STREAMS LIKE 'S'", "table_name").await, ["SHOP.SALES.\"t\""]);
    estate.error("INSERT INTO SINK SELECT NULL FROM S").await;
    assert_eq!(estate.rows("SELECT A FROM S").await, ["3"]);
    estate.run("INSERT INTO SINK SELECT A FROM S WHERE FALSE").await;
    assert_eq!(estate.value("SELECT SYSTEM$STREAM_HAS_DATA('S')").await, "false");
}

#[tokio::test]
async fn a_standard_stream_shows_net_changes() {
    let estate = estate_with_stream("").await;
    let changes = "SELECT A, B, METADATA$ACTION, METADATA$ISUPDATE FROM S ORDER BY A, B";
    estate.run("INSERT INTO T VALUES (3, 0); UPDATE T SET B = 1 WHERE A <> 2").await;
    assert_eq!(
        estate.rows(changes).await,
        ["1 0 DELETE true", "1 1 INSERT true", "3 1 INSERT false"]
    );
    estate.run("INSERT INTO SINK SELECT A FROM S; DELETE FROM T WHERE A = 2").await;
    assert_eq!(estate.rows(changes).await, ["2 0 DELETE false", "2 0 DELETE false"]);
}

#[tokio::test]
async fn a_stream_holds_still_within_a_transaction() {
    let estate = estate_with_stream("APPEND_ONLY = TRUE").await;
    let sql = "INSERT INTO T VALUES (3, 0);
        BEGIN BEGIN TRANSACTION;
            INSERT INTO SINK SELECT A FROM S; INSERT INTO T VALUES (4, 0); INSERT INTO SINK SELECT A FROM S;
        COMMIT; END;
        SELECT A FROM SINK";
    assert_eq!(estate.rows(sql).await, ["3", "3"]);
    assert_eq!(estate.rows("SELECT A FROM S").await, ["4"]);
}

#[tokio::test]
async fn a_stream_goes_stale_once_its_task_stops_polling() {
    let estate = Estate::new().await;
    estate.wait(30 * DAY).await;
    assert_eq!(estate.pick("SHOW STREAMS", "stale").await, ["false"]);
    estate.run("ALTER TASK ORDERS_DEDUP_TASK SUSPEND").await;
    estate.wait(15 * DAY).await;
    assert_eq!(estate.pick("SHOW STREAMS", "stale").await, ["true"]);
    assert!(estate.error("SELECT * FROM ORDERS_STREAM").await.message.contains("stale"));
}

#[tokio::test]
async fn a_break_in_change_tracking_makes_a_stream_stale() {
    let estate = estate_with_stream("").await;
    estate
        .run("ALTER TABLE T UNSET CHANGE_TRACKING; ALTER TABLE T SET CHANGE_TRACKING = TRUE")
        .await;
    assert_eq!(estate.pick("SHOW STREAMS LIKE 'S'", "stale").await, ["true"]);
}

#[tokio::test]
async fn initial_rows_come_first_and_later_changes_after_them() {
    let estate = Estate::new().await;
    estate
        .run(
            "CREATE TABLE T (A INT); CREATE TABLE SEEN (A INT); INSERT INTO T VALUES (1);
             CREATE STREAM S ON TABLE T SHOW_INITIAL_ROWS = TRUE; INSERT INTO T VALUES (2);
             INSERT INTO SEEN SELECT A FROM S",
        )
        .await;
    assert_eq!(estate.rows("SELECT A FROM SEEN").await, ["1"]);
    assert_eq!(estate.rows("SELECT A FROM S").await, ["2"]);
}
