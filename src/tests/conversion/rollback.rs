//! Rolling a promotion back, after others have used the Iceberg table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use rstest::rstest;

use super::assert_refused;
use crate::error::Error;
use crate::journal::Phase;
use crate::kinds::iceberg;
use crate::sandbox::Session;
use crate::tests::promises;
use crate::tests::tap::{Reply, Tap, tapped};
use crate::tests::world::{World, yes};
use crate::warehouse::{Request, Warehouse};

#[tokio::test]
async fn every_write_and_revoke_since_the_promotion_comes_back() {
    let world = World::converted().await;
    world.stage_customer(10);
    world.sql(r#"DELETE FROM CUSTOMERS WHERE CUSTOMER_ID = 2; UPDATE CUSTOMERS SET CREDIT = 99 WHERE CUSTOMER_ID = 1;
                 UPDATE CUSTOMERS SET PREFERENCES = '{ "b": 1,  "a": 2 }' WHERE CUSTOMER_ID = 3;
                 ALTER ICEBERG TABLE CUSTOMERS ALTER COLUMN CREDIT SET TAG SENSITIVITY = 'money';
                 REVOKE UPDATE ON TABLE CUSTOMERS FROM ROLE FINANCE"#).await;
    let (sights, grants) =
        (world.sights().await, promises::grants(&world, "TABLE CUSTOMERS").await);
    world.rollback().await.unwrap();

    assert_eq!((world.three_names().await.as_str(), world.writers_run().await), ("n--", [true; 2]));
    assert_eq!(world.sights().await, sights);
    assert_eq!(
        world.lines("SELECT SYSTEM$GET_TAG('SENSITIVITY', 'CUSTOMERS.CREDIT', 'COLUMN')").await,
        ["money"]
    );
    assert_eq!(promises::grants(&world, "TABLE CUSTOMERS").await, grants);
    assert_eq!(
        world.lines("SELECT CREATED_AT, PREFERENCES:a FROM CUSTOMERS WHERE CUSTOMER_ID < 10 ORDER BY CUSTOMER_ID").await,
        ["2026-01-05 09:00:00.123456789 +0100|NULL", "2026-02-11 08:30:00.000 -0500|2"]
    );
}

#[rstest]
#[case::too_long(
    "UPDATE CUSTOMERS SET REGION = 'APAC' WHERE CUSTOMER_ID = 3",
    "1 values do not fit the native column REGION"
)]
#[case::no_json(
    "UPDATE CUSTOMERS SET PREFERENCES = '{oops'",
    "3 values do not fit the native column PREFERENCES"
)]
#[case::new_column("ALTER ICEBERG TABLE CUSTOMERS ADD COLUMN EXTRA DATE", "EXTRA is a new column")]
#[case::masked(
    "UPDATE CUSTOMERS SET CREDIT = 1; ALTER MASKING POLICY EMAIL_MASK SET BODY -> '***'",
    "may mask"
)]
#[case::hidden(
    "UPDATE CUSTOMERS SET CREDIT = 1; ALTER ROW ACCESS POLICY EU_ONLY SET BODY -> HOME = 'EU'",
    "hides 2 rows"
)]
#[case::only_a_hidden_row(
    "ALTER ROW ACCESS POLICY EU_ONLY SET BODY -> HOME <> 'CH'; INSERT INTO CUSTOMERS (REGION, CUSTOMER_ID) VALUES ('CH', 9)",
    "hides 1 rows"
)]
#[case::dropped_column(
    "ALTER ICEBERG TABLE CUSTOMERS DROP COLUMN PREFERENCES",
    "PREFERENCES is no longer a column"
)]
#[case::new_stream("CREATE STREAM AUDIT ON TABLE CUSTOMERS", "stream SHOP.SALES.AUDIT")]
#[case::new_pipe(
    "CREATE PIPE MORE AS COPY INTO CUSTOMERS FROM @CUSTOMERS_STAGE/more/",
    "pipe SHOP.SALES.MORE"
)]
#[case::new_policy(
    "CREATE MASKING POLICY M AS (V NUMBER) RETURNS NUMBER -> V; ALTER ICEBERG TABLE CUSTOMERS ALTER COLUMN CREDIT SET MASKING POLICY M",
    "lacks the MASKING POLICY SHOP.SALES.M"
)]
#[tokio::test]
async fn a_rollback_that_would_lose_something_changes_nothing(
    #[case] since: &str,
    #[case] saying: &str,
) {
    let world = World::converted().await;
    world.sql(since).await;
    assert_refused(world.rollback().await, saying);
    assert_eq!(world.state().await, Some(Phase::Observe));
    assert_eq!((world.three_names().await.as_str(), world.writers_run().await), ("in-", [true; 2]));
}

/// Lets a writer in just after the native table has been rewritten.
struct LateWriter(AtomicBool);

#[async_trait]
impl Tap for LateWriter {
    async fn intercept(&self, world: &World, session: &Session, request: Request<'_>) -> Reply {
        let reply = session.execute(request).await;
        if request.sql.starts_with("INSERT OVERWRITE") && !self.0.swap(true, Ordering::Relaxed) {
            world.sql("INSERT INTO CUSTOMERS (REGION, CUSTOMER_ID) VALUES ('EU', 77)").await;
        }
        reply
    }
}

#[tokio::test]
async fn a_write_just_after_the_carry_back_is_carried_by_a_resume() {
    let world = Arc::new(World::converted().await);
    world.stage_customer(10);
    let controller =
        tapped(&world, world.sandbox.session(), &Arc::new(LateWriter(false.into()))).await;
    controller.rollback(world.table(), None, &yes).await.unwrap_err();
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*) FROM CUSTOMERS").await, ["5"]);
}

#[tokio::test]
async fn a_promoted_table_that_someone_dropped_is_no_clean_rollback() {
    let world = World::converted().await;
    world.sql("DROP ICEBERG TABLE CUSTOMERS").await;
    assert!(matches!(world.rollback().await, Err(Error::ChecksFailed(_))));
    assert_eq!(world.three_names().await, "n--");
    world.waive(iceberg::check::RECONCILIATION).await.unwrap();
    world.resume().await.unwrap();
}

#[rstest]
#[case::written("DELETE FROM CUSTOMERS_ICEBERG", false)]
#[case::in_use("CREATE VIEW V AS SELECT 1 AS A FROM CUSTOMERS_ICEBERG", true)]
#[tokio::test]
async fn a_companion_that_others_have_taken_up_is_not_dropped(
    #[case] since: &str,
    #[case] finishes: bool,
) {
    let mut world = World::with_customers().await;
    world.amend_plan("eventual: native");
    world.apply().await.unwrap();
    world.sql(since).await;
    assert_eq!(world.rollback().await.is_ok(), finishes);
    assert_eq!(world.three_names().await, "n-i");
}
