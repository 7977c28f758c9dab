//! Every supported type, at its extremes.

use rstest::rstest;

use super::assert_refused;
use crate::journal::{Check, Status};
use crate::tests::world::World;

const TABLE: &str = r#""All ""types""; --""#;
const EXTREMES: &str = r#"
    ("id" NUMBER(38, 0), FINE NUMBER(38, 37), F FLOAT, "it's text" VARCHAR(20) DEFAULT 'n/a', B BINARY(4), YES BOOLEAN, D DATE,
     T TIME(9), NTZ TIMESTAMP_NTZ(9), LTZ TIMESTAMP_LTZ(3), TZ TIMESTAMP_TZ(9), V VARIANT, PRIMARY KEY (D, "id"));
    INSERT INTO {table}
    SELECT 99999999999999999999999999999999999999, 9.9999999999999999999999999999999999999, 1.7976931348623157e308::FLOAT, 'ü''\\ 🙂',
        TO_BINARY('00FF', 'HEX'), TRUE, '9999-12-31'::DATE, '23:59:59.999999999'::TIME, '9999-12-31 23:59:59.999999999'::TIMESTAMP_NTZ,
        '1969-12-31 23:59:59.999'::TIMESTAMP_LTZ, '2026-03-01 00:00:00.000001 +05:30'::TIMESTAMP_TZ, PARSE_JSON('{"a": [1, null, "x"]}')
    UNION ALL SELECT -99999999999999999999999999999999999999, -0.0000000000000000000000000000000000001, 'NaN'::FLOAT, '',
        TO_BINARY('', 'HEX'), FALSE, '0001-01-01'::DATE, '00:00:00'::TIME, '1969-12-31 23:59:59.999999999'::TIMESTAMP_NTZ,
        '0001-01-01 00:00:00'::TIMESTAMP_LTZ, '1970-01-01 00:00:00 +00:00'::TIMESTAMP_TZ, PARSE_JSON('null')
    UNION ALL SELECT 0, NULL, '-inf'::FLOAT, NULL, NULL, NULL, '2026-01-01'::DATE, NULL, NULL, NULL, NULL, NULL"#;

async fn with_extremes(plan: &str) -> World {
    let mut world = World::with_customers().await;
    world.sql(&format!("CREATE TABLE {TABLE} {}", EXTREMES.replace("{table}", TABLE))).await;
    let partitions = "[{column: YES}, {column: D, transform: year}, {column: NTZ, transform: month}, \
                      {column: LTZ, transform: day}, {column: TZ, transform: hour}, {column: '\"id\"', transform: bucket}]";
    world.amend_plan(&format!("table: 'SHOP.SALES.{TABLE}'\npartition_by: {partitions}\n{plan}"));
    world
}

async fn cells(world: &World, columns: &str) -> Vec<String> {
    world.lines(&format!("SELECT {columns} FROM {TABLE} ORDER BY D")).await
}

#[rstest]
#[case(2, "VARCHAR")]
#[case(3, "VARIANT")]
#[tokio::test]
async fn values_arrive_intact_and_come_back(#[case] version: u8, #[case] variant: &str) {
    let world =
        with_extremes(&format!("iceberg_version: {version}\naccept_loss: [T, NTZ, TZ]")).await;
    let unaltered = r#""id", FINE, F, "it's text", B, YES, D, LTZ, V"#;
    let (kept, all) = (cells(&world, unaltered).await, cells(&world, "*").await);
    world.apply().await.unwrap();

    assert_eq!(world.three_names().await, "in-");
    assert_eq!(cells(&world, unaltered).await, kept);
    let cut = "TO_VARCHAR(T, 'HH24:MI:SS.FF9'), TO_VARCHAR(NTZ, 'YYYY-MM-DD HH24:MI:SS.FF9'), TO_VARCHAR(TZ, 'DD HH24:MI:SS.FF9')";
    assert_eq!(
        cells(&world, cut).await,
        [
            "00:00:00.000000000|1969-12-31 23:59:59.999999000|01 00:00:00.000000000",
            "NULL|NULL|NULL",
            "23:59:59.999999000|9999-12-31 23:59:59.999999000|28 18:30:00.000001000",
        ]
    );
    let described = crate::tests::promises::shown(
        &world,
        &format!("DESCRIBE TABLE {TABLE}"),
        &["type", "default"],
    )
    .await;
    assert!(described[11].starts_with(variant) && described[3].ends_with("'n/a'"), "{described:?}");
    assert_eq!([&described[0], &described[1]], ["NUMBER(38,0)|-", "NUMBER(38,37)|-"]);

    // A write makes the rollback rewrite the native table, which must cost it no digit.
    world.sql(&format!(r#"INSERT INTO {TABLE} ("id", D) VALUES (1, '2026-06-01')"#)).await;
    world.rollback().await.unwrap();
    let mut back = cells(&world, "*").await;
    assert!(back.remove(2).starts_with("1|"));
    assert_eq!(back, all);
}

#[tokio::test]
async fn a_real_loss_is_counted_and_needs_its_column_accepted() {
    let world = with_extremes("accept_loss: [T]").await;
    let columns = world.facts("column").await;
    assert_eq!(
        columns[7..11],
        [
            "T TIME(9) -> TIME(6); 1 values lose sub-microsecond digits",
            "NTZ TIMESTAMP_NTZ(9) -> TIMESTAMP_NTZ(6); 2 values lose sub-microsecond digits",
            "LTZ TIMESTAMP_LTZ(3) -> TIMESTAMP_LTZ(6)",
            "TZ TIMESTAMP_TZ(9) -> TIMESTAMP_LTZ(6); 1 values lose a zone offset; 0 values lose sub-microsecond digits",
        ]
    );
    assert_refused(world.apply().await, "2 values of NTZ would lose sub-microsecond digits");
    assert_refused(world.apply().await, "1 values of TZ would lose a zone offset");
}

#[tokio::test]
async fn a_loss_that_arrives_after_the_profile_fails_validation() {
    let mut world = World::with_customers().await;
    world.sql("UPDATE CUSTOMERS SET CREATED_AT = NULL").await;
    world.amend_plan("accept_loss: []");
    world.apply_until(crate::journal::Phase::Baseline).await;
    world.sql("UPDATE CUSTOMERS SET CREATED_AT = '2026-01-01 00:00:00 +02:00'::TIMESTAMP_TZ").await;
    world.resume().await.unwrap_err();
    let detail = world.check(Check::DIFFERENCE).await.detail;
    assert!(
        detail.contains("lose a zone offset, which `accept_loss` does not list: 3"),
        "{detail}"
    );
}

#[rstest]
#[case::keys_merge(
    "(A TIME PRIMARY KEY) ; INSERT INTO T VALUES ('01:00:00.0000001'), ('01:00:00.0000002')",
    "[]",
    "1 keys differ"
)]
#[case::hour_of_a_date(
    "(A DATE)",
    "[{column: A, transform: hour}]",
    "no partition HOUR(A) of a DATE"
)]
#[case::no_such_column("(A DATE)", "[{column: B}]", "no column B")]
#[tokio::test]
async fn these_tables_are_refused(
    #[case] table: &str,
    #[case] partitions: &str,
    #[case] saying: &str,
) {
    let mut world = World::with_customers().await;
    world.sql(&format!("CREATE TABLE T {table}")).await;
    world.amend_plan(&format!("table: SHOP.SALES.T\naccept_loss: all\npartition_by: {partitions}"));
    assert_refused(world.apply().await, saying);
}

#[rstest]
#[case::empty("(A INT PRIMARY KEY)", Status::NotApplicable)]
#[case::repeated_rows_and_no_key("(A INT); INSERT INTO T VALUES (1), (1), (NULL)", Status::Passed)]
#[case::null_keys(
    "(A INT PRIMARY KEY); ALTER TABLE T ALTER COLUMN A DROP NOT NULL; INSERT INTO T VALUES (1), (1), (NULL)",
    Status::Passed
)]
#[case::a_float_key("(A FLOAT PRIMARY KEY); INSERT INTO T VALUES (0.1)", Status::Passed)]
#[tokio::test]
async fn these_tables_convert(#[case] table: &str, #[case] difference: Status) {
    let mut world = World::with_customers().await;
    world.sql(&format!("CREATE TABLE T {table}")).await;
    world.amend_plan("table: SHOP.SALES.T\naccept_loss: []\npartition_by: []");
    let before = world.lines("SELECT * FROM T ORDER BY 1").await;
    world.apply().await.unwrap();
    assert_eq!(world.lines("SELECT * FROM T ORDER BY 1").await, before);
    assert_eq!(world.check(Check::DIFFERENCE).await.status, difference);
}

#[rstest]
#[case(2, &["N"])]
#[case(3, &["N", "AT"])]
#[tokio::test]
async fn defaults_are_carried_where_the_version_allows(#[case] version: u8, #[case] lost: &[&str]) {
    let mut world = World::with_customers().await;
    world
        .sql(
            "CREATE TABLE T (N INT AUTOINCREMENT, A INT DEFAULT 7, AT DATE DEFAULT CURRENT_DATE())",
        )
        .await;
    world.amend_plan(&format!(
        "table: SHOP.SALES.T\naccept_loss: []\npartition_by: []\niceberg_version: {version}"
    ));
    let listed = world.facts("not carried").await;
    let defaults = listed.iter().filter(|it| it.starts_with("the default"));
    assert_eq!(defaults.filter_map(|it| it.rsplit(' ').next()).collect::<Vec<_>>(), lost);
    world.apply().await.unwrap();
    world.sql("INSERT INTO T (N) VALUES (1)").await;
    assert_eq!(world.lines("SELECT A, AT IS NULL FROM T").await, [format!("7|{}", version == 3)]);
}

#[tokio::test]
async fn rows_are_read_once_to_profile_once_to_copy_and_once_a_side_to_validate() {
    let world = World::with_customers().await;
    world.apply().await.unwrap();
    // A peek at one row is no pass over the table.
    let reads = "SELECT QUERY_ID FROM TABLE(SHOP.INFORMATION_SCHEMA.QUERY_HISTORY(RESULT_LIMIT => 10000)) \
                 WHERE STARTSWITH(QUERY_TAG, 'cutover') AND BYTES_SCANNED > 0 AND NOT ENDSWITH(QUERY_TEXT, ' LIMIT 1')";
    let mut scanned = Vec::new();
    for id in world.lines(reads).await {
        let tables = format!(
            "SELECT GET(OPERATOR_ATTRIBUTES, 'table_name')::VARCHAR FROM TABLE(GET_QUERY_OPERATOR_STATS('{id}'))"
        );
        scanned.extend(world.lines(&tables).await);
    }
    scanned.sort();
    assert_eq!(
        scanned,
        ["", "", "", "_ICEBERG"].map(|suffix| format!("SHOP.SALES.CUSTOMERS{suffix}"))
    );
}
