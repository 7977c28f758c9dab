//! A migration's last record, kept beside the ledger.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Record;
use super::story::short_id;
use crate::error::{Error, Result};
use crate::ledger::{Filter, Ledger, Migration};

const FOLDER: &str = "records";
/// A file's name has 255 bytes at most, and a table's may have more.
const LONGEST_TABLE_NAME: usize = 120;

/// Writes the HTML and the Markdown, and returns their paths. Files of the same name and other
/// content are left as they are, and the new ones get a number.
pub async fn write_final(ledger: &Ledger, migration: &Migration) -> Result<Vec<PathBuf>> {
    let scope = Filter {
        table: Some(migration.table.clone()),
        // An amendment's retirement ends the migrations before it too.
        migration: migration.standing.amends.is_none().then_some(migration.id),
        ..Filter::default()
    };
    let mut record = Record::read(ledger, scope, None).await?;
    // Date it by the last entry and not by the clock, so that the same journal gives the same
    // files.
    record.dated = record.entries.last().map_or(migration.since, |entry| entry.at);
    let folder = ledger.path().with_file_name(FOLDER);
    let formats = [("html", record.html() + "\n"), ("md", record.markdown() + "\n")];
    save(&folder, &stem(migration), &formats).map_err(|error| {
        Error::other(format!(
            "cannot write the record of {} into {}: {error}",
            migration.table,
            folder.display()
        ))
        .with_hint("mend that, or print the record with `cutover journal --format html`")
    })
}

fn stem(migration: &Migration) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '_' };
    let table: String =
        migration.table.to_string().chars().take(LONGEST_TABLE_NAME).map(safe).collect();
    format!("{table}-{}-{}", migration.since.date_naive(), short_id(migration.id))
}

fn save(folder: &Path, stem: &str, formats: &[(&str, String)]) -> io::Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)?;
    let (mut name, mut copies) = (stem.to_owned(), 1);
    let path = |name: &str, extension: &str| folder.join(format!("{name}.{extension}"));
    while formats.iter().any(|(extension, text)| holds_another(&path(&name, extension), text)) {
        copies += 1;
        name = format!("{stem}-{copies}");
    }
    let mut paths = Vec::new();
    for (extension, text) in formats {
        let path = path(&name, extension);
        if !path.exists() {
            // Create it with ordinary permissions. Only its owner could read a default temporary
            // file.
            let mut draft = tempfile::Builder::new().make_in(folder, |at| File::create_new(at))?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&path)?;
        }
        paths.push(path);
    }
    Ok(paths)
}

fn holds_another(path: &Path, text: &str) -> bool {
    path.symlink_metadata().is_ok() && !fs::read(path).is_ok_and(|found| found == text.as_bytes())
}
