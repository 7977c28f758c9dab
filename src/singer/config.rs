//! The keys of PipelineWise's `config.json` that say what is stored, and where.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::warehouse::{Ident, ObjectName};

/// The lower of the limits that Snowflake has documented for a `VALUES` clause.
const MAX_BATCH_ROWS: usize = 16_384;

/// The login, and how PipelineWise stages files and spreads work. None changes what is stored.
const IGNORED_KEYS: &str = "account user password private_key \
    aws_access_key_id aws_secret_access_key aws_session_token aws_profile aws_endpoint_url \
    s3_bucket s3_key_prefix s3_endpoint_url s3_region_name s3_acl stage file_format temp_dir no_compression \
    client_side_encryption_master_key client_side_encryption_stage_object \
    split_large_files split_file_chunk_size_mb split_file_max_chunks \
    archive_load_files_s3_bucket archive_load_files_s3_prefix \
    flush_all_streams parallelism parallelism_max max_parallelism disable_table_cache query_tag tap_id";

pub struct Config {
    pub role: Option<Ident>,
    pub warehouse: Option<Ident>,
    database: Ident,
    default_schema: Option<Ident>,
    default_readers: Vec<Ident>,
    mapping: BTreeMap<String, Mapped>,
    pub(super) iceberg_create: bool,
    pub(super) batch_rows: usize,
    pub(super) wait: Option<Duration>,
    pub(super) key_required: bool,
    pub(super) metadata_columns: bool,
    pub(super) hard_delete: bool,
    pub(super) flattening_levels: u32,
    pub(super) allows_rounding: bool,
    pub(super) rejects_file: Option<PathBuf>,
}

/// Where a stream goes, and the roles that may read what is made for it.
pub(super) struct Destination<'a> {
    pub table: ObjectName,
    pub readers: &'a [Ident],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mapped {
    target_schema: Name,
    target_schema_select_permissions: Option<Roles>,
    /// For PipelineWise's other targets. Snowflake has none.
    #[serde(rename = "indices")]
    _indices: Option<IgnoredAny>,
}

/// Read as SQL reads it, where `Ident` alone would be exact.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Name(Ident);

impl TryFrom<String> for Name {
    type Error = crate::warehouse::NameError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Roles(Vec<Ident>);

impl TryFrom<Value> for Roles {
    type Error = serde_json::Error;

    fn try_from(one_or_list: Value) -> Result<Self, Self::Error> {
        let list = if one_or_list.is_array() { one_or_list } else { vec![one_or_list].into() };
        Ok(Self(Vec::<Name>::deserialize(list)?.into_iter().map(|name| name.0).collect()))
    }
}

/// The keys that are still to be read.
struct Keys<'a> {
    origin: &'a str,
    left: Map<String, Value>,
}

impl Keys<'_> {
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let value = self.left.remove(key).filter(|value| !value.is_null() && value != "");
        let parsed = value.map(serde_json::from_value).transpose();
        parsed.map_err(|error| self.error(format!("`{key}`: {error}; correct it")))
    }

    fn take_unless_off<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        if self.left.get(key).is_some_and(is_off) { Ok(None) } else { self.take(key) }
    }

    fn name(&mut self, key: &str) -> Result<Option<Ident>> {
        Ok(self.take::<Name>(key)?.map(|name| name.0))
    }

    fn error(&self, cause: impl Display) -> Error {
        Error::usage(format!("{}: {cause}", self.origin))
    }

    /// Any other key might change what is stored, unless it is switched off.
    fn refuse_unknown_keys(&self) -> Result<()> {
        let refused = self.left.iter().filter(|(key, value)| {
            !is_off(value) && !IGNORED_KEYS.split(' ').any(|known| known == *key)
        });
        let names = crate::warehouse::list(refused.map(|(key, _)| format!("`{key}`")));
        if names.is_empty() {
            return Ok(());
        }
        Err(self.error(format!(
            "cutover does not support {names}; check the spelling against docs/singer.md, or \
             remove what you can do without"
        )))
    }
}

fn is_off(value: &Value) -> bool {
    [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(value)
}

impl Config {
    pub fn new(origin: &str, keys: Map<String, Value>) -> Result<Self> {
        let mut keys = Keys { origin, left: keys };
        let hard_delete = keys.take("hard_delete")?.unwrap_or(false);
        let batch_rows = keys.take::<NonZeroUsize>("batch_size_rows")?;
        // PipelineWise reads the first, and documents the second.
        let readers = (keys.take::<Roles>("default_target_schema_select_permissions")?)
            .or(keys.take("default_target_schema_select_permission")?);
        let config = Self {
            role: keys.name("role")?,
            warehouse: keys.name("warehouse")?,
            database: keys
                .name("dbname")?
                .ok_or_else(|| keys.error("there is no `dbname`; add the database's name"))?,
            default_schema: keys.name("default_target_schema")?,
            default_readers: readers.map(|roles| roles.0).unwrap_or_default(),
            mapping: keys.take("schema_mapping")?.unwrap_or_default(),
            iceberg_create: keys.take("iceberg_create")?.unwrap_or(false),
            batch_rows: batch_rows.map_or(MAX_BATCH_ROWS, |rows| rows.get().min(MAX_BATCH_ROWS)),
            wait: (keys.take::<u32>("batch_wait_limit_seconds")?)
                .filter(|seconds| *seconds > 0)
                .map(|seconds| Duration::from_secs(seconds.into())),
            key_required: keys.take("primary_key_required")?.unwrap_or(true),
            metadata_columns: keys.take("add_metadata_columns")?.unwrap_or(false) || hard_delete,
            hard_delete,
            flattening_levels: keys.take_unless_off("data_flattening_max_level")?.unwrap_or(0),
            allows_rounding: keys.take("allow_rounding")?.unwrap_or(false),
            rejects_file: keys.take("rejects_file")?,
        };
        keys.refuse_unknown_keys()?;
        if config.default_schema.is_none() && config.mapping.is_empty() {
            return Err(keys.error("it names no schema; add `default_target_schema`"));
        }
        Ok(config)
    }

    /// A stream is called `table`, `schema-table` or `database-schema-table`.
    pub(super) fn destination(&self, stream: &str) -> Result<Destination<'_>> {
        let (mapped, table) = match stream.splitn(3, '-').collect::<Vec<_>>()[..] {
            [schema, table] | [_, schema, table] => (self.mapping.get(schema), table),
            _ => (None, stream),
        };
        let schema = mapped.map(|it| &it.target_schema.0).or(self.default_schema.as_ref());
        let schema = schema.cloned().ok_or_else(|| {
            Error::usage(format!("`schema_mapping` has no schema for the stream `{stream}`"))
                .with_hint("add one, or `default_target_schema`")
        })?;
        let name = super::schema::identifier(&table.replace(['.', '-'], "_"))?;
        let readers = mapped.and_then(|it| it.target_schema_select_permissions.as_ref());
        Ok(Destination {
            table: ObjectName { database: self.database.clone(), schema, name },
            readers: readers.map_or(&self.default_readers, |roles| &roles.0),
        })
    }
}
