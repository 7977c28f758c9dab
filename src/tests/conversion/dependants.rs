//! What reads a table while it is converted.

use rstest::rstest;

use super::estate;
use crate::tests::estates::Estate;
use crate::tests::promises::shown;
use crate::tests::world::World;

/// A view, a dynamic table over that, and a share.
pub fn depended_on() -> Estate {
    let sql = "CREATE VIEW CREDITS AS SELECT CUSTOMER_ID, CREDIT FROM CUSTOMERS;
        CREATE DYNAMIC TABLE OWED TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS SELECT * FROM CREDITS;
        USE ROLE ACCOUNTADMIN; CREATE SHARE PARTNERS; GRANT USAGE ON DATABASE SHOP TO SHARE PARTNERS;
        GRANT USAGE ON SCHEMA SHOP.SALES TO SHARE PARTNERS;
        GRANT SELECT ON TABLE SHOP.SALES.CUSTOMERS TO SHARE PARTNERS;";
    estate().then(sql).planning("dependants: {dynamic_tables: [OWED]}")
}

#[tokio::test]
async fn they_follow_the_name_there_and_back() {
    let world = World::build(&depended_on()).await;
    let follow = async |id| {
        world.stage_customer(id);
        world.sql("ALTER DYNAMIC TABLE OWED REFRESH").await;
        assert_eq!(world.lines("SELECT MAX(CUSTOMER_ID) FROM OWED").await, [id.to_string()]);
        let shared = shown(&world, "SHOW GRANTS TO SHARE PARTNERS", &["name"]).await;
        assert!(shared.contains(&world.table().to_string()), "{shared:?}");
    };
    world.apply().await.unwrap();
    follow(7).await;
    world.rollback().await.unwrap();
    follow(8).await;
}

#[rstest]
#[case::a_view(
    "CREATE VIEW NEWS AS SELECT PREFERENCES:news AS N FROM CUSTOMERS;",
    "the view SHOP.SALES.NEWS"
)]
#[case::through_a_view(
    "CREATE VIEW PLAIN AS SELECT PREFERENCES AS P FROM CUSTOMERS; CREATE VIEW NEWS AS SELECT P:news AS N FROM PLAIN;",
    "the view SHOP.SALES.NEWS"
)]
#[case::a_task(
    "CREATE TASK MAIL WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS SELECT PREFERENCES:news FROM CUSTOMERS;",
    "the task SHOP.SALES.MAIL"
)]
#[case::a_pipe(
    "CREATE PIPE TASTES AS COPY INTO CUSTOMERS (REGION, CUSTOMER_ID, PREFERENCES)
     FROM (SELECT $1:region, $1:id, $1:likes FROM @CUSTOMERS_STAGE/json/) FILE_FORMAT = (TYPE = JSON);",
    "SHOP.SALES.TASTES"
)]
#[tokio::test]
#[ignore = "slow"]
async fn a_reader_of_a_variant_needs_version_3(#[case] sql: &str, #[case] reader: &str) {
    let mut world = World::build(&estate().then(sql)).await;
    let refusals = world.refusals().await;
    assert!(refusals.contains(reader) && refusals.contains("PREFERENCES"), "{refusals}");
    assert!(refusals.contains("`iceberg_version: 3`"), "{refusals}");
    world.amend_plan("iceberg_version: 3");
    world.apply().await.unwrap();
}
