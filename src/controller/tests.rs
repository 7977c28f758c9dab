//! The runner, given a step that no real migration has.

use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;
use rstest::rstest;

use crate::engine::{Capture, Context, Probe, Step};
use crate::error::Result;
use crate::journal::{StepName, named};
use crate::tests::world::World;

/// Captures a new value at every probe, so that it is never done.
struct Restless(AtomicU32);

#[async_trait]
impl Step for Restless {
    fn name(&self) -> StepName {
        named!("count", "count")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let looks = self.0.fetch_add(1, Ordering::Relaxed);
        Ok(Capture::new(&named!("looks", "looks"), "one more".to_owned(), &looks)?
            .unless_known(cx.replay))
    }
}

#[rstest]
#[case::left_alone(false, "has found something new 50 times", 51)]
#[case::after_ctrl_c(true, "stopped on request", 2)]
#[tokio::test]
async fn a_step_that_never_settles_is_stopped(
    #[case] is_interrupted: bool,
    #[case] message: &str,
    #[case] looks: u32,
) {
    let world = World::migrated().await;
    let controller = world.controller().await;
    if is_interrupted {
        controller.stop.raise();
    }
    let step = Restless(AtomicU32::new(0));
    let result = controller.with_table_locked(world.table(), "resume", async |journal| {
        let migration = controller.stored(journal).await?;
        controller.runner(journal, &*migration).perform(&step).await
    });
    let error = result.await.unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
    assert_eq!(step.0.into_inner(), looks);
}
