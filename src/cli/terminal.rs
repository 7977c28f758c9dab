//! Talking to the operator: progress and questions on stderr, results on stdout.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde::Serialize;

use super::exit::Exit;
use crate::engine::{Monitor, Progress, StopFlag};
use crate::error::{Error, Gate, Result};
use crate::journal::Finding;
use crate::warehouse::snowflake::Attendant;
use crate::warehouse::{ObjectName, Warehouse};

/// Why the first write to stdout that failed did so.
static LOST_OUTPUT: OnceLock<io::Error> = OnceLock::new();

/// A failure waits for the command's end, since a migration must not stop half way over it. A reader
/// such as `head` that has gone is no failure.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => _ = LOST_OUTPUT.set(error),
        _ => {}
    }
}

pub fn lost_output() -> Option<&'static io::Error> {
    LOST_OUTPUT.get()
}

pub fn print(text: impl Display) {
    to_stdout(|stdout| writeln!(stdout, "{}", harmless(&text.to_string())));
}

pub fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", harmless(&text.to_string()));
}

pub fn print_json(document: &impl Serialize) {
    to_stdout(|stdout| {
        serde_json::to_writer_pretty(&mut *stdout, document)?;
        writeln!(stdout)
    });
}

/// Names and comments come from the warehouse, and must not be able to drive the terminal.
pub fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// Rows under a heading, in aligned columns.
pub fn grid<Cell: Display>(
    heading: &[impl Display],
    rows: impl IntoIterator<Item = Vec<Cell>>,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(heading).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn finding_line(finding: &Finding) -> String {
    format!("{:<14} {:<16} {}", finding.status.to_string(), finding.id.to_string(), finding.detail)
}

pub struct Terminal {
    /// Show what is under way; indicatif hides them where stderr is not a terminal.
    pub lines: MultiProgress,
    spinner: ProgressBar,
    /// `validate` prints its findings as its result, so not as progress too.
    shows_findings: bool,
    asking: AtomicBool,
    stop: OnceLock<StopFlag>,
    /// The sessions whose statements Ctrl-C cancels.
    sessions: Mutex<Vec<Arc<dyn Warehouse>>>,
}

pub fn spinner(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new_spinner().with_style(style)
}

impl Terminal {
    pub fn new() -> Arc<Self> {
        Self::showing_findings(true)
    }

    pub fn showing_findings(shows_findings: bool) -> Arc<Self> {
        let lines = MultiProgress::new();
        Arc::new(Self {
            spinner: lines.add(spinner("{spinner} {wide_msg} {elapsed}")),
            lines,
            shows_findings,
            asking: AtomicBool::new(false),
            stop: OnceLock::new(),
            sessions: Mutex::default(),
        })
    }

    pub fn working(&self, what: &str) {
        self.spinner.reset();
        self.spinner.set_message(harmless(what));
        self.spinner.enable_steady_tick(Duration::from_millis(120));
    }

    /// Clears the spinner, before output that is not progress.
    pub fn rest(&self) {
        self.spinner.finish_and_clear();
    }

    pub fn line(&self, text: impl Display) {
        self.lines.suspend(|| tell(text));
    }

    /// Typing the name shows that the operator has the right table in mind.
    pub fn confirm(&self, table: &ObjectName, what: &str) -> Result<()> {
        let answer = self.ask(&format!("{what} Type the table's name to go on:"));
        let is_named = table.resolve(&answer).is_ok_and(|named| named == *table);
        if is_named { Ok(()) } else { Err(not_confirmed(&table.name)) }
    }

    /// One question for tables that run side by side.
    pub fn confirm_all(&self, tables: &[ObjectName], what: &str) -> Result<()> {
        let names: String = tables.iter().map(|table| format!("  {table}\n")).collect();
        let answer = self.ask(&format!("{names}{what} Type how many they are:"));
        if answer.trim().parse() == Ok(tables.len()) {
            Ok(())
        } else {
            Err(not_confirmed(tables.len()))
        }
    }

    /// An answer that cannot be read is an empty one.
    fn ask(&self, question: &str) -> String {
        self.rest();
        self.asking.store(true, Ordering::Relaxed);
        let answer = self.lines.suspend(|| {
            tell(question);
            io::stdin().lines().next()?.ok()
        });
        self.asking.store(false, Ordering::Relaxed);
        answer.unwrap_or_default()
    }

    /// The first Ctrl-C lets the step finish, and the second cancels its statement. Where there is
    /// none to cancel, or at a third, the run ends as it would in a crash.
    pub fn stop_on_ctrl_c(self: &Arc<Self>, session: Arc<dyn Warehouse>) -> StopFlag {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner).push(session);
        self.stop.get_or_init(|| self.listen_for_ctrl_c()).clone()
    }

    fn listen_for_ctrl_c(self: &Arc<Self>) -> StopFlag {
        let stop = StopFlag::default();
        let (terminal, flag) = (self.clone(), stop.clone());
        tokio::spawn(async move {
            let pressed = async || tokio::signal::ctrl_c().await.is_ok();
            if !pressed().await {
                return;
            }
            if !terminal.asking.load(Ordering::Relaxed) {
                flag.raise();
                terminal
                    .line("stopping after this step; press Ctrl-C again to cancel its statement");
                pressed().await;
                let sessions =
                    terminal.sessions.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let cancel = async {
                    let cancels = sessions.iter().map(|session| session.cancel());
                    if futures::future::join_all(cancels).await.contains(&true) {
                        std::future::pending::<()>().await;
                    }
                };
                tokio::select! { () = cancel => {}, _ = pressed() => {} }
            }
            // Not through `line`, which would wait for an open question.
            tell("stopped; `cutover status` says what to run next");
            std::process::exit(Exit::Error as i32);
        });
        stop
    }
}

fn not_confirmed(answer: impl Display) -> Error {
    Gate::NotConfirmed { answer: answer.to_string() }.into()
}

impl Attendant for Terminal {
    fn still_running(&self, query: &str, waited: Duration) {
        match waited.as_secs() / 60 {
            0 => self.line(format!("  query {query} is still running")),
            minutes => self.line(format!("  query {query} is still running, {minutes} min later")),
        }
    }

    fn visit(&self, url: &reqwest::Url) {
        self.line(format!("Sign in with your browser. If none opens, go to:\n{url}"));
        // A browser that runs in the terminal would block until it is closed.
        let url = url.to_string();
        std::thread::spawn(move || webbrowser::open(&url));
    }

    fn passcode(&self, user: &str) -> Option<String> {
        let question =
            format!("Type the MFA passcode of {user}, or nothing for a push notification:");
        let answer = io::stdin().is_terminal().then(|| self.ask(&question))?;
        Some(answer.trim().to_owned()).filter(|passcode| !passcode.is_empty())
    }
}

impl Monitor for Terminal {
    fn report(&self, table: &ObjectName, progress: Progress<'_>) {
        match progress {
            Progress::Phase(phase) => self.line(format!("{table}: {phase}")),
            Progress::Did(what) => self.line(format!("  {what}")),
            Progress::Warning(warning) => self.line(format!("warning: {warning}")),
            Progress::Working(what) => self.working(what),
            Progress::Found(finding) => {
                if self.shows_findings {
                    self.line(format!("  {}", finding_line(finding)));
                }
                finding.samples.iter().for_each(|sample| {
                    self.line(format!("    {}, for example: {sample}", finding.id))
                });
            }
        }
    }
}
