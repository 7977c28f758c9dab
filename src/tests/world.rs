//! A sandbox, a ledger and a plan in one temporary folder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use regex::Regex;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::estates::{self, Estate};
use crate::cli::globals::Globals;
use crate::cli::status::Status;
use crate::contract::PlanFile;
use crate::controller::{self, ApplyOptions, Controller, Observation, Preview};
use crate::engine::{Monitor, Progress, StopFlag};
use crate::error::{Error, Result};
use crate::journal::{Check, Finding, Phase};
use crate::kinds;
use crate::kinds::dedup::plan::DedupPlan;
use crate::ledger::{Entry, Filter, Ledger};
use crate::rehearse::{Snapshot, snapshot};
use crate::sandbox::Sandbox;
use crate::survey::Level;
use crate::warehouse::{Client, Connections, ObjectName, Rows, Warehouse, WarehouseError, list};

pub const HEADER: &str = "order_id,source_at,status,amount,note\n";

pub struct World {
    dir: TempDir,
    pub sandbox: Sandbox,
    pub plan: PlanFile,
    /// What every other connection leads to.
    pub neighbour: Option<Sandbox>,
    /// The sample rows that checks have shown on the terminal.
    pub samples: Arc<Mutex<Vec<String>>>,
}

/// Relative to `dir`, sorted.
pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    snapshot::files_in(dir).unwrap()
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    snapshot::write(path, bytes).unwrap();
}

impl Monitor for Mutex<Vec<String>> {
    fn report(&self, _: &ObjectName, progress: Progress<'_>) {
        if let Progress::Found(finding) = progress {
            self.lock().unwrap().extend(finding.samples.clone());
        }
    }
}

impl Connections for Option<Sandbox> {
    fn open(&self, _: &str) -> Result<Arc<dyn Warehouse>, WarehouseError> {
        let sandbox = self.as_ref().ok_or(WarehouseError::Unavailable("it is gone".to_owned()))?;
        Ok(Arc::new(sandbox.session()))
    }
}

impl World {
    async fn open(dir: TempDir) -> Self {
        let sandbox = Sandbox::open(&dir.path().join("sandbox")).await.unwrap();
        let plan = kinds::all().read_plan(&dir.path().join("plan.yaml")).unwrap();
        Self { dir, sandbox, plan, neighbour: None, samples: Arc::default() }
    }

    pub async fn restore(snapshot: &Snapshot) -> Self {
        Self::open(snapshot.restore().unwrap()).await
    }

    /// The estate with no file staged.
    pub async fn bare(estate: &Estate) -> Self {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("plan.yaml"), &estate.plan);
        let world = Self::open(dir).await;
        world.sql(&estate.sql).await;
        world
    }

    /// The estate with its first files loaded and flagged.
    pub async fn build(estate: &Estate) -> Self {
        let world = Self::bare(estate).await;
        world.stage_folder("files");
        world.run_v1().await;
        world
    }

    pub async fn on_v1() -> Self {
        static BUILT: OnceCell<Snapshot> = OnceCell::const_new();
        let build = async || Self::build(&estates::plain()).await.snapshot();
        Self::restore(BUILT.get_or_init(build).await).await
    }

    pub async fn migrated() -> Self {
        static BUILT: OnceCell<Snapshot> = OnceCell::const_new();
        let build = async || {
            let world = Self::on_v1().await;
            world.apply().await.unwrap();
            world.snapshot()
        };
        Self::restore(BUILT.get_or_init(build).await).await
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self.path()).unwrap()
    }

    pub fn table(&self) -> &ObjectName {
        &self.plan.plan.table
    }

    /// Adds lines to the plan, each in place of any line with the same key.
    pub fn amend_plan(&mut self, lines: &str) {
        let text = estates::amend(&self.plan.text, lines);
        write(&self.path().join("plan.yaml"), &text);
        self.plan = kinds::all().parse_plan("plan.yaml", &text).unwrap();
    }

    /// Runs a script as the owner, with every other role behind it.
    pub async fn sql(&self, script: &str) -> Rows {
        self.try_sql(script).await.unwrap_or_else(|error| panic!("{error}\nin: {script}"))
    }

    pub async fn try_sql(&self, script: &str) -> Result<Rows, WarehouseError> {
        let session = self.sandbox.session();
        // Neither exists before the estate's own script has run.
        let _ = session.run_script("USE ROLE LOADER; USE SCHEMA SHOP.SALES").await;
        session.run_script(script).await
    }

    pub async fn as_role(&self, role: &str, query: &str) -> Result<Rows> {
        Ok(self
            .sandbox
            .session()
            .run_script(&format!("USE ROLE {role}; USE SECONDARY ROLES NONE; {query}"))
            .await?)
    }

    /// A query's rows, with `|` between cells.
    pub async fn lines(&self, query: &str) -> Vec<String> {
        self.sql(query).await.lines()
    }

    /// Runs V1's procedure, whichever task would.
    pub async fn run_v1(&self) {
        self.sql("CALL SHOP.SALES.ORDERS_DEDUP()").await;
    }

    /// The objects that the plan's mechanism makes, with its dynamic table first.
    pub fn suffixes(&self) -> &[&str] {
        match self.plan.plan_as::<DedupPlan>().dedup.mechanism.name() {
            "v2" => &["_WINNERS"],
            "v3" => &["_LOSERS"],
            _ => &["_LIVE", "_HIST"],
        }
    }

    /// The dynamic table that the public name reads, once that is our view.
    pub async fn shown_dynamic_table(&self) -> Option<ObjectName> {
        let views = self.sql("SHOW VIEWS").await;
        let name = Some(self.table().name.as_str());
        let text = views.iter().find(|row| row.optional("name") == name)?.optional("text")?;
        let suffix = Regex::new(r"_(WINNERS|LOSERS|LIVE|MERGED)(_\d+)?").unwrap().find(text)?;
        Some(self.table().with_suffix(suffix.as_str()))
    }

    pub async fn refresh(&self) {
        let planned = || self.table().with_suffix(self.suffixes()[0]);
        let table = self.shown_dynamic_table().await.unwrap_or_else(planned);
        self.sql(&format!("ALTER DYNAMIC TABLE {table} REFRESH")).await;
    }

    pub fn stage_dir(&self) -> PathBuf {
        self.sandbox.stage_dir(&"SHOP.SALES.ORDERS_STAGE".parse().unwrap())
    }

    pub fn stage(&self, path: &str, rows: &str) {
        write(&self.stage_dir().join(path), format!("{HEADER}{rows}"));
    }

    /// Stages the estate's `files` or its `late` ones.
    pub fn stage_folder(&self, folder: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("plans/estate").join(folder);
        for path in files_in(&source) {
            write(&self.stage_dir().join(&path), std::fs::read(source.join(&path)).unwrap());
        }
    }

    pub async fn ledger(&self) -> Ledger {
        Ledger::open(&self.path().join("ledger.db")).await.unwrap()
    }

    pub async fn controller_on(&self, warehouse: Arc<dyn Warehouse>) -> Controller {
        Controller {
            kinds: kinds::all(),
            client: Client::connect(warehouse)
                .await
                .unwrap()
                .knowing(Arc::new(self.neighbour.clone())),
            ledger: self.ledger().await,
            operator: "tester".to_owned(),
            monitor: self.samples.clone(),
            stop: StopFlag::default(),
        }
    }

    pub async fn controller(&self) -> Controller {
        self.controller_on(Arc::new(self.sandbox.session())).await
    }

    pub async fn preview(&self) -> Preview {
        controller::preview(&kinds::all(), &self.controller().await.client, None, &self.plan)
            .await
            .unwrap()
    }

    pub async fn apply(&self) -> Result<()> {
        self.controller()
            .await
            .apply(
                &self.plan,
                ApplyOptions { until: None, again: true, ..Default::default() },
                &yes,
            )
            .await
    }

    pub async fn apply_until(&self, phase: Phase) {
        self.controller()
            .await
            .apply(
                &self.plan,
                ApplyOptions { until: Some(phase), again: true, ..Default::default() },
                &yes,
            )
            .await
            .unwrap();
    }

    pub async fn resume(&self) -> Result<()> {
        self.controller().await.resume(self.table()).await
    }

    pub async fn rollback(&self) -> Result<()> {
        self.controller().await.rollback(self.table(), None, &yes).await
    }

    pub async fn observe(&self) -> Observation {
        self.controller().await.observe(self.table()).await.unwrap()
    }

    pub async fn pass_minutes(&self, minutes: u64) {
        self.sandbox.advance_clock(Duration::from_mins(minutes)).await.unwrap();
    }

    pub async fn pass_days(&self, days: u64) {
        self.pass_minutes(days * 24 * 60).await;
    }

    pub async fn sign_off(&self) -> Result<()> {
        self.controller().await.sign_off(self.table(), None).await
    }

    pub async fn retire(&self) -> Result<()> {
        self.controller().await.retire(self.table(), &yes).await
    }

    pub async fn check(&self, id: Check) -> Finding {
        let findings = self.controller().await.validate(self.table()).await.unwrap();
        findings.into_iter().find(|finding| finding.id == id).unwrap()
    }

    pub async fn waive(&self, id: Check) -> Result<()> {
        self.controller()
            .await
            .waive(self.table(), id, "compared by hand", "a stale amount")
            .await
            .map(drop)
    }

    /// The plan's refusals, each with its topic.
    pub async fn refusals(&self) -> String {
        let notes = self.preview().await.preconditions;
        list(notes.iter().filter(|note| note.level == Level::Refusal))
    }

    /// What the plan's summary says under this label.
    pub async fn facts(&self, name: &str) -> Vec<String> {
        let facts = self.preview().await.work.unwrap().summary.facts.into_iter();
        facts.filter(|fact| fact.0 == name).map(|fact| fact.1).collect()
    }

    pub async fn state(&self) -> Option<Phase> {
        let migration = self.ledger().await.migration(self.table()).await.unwrap();
        migration
            .map(|migration| self.plan.kind.rules.route.phase(&migration.standing.state).unwrap())
    }

    pub async fn status(&self) -> Option<Status> {
        Status::read(&globals(), &self.ledger().await, self.table()).await.unwrap()
    }

    pub async fn entries(&self) -> Vec<Entry> {
        self.ledger().await.entries(&Filter::default()).await.unwrap()
    }
}

/// With no flag given.
pub fn globals() -> Globals {
    Globals {
        connection: None,
        sandbox: None,
        ledger: ".cutover/ledger.db".into(),
        operator: None,
        json: false,
        sessions: Default::default(),
        typed: Vec::new(),
    }
}

/// The checks that stopped a command. Any other error is the test's failure.
#[track_caller]
pub fn stopped_by(result: Result<()>) -> Vec<Check> {
    match result {
        Ok(()) => Vec::new(),
        Err(Error::ChecksFailed(failed)) => failed,
        Err(error) => panic!("{error}"),
    }
}

pub fn yes(_: &ObjectName, _: &str) -> Result<()> {
    Ok(())
}

/// The attendant of a session that nobody watches.
pub struct Nobody;

impl crate::warehouse::snowflake::Attendant for Nobody {}
