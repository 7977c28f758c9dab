//! OS file locks beside the ledger. They die with their holder, so a kill leaves nothing to clear.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{Ledger, LedgerError, Result};
use crate::warehouse::ObjectName;

/// `status` holds a lock for an instant to see whether it is free, so a run tries more than once.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(20);

impl Ledger {
    /// Held until the returned file is dropped. Whoever finds it held is told of `holder`.
    pub async fn lock(&self, table: &ObjectName, holder: &str) -> Result<File> {
        let mut file = self.lock_file(&lock_name(table))?;
        let failed = |error: io::Error| LedgerError::io(&self.path, &error);
        for _ in 0..TRIES {
            match file.try_lock() {
                Ok(()) => {
                    file.set_len(0)
                        .and_then(|()| file.write_all(holder.as_bytes()))
                        .map_err(failed)?;
                    return Ok(file);
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        let holder = io::read_to_string(file).ok().filter(|holder| !holder.is_empty());
        let holder = holder.unwrap_or_else(|| "it has not said who it is".to_owned());
        Err(LedgerError::Held { table: table.clone(), holder })
    }

    pub fn is_locked(&self, table: &ObjectName) -> bool {
        let file = self.lock_folder().and_then(|folder| File::open(folder.join(lock_name(table))));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// sqlx takes no lock of its own while it migrates a SQLite file.
    pub(super) async fn lock_for_upgrade(&self) -> Result<File> {
        let file = self.lock_file("upgrade")?;
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
        locked
            .unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|error| LedgerError::io(&self.path, &error))
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let create = |folder: PathBuf| {
            std::fs::create_dir_all(&folder)?;
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(folder.join(name))
        };
        self.lock_folder().and_then(create).map_err(|error| LedgerError::io(&self.path, &error))
    }

    /// Beside the real file, so that two paths to one ledger share their locks.
    fn lock_folder(&self) -> io::Result<PathBuf> {
        Ok(self.path.canonicalize()?.with_added_extension("locks"))
    }
}

/// The name of a table's lock file. The table's own name may hold any character, and be too long
/// for a file.
fn lock_name(table: &ObjectName) -> String {
    hex::encode(&Sha256::digest(table.to_string())[..16])
}
