//! P9: a credential in someone's code reaches no journal. Every one here is made up.

use rstest::rstest;

use super::estates::{self, Estate};
use super::world::World;
use super::{conversion, promises};
use crate::kinds::dedup;

const SECRET: &str = "MADE-UP";

async fn assert_unrecorded(world: &World) {
    let ledger = std::fs::read(world.path().join("ledger.db")).unwrap();
    assert!(!String::from_utf8_lossy(&ledger).contains(SECRET));
}

#[tokio::test]
async fn code_that_is_only_recorded_is_masked_and_still_known_at_retirement() {
    let estate = estates::behind_a_view()
        .replacing(
            "RETURN 'done';",
            "-- CREDENTIALS = (AWS_SECRET_KEY = 'MADE-UP')\nRETURN 'done';",
        )
        .replacing(
            "SCHEDULE = '5 MINUTE'",
            "SCHEDULE = '5 MINUTE' COMMENT = 'see https://me:MADE-UP@example.com'",
        )
        .replacing("'Hourly order exports'", "'token = \"MADE-UP\"'")
        .planning("observe: 0 seconds");
    let world = World::build(&estate).await;
    world.apply().await.unwrap();
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    assert_eq!(world.lines("SELECT * FROM SHOP.INFORMATION_SCHEMA.PROCEDURES").await, [""; 0]);
    assert_unrecorded(&world).await;
}

#[rstest]
#[case::pipe(estates::plain().replacing("FILE_FORMAT = (", "/* MASTER_KEY = 'MADE-UP' */ FILE_FORMAT = ("))]
#[case::view(estates::behind_a_view().replacing("SELECT * FROM", "SELECT * /* password = 'MADE-UP' */ FROM"))]
#[case::comment(conversion::estate().replacing("One row per customer", "api_key: \"MADE-UP\""))]
#[tokio::test]
async fn text_that_would_be_sent_again_is_refused(#[case] estate: Estate) {
    let world = World::build(&estate).await;
    let error = world.apply().await.unwrap_err().to_string();
    assert!(error.contains("credentials: ") && !error.contains(SECRET), "{error}");
    assert_unrecorded(&world).await;
}

#[tokio::test]
async fn a_column_that_is_named_like_a_credential_keeps_its_default() {
    let estate = conversion::estate()
        .then("ALTER TABLE SHOP.SALES.CUSTOMERS ADD COLUMN TOKEN VARCHAR DEFAULT 'none';");
    let world = World::build(&estate).await;
    world.apply().await.unwrap();
    let defaults = promises::shown(&world, "DESCRIBE TABLE CUSTOMERS", &["default"]).await;
    assert_eq!(defaults.last().unwrap(), "'none'");
}

#[tokio::test]
async fn one_that_turns_up_later_is_masked_and_its_finding_can_be_waived() {
    let world = World::on_v1().await;
    world.apply_until(dedup::phase::RAW).await;
    world.sql("ALTER TABLE ORDERS_RAW ALTER COLUMN STATUS COMMENT 'pwd=MADE-UP'").await;
    world.resume().await.unwrap();
    world.sql("ALTER TABLE ORDERS_RAW ALTER COLUMN NOTE COMMENT 'pwd=\"MADE-UP\"'").await;
    for check in world.observe().await.failing {
        world.waive(check).await.unwrap();
    }
    assert!(world.observe().await.sample.healthy);
    assert_unrecorded(&world).await;
}
