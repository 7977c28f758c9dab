//! The line between one command and the sandbox, on which the command meets its fate.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::estate::TABLE;
use super::scenario::{Fate, Moment};
use crate::engine::{Monitor, Progress, StopFlag};
use crate::journal::{Check, Status};
use crate::sandbox::{Sandbox, Session};
use crate::tests::promises::PROOF;
use crate::warehouse::{Effect, ObjectName, Request, Rows, SqlError, Warehouse, WarehouseError};

/// The sandbox's clock jumps by this much each time that the command waits.
const MINUTES_A_WAIT: u64 = 2;
const MOST_MINUTES_WAITED: u64 = 30;

/// Where a command may take the table's readers.
#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    FromV1,
    ToAnAmendment,
    Back,
}

impl Switch {
    /// For a statement that points the name at a dynamic table, the checks that must come first.
    pub fn proof_before(self, sql: &str) -> Option<&'static [Check]> {
        let shows = |rows| sql.contains(&format!("VIEW {TABLE} (")) && sql.contains(rows);
        Some(match (self, shows("the winning rows"), shows("the merged rows")) {
            (_, false, false) => return None,
            (Self::FromV1, true, _) => &PROOF,
            (Self::FromV1, ..) => &[Check::COLUMNS, Check::DIFFERENCE, Check::GOVERNANCE],
            (Self::ToAnAmendment, true, _) => {
                &[Check::ROW_COUNT, Check::UNIQUE_KEYS, Check::COLUMNS, Check::DIFFERENCE]
            }
            (Self::ToAnAmendment, ..) => &[Check::COLUMNS, Check::GOVERNANCE],
            (Self::Back, true, _) => &[Check::DIFFERENCE],
            (Self::Back, ..) => &[],
        })
    }
}

pub struct Link {
    sandbox: Sandbox,
    session: Session,
    fate: Mutex<Fate>,
    switch: Switch,
    is_waiting: AtomicBool,
    pub stop: StopFlag,
    /// The command is dropped when this is notified, so that it journals nothing more.
    pub killed: Notify,
    pub minutes_waited: AtomicU64,
    pub changes: Mutex<Vec<String>>,
    pub warnings: Mutex<Vec<String>>,
    /// The checks that this command has found passed or waived.
    proven: Mutex<Vec<Check>>,
    pub unproven_switch: Mutex<Option<String>>,
    is_governed: bool,
    /// The first change after which a reader got more, or less, than its policies allow.
    pub lapse: Mutex<Option<String>>,
}

impl Link {
    pub fn new(sandbox: &Sandbox, fate: Fate, switch: Switch, is_governed: bool) -> Arc<Self> {
        let session = sandbox.session();
        if fate == Fate::KilledBetweenRenames {
            session.between_block_statements(Box::new(|| ControlFlow::Break(())));
        }
        Arc::new(Self {
            sandbox: sandbox.clone(),
            session,
            fate: fate.into(),
            switch,
            is_waiting: AtomicBool::default(),
            stop: StopFlag::default(),
            killed: Notify::new(),
            minutes_waited: AtomicU64::default(),
            changes: Mutex::default(),
            warnings: Mutex::default(),
            proven: Mutex::default(),
            unproven_switch: Mutex::default(),
            is_governed,
            lapse: Mutex::default(),
        })
    }

    pub fn has_hung(&self) -> bool {
        self.minutes_waited.load(Relaxed) > MOST_MINUTES_WAITED
    }

    /// A fate strikes once.
    fn fate_of(&self, sql: &str) -> Fate {
        let mut fate = self.fate.lock().unwrap();
        let moment = match *fate {
            Fate::Finishes => return Fate::Finishes,
            Fate::KilledBetweenRenames => Moment::At("EXECUTE IMMEDIATE"),
            Fate::KilledBefore(moment)
            | Fate::KilledAfter(moment)
            | Fate::CtrlC(moment)
            | Fate::StatementFails(moment) => moment,
        };
        let has_come = match moment {
            Moment::Change(number) => self.changes.lock().unwrap().len() as u64 == number,
            Moment::At(text) => sql.contains(text),
        };
        if has_come { std::mem::replace(&mut fate, Fate::Finishes) } else { Fate::Finishes }
    }

    /// A role that cannot read just now sees nothing that it should not.
    async fn read_as_each_role(&self, after: &str) {
        let wrong_rows = [
            ("TRAINEE", "MOD(SERIAL, 2) <> 0 OR SECRET IS DISTINCT FROM '#'"),
            ("ANALYST", "SECRET IS NOT NULL"),
            ("FINANCE", "SECRET IS NOT NULL"),
        ];
        for (role, is_wrong) in wrong_rows {
            let script = format!(
                "USE ROLE {role}; USE SECONDARY ROLES NONE; SELECT 1 FROM {TABLE} WHERE {is_wrong}"
            );
            if self.sandbox.session().run_script(&script).await.is_ok_and(|it| !it.cells.is_empty())
            {
                self.lapse.lock().unwrap().get_or_insert(format!("{role}, after {after}"));
            }
        }
    }

    async fn die<T>(&self) -> T {
        self.killed.notify_one();
        std::future::pending().await
    }
}

#[async_trait]
impl Warehouse for Link {
    async fn execute(&self, request: Request<'_>) -> Result<Rows, WarehouseError> {
        if self.is_waiting.swap(false, Relaxed) {
            self.sandbox.advance_clock(Duration::from_mins(MINUTES_A_WAIT)).await?;
            self.minutes_waited.fetch_add(MINUTES_A_WAIT, Relaxed);
        }
        if self.has_hung() {
            return self.die().await;
        }
        if request.effect != Effect::Change {
            return self.session.execute(request).await;
        }
        if let Some(proof) = self.switch.proof_before(request.sql) {
            let proven = self.proven.lock().unwrap();
            let lacking = proof.iter().find(|check| !proven.contains(check));
            *self.unproven_switch.lock().unwrap() =
                lacking.map(|check| format!("`{check}` is lacking"));
        }
        let fate = self.fate_of(request.sql);
        match fate {
            Fate::KilledBefore(_) => return self.die().await,
            Fate::CtrlC(_) => self.stop.raise(),
            Fate::StatementFails(_) => {
                let [code, sql_state, message] =
                    ["000630", "57014", "timed out"].map(str::to_owned);
                return Err(SqlError { code, sql_state, message, query_id: None }.into());
            }
            _ => {}
        }
        self.changes.lock().unwrap().push(request.sql.to_owned());
        let reply = self.session.execute(request).await;
        if self.is_governed {
            self.read_as_each_role(request.sql).await;
        }
        match fate {
            Fate::KilledAfter(_) | Fate::KilledBetweenRenames => self.die().await,
            _ => reply,
        }
    }
}

impl Monitor for Link {
    fn report(&self, _: &ObjectName, progress: Progress<'_>) {
        if let Progress::Found(finding) = progress {
            self.proven
                .lock()
                .unwrap()
                .extend((finding.status != Status::Failed).then_some(finding.id));
        }
        let text = match progress {
            Progress::Working(what) if what.starts_with("waiting") => {
                return self.is_waiting.store(true, Relaxed);
            }
            Progress::Warning(warning) => warning.to_owned(),
            Progress::Found(finding) if !finding.faults.is_empty() => {
                format!("{}: {}", finding.id, finding.detail)
            }
            _ => return,
        };
        self.warnings.lock().unwrap().push(text);
    }
}
