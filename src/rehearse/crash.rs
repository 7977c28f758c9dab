//! The crash driver. It sees only requests, so it covers any command, kind or new step with no
//! extra code.
//!
//! One run is watched to its end, and its folder is saved before and after every change and inside
//! every block. Each snapshot is what a kill at that point leaves. Files arrive around every
//! change.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::Snapshot;
use crate::error::Result;
use crate::sandbox::{Sandbox, Session};
use crate::warehouse::{Effect, Request, Rows, Warehouse, WarehouseError};

/// What a watched run works on.
#[async_trait]
pub trait Subject: Send + Sync + 'static {
    /// Holds the sandbox and the ledger.
    fn folder(&self) -> &Path;

    fn sandbox(&self) -> &Sandbox;

    /// Stages one more file.
    fn arrive(&self) -> Result<()>;

    /// Tests what must hold between any two requests.
    async fn inspect(&self, after: &str) -> Result<()>;
}

pub struct Crash {
    pub place: String,
    pub snapshot: Snapshot,
}

/// The warehouse to give a controller.
pub struct Watch {
    subject: Arc<dyn Subject>,
    session: Session,
    recorder: Option<Arc<Recorder>>,
}

struct Recorder {
    subject: Arc<dyn Subject>,
    crashes: Mutex<Vec<io::Result<Crash>>>,
}

impl Watch {
    pub fn new(subject: Arc<dyn Subject>) -> Arc<Self> {
        Arc::new(Self { session: subject.sandbox().session(), subject, recorder: None })
    }

    /// One that also saves every crash point.
    pub fn recording(subject: Arc<dyn Subject>) -> Arc<Self> {
        let recorder = Arc::new(Recorder { subject: subject.clone(), crashes: Mutex::default() });
        let (session, in_block) = (subject.sandbox().session(), recorder.clone());
        session.between_block_statements(Box::new(move || {
            in_block.save("inside a block".to_owned());
            ControlFlow::Continue(())
        }));
        Arc::new(Self { subject, session, recorder: Some(recorder) })
    }

    /// Hands over those saved so far.
    pub fn crashes(&self) -> io::Result<Vec<Crash>> {
        self.recorder.iter().flat_map(|it| std::mem::take(&mut *it.crashes())).collect()
    }

    fn save(&self, place: String) {
        if let Some(recorder) = &self.recorder {
            recorder.save(place);
        }
    }

    async fn follow(&self, statement: &str) -> Result<()> {
        // Loading a missed file is itself a change, and must not cause another.
        if !statement.contains("REFRESH PREFIX") {
            self.subject.arrive()?;
        }
        self.subject.inspect(statement).await
    }
}

#[async_trait]
impl Warehouse for Watch {
    async fn execute(&self, request: Request<'_>) -> Result<Rows, WarehouseError> {
        if request.effect != Effect::Change {
            return self.session.execute(request).await;
        }
        let statement = request.sql.split(['(', '\n', '\'']).next().unwrap_or_default();
        let statement = statement.trim_end_matches([' ', '=', '$']);
        self.save(format!("before {statement}"));
        let reply = self.session.execute(request).await;
        self.save(format!("after {statement}"));
        let followed = self.follow(statement).await;
        followed.map_err(|error| WarehouseError::Unavailable(error.to_string()))?;
        reply
    }
}

impl Recorder {
    fn save(&self, place: String) {
        let mut crashes = self.crashes();
        let earlier = crashes.last().and_then(|crash| Some(&crash.as_ref().ok()?.snapshot));
        let snapshot = Snapshot::after(earlier, self.subject.folder());
        crashes.push(snapshot.map(|snapshot| Crash { place, snapshot }));
    }

    fn crashes(&self) -> MutexGuard<'_, Vec<io::Result<Crash>>> {
        self.crashes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
