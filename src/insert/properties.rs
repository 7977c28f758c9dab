//! A table's properties: what they ask of a load, and those that a new table gets.
//!
//! A property that cannot be honoured is refused, before anything is written.

use std::collections::HashMap;
use std::str::FromStr;

use super::files::{Codec, FileRules, Format};
use crate::error::{Error, Result};

const MERGES_MANIFESTS: &str = "commit.manifest-merge.enabled";
const MANIFESTS_TO_MERGE: &str = "commit.manifest.min-count-to-merge";
const DELETES_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";
const OLD_METADATA_FILES: &str = "write.metadata.previous-versions-max";
/// Each names a class or a key that only another engine has.
const BEYOND_US: [&str; 3] =
    ["encryption.key-id", "write.location-provider.impl", "write.py-location-provider.impl"];

#[derive(Clone, Copy)]
pub struct Properties<'a>(pub &'a HashMap<String, String>);

impl Properties<'_> {
    /// Letter case does not matter in the value.
    pub fn get<T: FromStr>(self, key: &str) -> Result<Option<T>> {
        let parse =
            |text: &String| text.trim().to_lowercase().parse().map_err(|_| self.refuse(key));
        self.0.get(key).map(parse).transpose()
    }

    /// The properties that start with `prefix`, by the rest of their keys.
    pub fn under<T: FromStr>(self, prefix: &str) -> Result<HashMap<String, T>> {
        let mut found = HashMap::new();
        for (key, rest) in self.0.keys().filter_map(|key| Some((key, key.strip_prefix(prefix)?))) {
            found.extend(self.get(key)?.map(|value| (rest.to_owned(), value)));
        }
        Ok(found)
    }

    pub fn refuse(self, key: &str) -> Error {
        let value = self.0.get(key).map_or("", String::as_str);
        Error::usage(format!("the table's `{key}` is `{value}`, which `insert` cannot honour"))
            .with_hint("change the property, or use another writer for this table")
    }
}

/// The defaults are those of Iceberg's documentation.
pub struct Rules {
    pub files: FileRules,
    /// None if manifests are not to be merged.
    pub manifests_to_merge: Option<usize>,
    pub manifest_bytes: i64,
    pub deletes_old_metadata: bool,
    pub old_metadata_files: usize,
    pub partitions_in_summary: u64,
}

impl Rules {
    /// `format` and `codec` are what the command line asks for, which comes first.
    pub fn of(
        properties: Properties,
        format: Option<Format>,
        codec: Option<Codec>,
    ) -> Result<Self> {
        if let Some(key) = BEYOND_US.iter().find(|key| properties.0.contains_key(**key)) {
            return Err(properties.refuse(key));
        }
        let metadata_codec = "write.metadata.compression-codec";
        if !matches!(
            properties.get::<String>(metadata_codec)?.as_deref(),
            None | Some("none" | "gzip")
        ) {
            return Err(properties.refuse(metadata_codec));
        }
        let merges = properties.get(MERGES_MANIFESTS)?.unwrap_or(true);
        Ok(Self {
            files: FileRules::of(properties, format, codec)?,
            manifests_to_merge: merges
                .then_some(properties.get(MANIFESTS_TO_MERGE)?.unwrap_or(100)),
            manifest_bytes: properties.get("commit.manifest.target-size-bytes")?.unwrap_or(8 << 20),
            deletes_old_metadata: properties.get(DELETES_OLD_METADATA)?.unwrap_or(false),
            old_metadata_files: properties.get(OLD_METADATA_FILES)?.unwrap_or(100).max(1),
            partitions_in_summary: properties.get("write.summary.partition-limit")?.unwrap_or(0),
        })
    }

    /// They keep frequent commits cheap, and have later writers keep to the same files.
    pub fn for_new_table(&self) -> HashMap<String, String> {
        let upkeep = [
            (MERGES_MANIFESTS, "true"),
            (MANIFESTS_TO_MERGE, "16"),
            (DELETES_OLD_METADATA, "true"),
            (OLD_METADATA_FILES, "10"),
        ];
        let upkeep = upkeep.map(|(key, value)| (key.to_owned(), value.to_owned()));
        upkeep.into_iter().chain(self.files.encoding.properties()).collect()
    }
}
