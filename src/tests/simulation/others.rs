//! What other people do to the estate, and how they undo it when the operator asks.

use super::estate::{Kind, STREAM, TABLE};
use super::model::{OWN_ITEMS, Times};
use super::run::Run;
use super::scenario::Meddling;
use crate::journal::Phase;
use crate::tests::world::World;

/// What has a name in the schema, as `ALTER` calls it.
pub async fn kind_of(world: &World, name: &str) -> Option<&'static str> {
    let objects = world.sql("SHOW OBJECTS IN SCHEMA SHOP.SALES").await;
    let object = objects.iter().find(|row| row.optional("name") == name.rsplit('.').next())?;
    Some(match object.optional("kind") {
        _ if object.flag("is_iceberg") => "ICEBERG TABLE",
        Some("VIEW") => "VIEW",
        _ => "TABLE",
    })
}

/// The table that takes new rows, with its kind. None while a conversion is between its renames.
pub async fn live_table(world: &World) -> Option<(&'static str, String)> {
    for name in [format!("{TABLE}_RAW"), TABLE.to_owned()] {
        if let Some(kind) = kind_of(world, &name).await {
            return Some((kind, name));
        }
    }
    None
}

impl Meddling {
    /// The word by which a message points the operator at it, if it can be undone.
    pub fn subject(self) -> Option<&'static str> {
        match self {
            Self::NewOwner => Some("STEWARD"),
            Self::NewColumn => Some("EXTRA"),
            Self::NewPolicy => Some("OPEN_DOOR"),
            Self::NewPipe => Some("PIPE_NEW"),
            Self::EditPipe => Some("TRUNCATECOLUMNS"),
            Self::PausePipe => Some("PAUSED"),
            Self::NewStream => Some("AUDIT"),
            _ => None,
        }
    }
}

impl Run {
    /// Does nothing where the warehouse refuses it, or where it would do harm with no migration too.
    pub async fn meddle(&mut self, meddling: Meddling) {
        let Some(sql) = self.statement_for(meddling).await else { return };
        if self.meddlings.contains(&meddling) || self.world.try_sql(&sql).await.is_err() {
            return;
        }
        self.story.push(format!("  someone runs {sql}"));
        self.meddlings.extend(meddling.subject().map(|_| meddling));
        match meddling {
            Meddling::Grant => drop(self.model.readers.insert("GUEST")),
            Meddling::Revoke => {
                self.model.readers.remove("FINANCE");
                self.model.revoked.insert("FINANCE");
            }
            Meddling::NewOwner => self.model.owner = "STEWARD",
            Meddling::Comment => self.model.comment = Some(self.next_comment()),
            Meddling::Insert => {
                self.model.deliver(String::new(), &self.model.next_rows(), Times::Once)
            }
            Meddling::DropTask => self.has_dropped_v1s_task = true,
            Meddling::Erase => self.erase_the_copies().await,
            Meddling::EditPipe | Meddling::PausePipe => self.pipe_may_fail = true,
            _ => {}
        }
    }

    async fn statement_for(&mut self, meddling: Meddling) -> Option<String> {
        let name = format!("{} {TABLE}", kind_of(&self.world, TABLE).await?);
        let (kind, live) = live_table(&self.world).await?;
        let migrated = self.migrated_table(&live).await;
        let is_observed =
            self.world.state().await == Some(Phase::Observe) && !self.is_ledger_behind;
        let pipe = self.estate.pipes.first().cloned().filter(|_| is_observed);
        Some(match meddling {
            Meddling::Grant => format!("GRANT SELECT ON {name} TO ROLE GUEST"),
            Meddling::Revoke => format!(
                "REVOKE SELECT ON {name} FROM ROLE FINANCE; REVOKE SELECT ON TABLE {live} FROM ROLE FINANCE"
            ),
            Meddling::NewOwner if !self.estate.has_a_view() || is_observed => {
                format!("GRANT OWNERSHIP ON {name} TO ROLE STEWARD COPY CURRENT GRANTS")
            }
            Meddling::Comment => format!("ALTER {name} SET COMMENT = '{}'", self.next_comment()),
            Meddling::NewColumn => format!("ALTER {kind} {migrated} ADD COLUMN EXTRA DATE"),
            Meddling::NewPolicy if self.estate.kind.has_a_task() => {
                format!("ALTER TABLE {migrated} ADD ROW ACCESS POLICY OPEN_DOOR ON (ITEM)")
            }
            Meddling::NewPipe if self.world.state().await.is_some() => format!(
                "CREATE STAGE IF NOT EXISTS STAGE_NEW URL = 's3://bucket-new/';
                 CREATE PIPE PIPE_NEW AUTO_INGEST = TRUE AS COPY INTO {live} (ITEM, SERIAL) FROM @STAGE_NEW"
            ),
            Meddling::EditPipe => {
                let edited = pipe?.create(&live) + " TRUNCATECOLUMNS = TRUE";
                self.let_the_pipes_finish().await;
                edited
            }
            Meddling::PausePipe => {
                format!("ALTER PIPE {} SET PIPE_EXECUTION_PAUSED = TRUE", pipe?.name())
            }
            Meddling::NewStream => format!("CREATE STREAM AUDIT ON TABLE {migrated}"),
            Meddling::RecreateStream if is_observed && self.estate.kind.has_a_task() => {
                format!("{STREAM} {live} APPEND_ONLY = TRUE")
            }
            Meddling::Insert => {
                let rows = self.model.next_rows().into_iter().map(|row| format!("{row:?}"));
                format!("INSERT INTO {live} (ITEM, SERIAL) VALUES {}", Vec::from_iter(rows).join(", "))
            }
            Meddling::Erase if self.estate.kind != Kind::Merge => format!("DELETE FROM {live} WHERE ITEM = {}", self.item_to_erase()?),
            Meddling::DropKeptTable if is_observed => {
                let kept = match self.estate.kind {
                    Kind::Merge => "ORIGINAL",
                    Kind::Conversion | Kind::Companion => "NATIVE",
                    _ => "V1_ORACLE",
                };
                format!("DROP TABLE {TABLE}_{kept}")
            }
            Meddling::DropTask if is_observed => "DROP TASK V1_TASK".to_owned(),
            _ => return None,
        })
    }

    /// The user's table under its present name. Only a pipeline's is not the `live` one.
    async fn migrated_table(&self, live: &str) -> String {
        let original = format!("{TABLE}_ORIGINAL");
        match self.estate.kind {
            Kind::Merge if kind_of(&self.world, &original).await.is_some() => original,
            Kind::Merge => TABLE.to_owned(),
            _ => live.to_owned(),
        }
    }

    fn next_comment(&self) -> String {
        format!("edited in minute {}", self.model.minute)
    }

    /// Whoever replaces a pipe loses its queue, so a careful person waits for it first.
    async fn let_the_pipes_finish(&mut self) {
        self.undo(Meddling::PausePipe).await;
        self.pass(60).await;
    }

    /// That of the latest file whose rows are in the table.
    fn item_to_erase(&self) -> Option<u64> {
        let loaded = self.model.deliveries.iter().skip(1).filter(|it| it.seen_at.is_some());
        let mut rows = loaded.flat_map(|delivery| &delivery.rows);
        let found = rows.rfind(|((item, _), times)| *item >= OWN_ITEMS && **times == Times::Once);
        found.map(|((item, _), _)| *item)
    }

    async fn erase_the_copies(&mut self) {
        let Some(item) = self.item_to_erase() else { return };
        self.model.expect((item, item - OWN_ITEMS), Times::Never);
        let is_a_copy =
            |name: &String| ["HIST", "ORACLE", "NATIVE"].iter().any(|it| name.contains(it));
        for copy in self.world.family().await.into_iter().filter(is_a_copy) {
            let _ = self.world.try_sql(&format!("DELETE FROM {copy} WHERE ITEM = {item}")).await;
        }
    }

    /// False if it is not in place, or cannot be undone just now.
    pub async fn undo(&mut self, meddling: Meddling) -> bool {
        let Some((kind, live)) = live_table(&self.world).await else { return false };
        if !self.meddlings.contains(&meddling) {
            return false;
        }
        let (pipe, migrated) =
            (self.estate.pipes.first().cloned(), self.migrated_table(&live).await);
        let sql = match (meddling, pipe) {
            (Meddling::NewOwner, _) => {
                let kind = kind_of(&self.world, TABLE).await.unwrap_or("TABLE");
                format!("GRANT OWNERSHIP ON {kind} {TABLE} TO ROLE LOADER COPY CURRENT GRANTS")
            }
            (Meddling::NewColumn, _) => format!("ALTER {kind} {migrated} DROP COLUMN EXTRA"),
            (Meddling::NewPolicy, _) => {
                format!("ALTER TABLE {migrated} DROP ROW ACCESS POLICY OPEN_DOOR")
            }
            (Meddling::NewPipe, _) => "DROP PIPE PIPE_NEW".to_owned(),
            (Meddling::EditPipe, Some(pipe)) => {
                Box::pin(self.let_the_pipes_finish()).await;
                pipe.create(&live)
            }
            (Meddling::PausePipe, Some(pipe)) => {
                format!("ALTER PIPE {} SET PIPE_EXECUTION_PAUSED = FALSE", pipe.name())
            }
            _ => "DROP STREAM AUDIT".to_owned(),
        };
        if self.world.try_sql(&sql).await.is_err() {
            return false;
        }
        self.story.push(format!("  someone runs {sql}"));
        self.meddlings.retain(|it| *it != meddling);
        if meddling == Meddling::NewOwner {
            self.model.owner = "LOADER";
        }
        true
    }
}
