use super::*;

const DYNAMIC: &str =
    "CREATE DYNAMIC TABLE D TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS SELECT * FROM T";

#[tokio::test]
async fn a_sequence_never_gives_a_value_twice() {
    let estate = Estate::new().await;
    let sql = "CREATE SEQUENCE IDS START = 10 INCREMENT BY 5; CREATE TABLE T (N NUMBER DEFAULT ids.nextval, A NUMBER);
               INSERT INTO T (A) VALUES (1), (2); INSERT INTO T SELECT IDS.NEXTVAL, 3";
    estate.run(sql).await;
    let estate = Estate::open(estate.dir).await;
    let values = estate.rows("INSERT INTO T (A) VALUES (4); SELECT N FROM T ORDER BY A").await;
    assert_eq!(values, ["10", "15", "20", "25"]);
    assert_eq!(estate.pick("DESCRIBE TABLE T", "default").await[0], "SHOP.SALES.IDS.NEXTVAL");
}

#[tokio::test]
async fn a_collation_decides_what_is_equal_wherever_the_column_goes() {
    let estate = Estate::with_table("K VARCHAR(9) COLLATE 'en-ci-ai', N NUMBER").await;
    let sql = "INSERT INTO T VALUES ('café', 1), ('CAFE', 2), ('bar', 3); CREATE VIEW V AS SELECT * FROM T;
               CREATE TABLE U AS SELECT * FROM V QUALIFY ROW_NUMBER() OVER (PARTITION BY K ORDER BY N DESC) = 1";
    estate.run(sql).await;
    for (query, answer) in [
        ("SELECT K FROM U ORDER BY K", "bar CAFE"),
        ("SELECT COUNT(*) FROM V WHERE K = 'Cafe'", "2"),
        ("SELECT COUNT(*) FROM V WHERE K COLLATE 'utf8' = 'Cafe'", "0"),
        ("SELECT COUNT(DISTINCT K) FROM T", "2"),
        ("SELECT COUNT(DISTINCT COLLATE(K, '')) FROM T", "3"),
        ("SELECT K, SUM(N) FROM T GROUP BY K ORDER BY K", "bar 3 CAFE 3"),
        ("SELECT COUNT(*) FROM T JOIN U ON T.K = U.K", "3"),
        ("SELECT COUNT(*) FROM T WHERE K IN (SELECT K FROM U)", "3"),
        ("SELECT COUNT(*) FROM T WHERE EXISTS (SELECT 1 FROM U WHERE U.K = T.K)", "3"),
        ("SELECT COUNT(*) FROM (SELECT K FROM T MINUS SELECT K FROM U)", "0"),
    ] {
        assert_eq!(estate.rows(query).await.join(" "), answer, "{query}");
    }
    assert_eq!(estate.pick("DESCRIBE VIEW V", "type").await[0], "VARCHAR(9) COLLATE 'en-ci-ai'");
    estate.refuses(&[("SELECT CAST('a' AS VARCHAR(9) COLLATE 'en-ci')", "syntax error")]).await;
}

#[tokio::test]
async fn a_structured_column_is_described_and_holds_no_value() {
    let estate = Estate::with_table("N NUMBER, A ARRAY(NUMBER(38,0))").await;
    let types = estate.pick("INSERT INTO T (N) VALUES (1); DESCRIBE TABLE T", "type").await;
    assert_eq!(types[1], "ARRAY(NUMBER(38,0))");
    assert_eq!(estate.error("INSERT INTO T SELECT 1, ARRAY_CONSTRUCT(1)").await.code, "000002");
    estate.refuses(&[(DYNAMIC, "cannot hold the type ARRAY(")]).await;
}

#[tokio::test]
async fn a_timestamps_default_must_have_its_scale() {
    let estate = Estate::with_table("A TIMESTAMP_NTZ DEFAULT CURRENT_TIMESTAMP()").await;
    let create = |default| format!("CREATE TABLE U (A TIMESTAMP_NTZ(6) DEFAULT {default})");
    assert_eq!(estate.error(&create("CURRENT_TIMESTAMP()")).await.code, "002262");
    estate.run(&create("CURRENT_TIMESTAMP()::TIMESTAMP_NTZ(6)")).await;
}

#[tokio::test]
async fn a_schema_that_defaults_to_iceberg_makes_no_native_table_and_alters_none() {
    let estate = Estate::with_table("A BOOLEAN").await;
    let settings =
        "ALTER DATABASE SHOP SET CATALOG = 'SNOWFLAKE' DEFAULT_METADATA_WRITE_FORMAT = 'ICEBERG'";
    estate.administer(settings).await;
    let sql = "CREATE TABLE U (A BOOLEAN); ALTER TABLE U SET COMMENT = 'x'; SHOW OBJECTS LIKE 'U'";
    assert_eq!(estate.pick(sql, "is_iceberg comment").await, ["Y x"]);
    estate.refuses(&[("ALTER TABLE T RENAME TO T2", "DEFAULT_METADATA_WRITE_FORMAT")]).await;
}

#[tokio::test]
async fn a_refresh_over_a_rely_key_that_repeats_is_refused() {
    let estate = Estate::with_table("K NUMBER, CONSTRAINT PK PRIMARY KEY (K) RELY").await;
    estate.run(&format!("{DYNAMIC}; INSERT INTO T VALUES (1), (1)")).await;
    estate.refuses(&[("ALTER DYNAMIC TABLE D REFRESH", "RELY key")]).await;
    estate.run("ALTER TABLE T ALTER CONSTRAINT PK NORELY; ALTER DYNAMIC TABLE D REFRESH").await;
}

#[tokio::test]
async fn a_column_is_widened_and_never_converted() {
    let estate = Estate::with_table("K VARCHAR(2), N NUMBER(3,1)").await;
    let sql = "ALTER TABLE T ALTER COLUMN K SET DATA TYPE VARCHAR(4); ALTER TABLE T MODIFY N TYPE NUMBER(5,1);
               INSERT INTO T VALUES ('four', 1234.5)";
    estate.run(sql).await;
    assert_eq!(estate.pick("DESCRIBE TABLE T", "type").await, ["VARCHAR(4)", "NUMBER(5,1)"]);
    let refused = ["K TYPE VARCHAR(3)", "K TYPE NUMBER", "N TYPE NUMBER(9,2)"];
    for sql in refused.map(|change| format!("ALTER TABLE T ALTER COLUMN {change}")) {
        estate.refuses(&[(&sql, "cannot change column")]).await;
    }
}

#[tokio::test]
async fn a_table_that_is_cloned_from_a_dynamic_table_keeps_the_rows_of_that_moment() {
    let estate = Estate::with_table("A NUMBER").await;
    estate.run(&format!("INSERT INTO T VALUES (1); {DYNAMIC}; CREATE TABLE C CLONE D")).await;
    estate
        .run("INSERT INTO T VALUES (2); ALTER DYNAMIC TABLE D REFRESH; INSERT INTO C VALUES (3)")
        .await;
    assert_eq!(estate.rows("SELECT A FROM C ORDER BY A").await, ["1", "3"]);
    estate.run(&DYNAMIC.replace("D TARGET", "E INITIALIZE = ON_SCHEDULE TARGET")).await;
    estate.refuses(&[("CREATE TABLE F CLONE E", "not initialized")]).await;
}
