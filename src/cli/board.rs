//! Progress for a fleet: a line for each table under way, and of the rest only what needs a look.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::ProgressBar;

use super::terminal::{Terminal, finding_line, harmless, spinner};
use crate::engine::{Monitor, Progress};
use crate::journal::Status;
use crate::warehouse::ObjectName;

pub struct Board {
    terminal: Arc<Terminal>,
    lines: Mutex<HashMap<ObjectName, ProgressBar>>,
}

impl Board {
    pub fn on(terminal: &Arc<Terminal>) -> Arc<Self> {
        Arc::new(Self { terminal: terminal.clone(), lines: Mutex::default() })
    }

    pub fn remove(&self, table: &ObjectName) {
        if let Some(line) = self.lines().remove(table) {
            line.finish_and_clear();
            self.terminal.lines.remove(&line);
        }
    }

    fn line_of(&self, table: &ObjectName) -> ProgressBar {
        let add = || {
            let line = self.terminal.lines.add(spinner("{spinner} {prefix} {wide_msg} {elapsed}"));
            line.set_prefix(harmless(&format!("{table}:")));
            line.enable_steady_tick(Duration::from_millis(200));
            line
        };
        self.lines().entry(table.clone()).or_insert_with(add).clone()
    }

    fn lines(&self) -> MutexGuard<'_, HashMap<ObjectName, ProgressBar>> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor for Board {
    fn report(&self, table: &ObjectName, progress: Progress<'_>) {
        let (line, terminal) = (self.line_of(table), &self.terminal);
        match progress {
            // A log gets the phases, since it cannot show the line.
            Progress::Phase(phase) if terminal.lines.is_hidden() => {
                terminal.line(format!("{table}: {phase}"));
            }
            Progress::Phase(phase) => line.set_prefix(harmless(&format!("{table}: {phase}:"))),
            Progress::Working(what) => line.set_message(harmless(what)),
            Progress::Warning(warning) => terminal.line(format!("{table}: warning: {warning}")),
            Progress::Found(finding) if finding.status == Status::Failed => {
                terminal.line(format!("{table}: {}", finding_line(finding)));
                for sample in &finding.samples {
                    terminal.line(format!("    for example: {sample}"));
                }
            }
            Progress::Found(_) | Progress::Did(_) => {}
        }
    }
}
