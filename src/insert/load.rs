//! Preparing a load: finding its table or designing a new one, with nothing changed yet.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use iceberg::spec::{PartitionSpec, SchemaRef};
use iceberg::table::Table;

use super::fields::check_writable;
use super::files::Encoding;
use super::input::Input;
use super::preview::Preview;
use super::request::Request;
use super::rows::RowReader;
use super::{partition, schema};
use crate::error::{Error, Result};

pub struct Load {
    pub(super) request: Request,
    pub(super) target: Target,
    pub(super) encoding: Encoding,
    pub(super) input: Input,
}

pub(super) enum Target {
    Existing(Box<Table>),
    New { schema: SchemaRef, spec: PartitionSpec },
}

impl Load {
    pub async fn prepare(request: Request, input: impl Read + Send + 'static) -> Result<Self> {
        let found = request.place.find(&request.table).await?;
        let no_properties = HashMap::new();
        let properties = match &found {
            Ok(table) => table.metadata().properties(),
            Err(missing) => request.check_may_create(missing).map(|()| &no_properties)?,
        };
        if properties.contains_key("encryption.key-id") {
            return Err(Error::usage(format!(
                "{} is encrypted, which `insert` cannot write",
                request.table
            ))
            .with_hint("use another writer for this table"));
        }
        let encoding = Encoding::choose(request.format, request.codec, properties)?;
        let mut input = Input::new(input)?;
        let target = match found {
            Ok(table) => Target::Existing(Box::new(table)),
            Err(_) => {
                let schema = match &request.schema {
                    Some(file) => schema::declared(file)?,
                    None => schema::infer(input.read_sample()?)?,
                };
                check_writable(&schema)?;
                let spec = partition::spec(&schema, &request.partitions)?;
                Target::New { schema: Arc::new(schema), spec }
            }
        };
        Ok(Self { request, target, encoding, input })
    }

    /// Whether `--schema` or `--partition` was given for a table that already exists.
    pub fn ignores_new_table_options(&self) -> bool {
        let has_options = self.request.schema.is_some() || !self.request.partitions.is_empty();
        has_options && matches!(self.target, Target::Existing(_))
    }

    pub fn preview(mut self, documents: usize) -> Result<Preview> {
        let (schema, spec, is_new) = match &self.target {
            Target::Existing(table) => {
                let metadata = table.metadata();
                (metadata.current_schema(), &**metadata.default_partition_spec(), false)
            }
            Target::New { schema, spec } => (schema, spec, true),
        };
        let reader = RowReader::new(schema, spec, self.encoding.format)?;
        Preview::of(schema, spec, is_new).read(&reader, self.input.chunks(), documents)
    }
}
