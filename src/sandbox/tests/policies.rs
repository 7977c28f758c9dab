use super::*;

const REFERENCES: &str = "SELECT POLICY_NAME, REF_COLUMN_NAME, REF_ARG_COLUMN_NAMES
    FROM TABLE(INFORMATION_SCHEMA.POLICY_REFERENCES(REF_ENTITY_NAME => 'T', REF_ENTITY_DOMAIN => 'TABLE'))";

/// `LOADER` sees all of `T`. `ANALYST` sees its `eu` rows, and their mail only where it is public.
async fn protected(kind: &str) -> Estate {
    let estate = Estate::new().await;
    let sql = "CREATE TABLE ACCESS (ROLE_NAME STRING, AREA STRING);
               REVOKE SELECT ON TABLE ACCESS FROM ROLE ANALYST;
               INSERT INTO ACCESS VALUES ('ANALYST', 'eu');
               CREATE ROW ACCESS POLICY AREAS AS (R STRING) RETURNS BOOLEAN ->
                   CURRENT_ROLE() = 'LOADER'
                   OR EXISTS (SELECT 1 FROM ACCESS WHERE IS_ROLE_IN_SESSION(ROLE_NAME) AND AREA = R);
               CREATE MASKING POLICY HIDE AS (V STRING, OPEN BOOLEAN) RETURNS STRING ->
                   CASE WHEN OPEN OR IS_ROLE_IN_SESSION('LOADER') THEN V ELSE '***' END";
    estate.run(sql).await;
    let sql = format!(
        "CREATE {kind} T (ID INT, MAIL STRING WITH MASKING POLICY HIDE USING (MAIL, SHOWN),
             SHOWN BOOLEAN, REGION STRING) WITH ROW ACCESS POLICY AREAS ON (REGION);
         INSERT INTO T VALUES (1, 'a', TRUE, 'eu'), (2, 'b', FALSE, 'eu'), (3, 'c', FALSE, 'eu'),
             (4, 'd', TRUE, 'us');
         GRANT ALL ON TABLE T TO ROLE ANALYST"
    );
    estate.run(&sql).await;
    estate
}

#[tokio::test]
async fn every_read_is_filtered_and_masked() {
    let estate = protected("ICEBERG TABLE").await;
    let sql = "CREATE VIEW V AS SELECT * FROM T; CREATE TABLE KEPT (MAIL STRING);
               GRANT SELECT ON VIEW V TO ANALYST; GRANT INSERT ON TABLE KEPT TO ANALYST";
    estate.run(sql).await;
    assert_eq!(estate.value("SELECT MAIL FROM V ORDER BY ID").await, "abcd");
    estate.run("USE ROLE ANALYST").await;
    for (sql, expected) in [
        ("SELECT MAIL FROM V ORDER BY ID", "a******"),
        ("SELECT COUNT(*) FROM T", "3"),
        ("SELECT COUNT(*) FROM T WHERE SHOP.SALES.T.MAIL = 'b'", "0"),
        ("SELECT COUNT(*) FROM T A JOIN T B ON A.MAIL = B.MAIL", "5"),
        ("SELECT COUNT(*) FROM T GROUP BY MAIL ORDER BY 1", "12"),
        ("INSERT INTO KEPT SELECT MAIL FROM T; SELECT * FROM KEPT ORDER BY 1", "******a"),
    ] {
        assert_eq!(estate.value(sql).await, expected, "{sql}");
    }
    assert_eq!(estate.pick("SHOW TABLES LIKE 'T'", "rows").await, ["4"]);
    estate.error("SELECT * FROM ACCESS").await;
}

#[tokio::test]
async fn a_change_sees_masks_and_does_not_write_them_back() {
    let estate = protected("TABLE").await;
    let sql = "USE ROLE ANALYST; UPDATE T SET ID = ID + 10 WHERE MAIL = '***';
               DELETE FROM T WHERE SHOWN;
               MERGE INTO T USING (SELECT 12 AS K UNION ALL SELECT 4) ON ID = K
                   WHEN MATCHED THEN UPDATE SET ID = 22;
               USE ROLE LOADER; SELECT ID, MAIL FROM T ORDER BY 1";
    assert_eq!(estate.rows(sql).await, ["4 d", "13 c", "22 b"]);
}

#[tokio::test]
async fn a_dynamic_table_and_a_stream_hold_what_their_reader_sees() {
    let estate = protected("TABLE").await;
    let sql = "CREATE STREAM S ON TABLE T; INSERT INTO T VALUES (5, 'e', FALSE, 'eu');
               CREATE DYNAMIC TABLE D TARGET_LAG = DOWNSTREAM WAREHOUSE = LOAD_WH AS SELECT MAIL FROM T;
               ALTER MASKING POLICY HIDE SET BODY -> IFF((SELECT COUNT(*) FROM ACCESS) > 0, '-', V);
               ALTER DYNAMIC TABLE D REFRESH; SELECT * FROM D";
    assert_eq!(estate.value(sql).await, "-----");
    assert_eq!(estate.value("SELECT MAIL FROM S").await, "-");
}

#[tokio::test]
async fn attaching_needs_the_privilege_and_matching_columns() {
    let estate = protected("TABLE").await;
    estate.administer("CREATE MASKING POLICY THEIRS AS (V STRING) RETURNS STRING -> NULL").await;
    let cases = [
        ("ALTER TABLE ORDERS ALTER NOTE SET MASKING POLICY THEIRS", "not authorized"),
        ("ALTER TABLE ORDERS ADD ROW ACCESS POLICY AREAS ON (ORDER_ID)", "does not match"),
        ("ALTER TABLE T ALTER REGION SET MASKING POLICY HIDE USING (REGION, SHOWN)", "masked"),
        ("ALTER TABLE T DROP COLUMN SHOWN", "a policy"),
        ("DROP MASKING POLICY HIDE", "attached"),
        ("CREATE MASKING POLICY P AS (V STRING) RETURNS INT -> 1", "must return VARCHAR"),
        ("CREATE MASKING POLICY P AS (V STRING) RETURNS STRING -> W", "invalid identifier"),
        ("ALTER TABLE ACCESS ADD ROW ACCESS POLICY AREAS ON (AREA); SELECT * FROM T", "again"),
    ];
    estate.refuses(&cases).await;
    estate.administer("GRANT APPLY MASKING POLICY ON ACCOUNT TO ROLE FINANCE").await;
    let sql = "USE ROLE FINANCE; ALTER TABLE T ALTER MAIL SET MASKING POLICY THEIRS FORCE;
               USE ROLE LOADER; ALTER TABLE T DROP ALL ROW ACCESS POLICIES;
               ALTER TABLE T ALTER MAIL SET NOT NULL; SELECT COUNT(*), COUNT(MAIL) FROM T";
    assert_eq!(estate.value(sql).await, "4 0");
}

#[tokio::test]
async fn a_role_is_shown_only_the_policies_that_it_may_apply() {
    let estate = protected("TABLE").await;
    let both = ["AREAS NULL [ \"REGION\" ]", "HIDE MAIL [ \"SHOWN\" ]"];
    assert_eq!(estate.rows(REFERENCES).await, both);
    assert_eq!(
        estate.pick("DESCRIBE MASKING POLICY HIDE", "signature return_type").await,
        ["(V VARCHAR, OPEN BOOLEAN) VARCHAR(16777216)"]
    );
    let ddl = "SELECT GET_DDL('TABLE', 'T')";
    assert_eq!(estate.value(ddl).await.matches("#UNKNOWN_POLICY").count(), 2);
    estate.run("USE ROLE ACCOUNTADMIN").await;
    assert!(estate.value(ddl).await.contains("POLICY SHOP.SALES.HIDE USING (MAIL, SHOWN)"));
    estate.run("GRANT OWNERSHIP ON MASKING POLICY HIDE TO ROLE FINANCE; USE ROLE LOADER").await;
    assert_eq!(estate.rows(REFERENCES).await, both[..1]);
    estate.run("GRANT OWNERSHIP ON ROW ACCESS POLICY AREAS TO ROLE FINANCE").await;
    assert_eq!(estate.error(REFERENCES).await.code, "003001");
    assert!(estate.rows(&format!("USE ROLE ANALYST; {REFERENCES}")).await.is_empty());
}

#[tokio::test]
async fn a_views_policy_comes_on_top_of_its_tables() {
    let estate = protected("TABLE").await;
    let sql = "CREATE MASKING POLICY MARK AS (V STRING) RETURNS STRING -> '#' || V;
               CREATE VIEW V (ID, MAIL WITH MASKING POLICY MARK) AS SELECT ID, MAIL FROM T;
               GRANT SELECT ON VIEW V TO ANALYST; USE ROLE ANALYST; SELECT MAIL FROM V ORDER BY ID";
    assert_eq!(estate.rows(sql).await, ["#a", "#***", "#***"]);
    let sql = "USE ROLE LOADER; CREATE OR REPLACE VIEW V COPY GRANTS AS SELECT ID, MAIL FROM T;
               SELECT MAIL FROM V ORDER BY ID";
    assert_eq!(estate.value(sql).await, "abcd");
}

#[tokio::test]
async fn a_dynamic_table_stays_incremental_and_has_only_its_own_policies() {
    let estate = protected("TABLE").await;
    let sql = "CREATE DYNAMIC TABLE D (ID, REGION) TARGET_LAG = DOWNSTREAM WAREHOUSE = LOAD_WH
                   REFRESH_MODE = INCREMENTAL WITH ROW ACCESS POLICY AREAS ON (REGION)
                   AS SELECT ID, REGION FROM T;
               CREATE DYNAMIC TABLE OPEN TARGET_LAG = DOWNSTREAM WAREHOUSE = LOAD_WH AS SELECT MAIL FROM T;
               GRANT SELECT ON DYNAMIC TABLE D TO ANALYST; GRANT SELECT ON DYNAMIC TABLE OPEN TO ANALYST;
               USE ROLE ANALYST; SELECT ID FROM D ORDER BY 1";
    assert_eq!(estate.value(sql).await, "123");
    assert_eq!(estate.value("SELECT MAIL FROM OPEN ORDER BY 1").await, "abcd");
}

#[tokio::test]
async fn policy_context_gives_another_roles_rows() {
    let estate = protected("TABLE").await;
    let sql =
        "EXECUTE USING POLICY_CONTEXT(CURRENT_ROLE => 'ANALYST') AS SELECT MAIL FROM T ORDER BY ID";
    assert_eq!(estate.value(sql).await, "a******");
    estate.run("USE ROLE ANALYST; USE SECONDARY ROLES NONE").await;
    estate.error(&sql.replace("ANALYST", "LOADER")).await;
}

#[tokio::test]
async fn behind_a_view_the_invoker_is_its_owner() {
    let estate = protected("TABLE").await;
    let sql = "ALTER MASKING POLICY HIDE SET BODY -> INVOKER_ROLE();
               CREATE VIEW V AS SELECT MAIL FROM T; GRANT SELECT ON VIEW V TO ANALYST; USE ROLE ANALYST";
    estate.run(sql).await;
    assert_eq!(estate.value("SELECT DISTINCT MAIL FROM T").await, "ANALYST");
    assert_eq!(estate.value("SELECT DISTINCT MAIL FROM V").await, "LOADER");
}
