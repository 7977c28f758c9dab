//! Preparing a load: finding its table or designing a new one, with nothing changed yet.

use std::collections::HashMap;
use std::time::Duration;

use super::catalog::{Catalog, Table};
use super::design::Design;
use super::fields::check_writable;
use super::input::{Input, Source};
use super::partition::{self, Partitioner};
use super::preview::Preview;
use super::properties::{Properties, Rules};
use super::request::Request;
use super::rows::{RowReader, UnknownKeys};
use super::{evolve, schema};
use crate::error::Result;

/// How long a preview gathers a feed's documents to infer types from.
const PREVIEW_SAMPLE: Duration = Duration::from_secs(2);

pub struct Load {
    pub(super) request: Request,
    /// None for a lake that is yet to be made.
    pub(super) catalog: Option<Box<dyn Catalog>>,
    /// None if it is to be made.
    pub(super) table: Option<Table>,
    pub(super) design: Design,
    pub(super) rules: Rules,
    pub(super) input: Input,
}

impl Load {
    pub async fn prepare(request: Request, sources: Vec<Source>) -> Result<Self> {
        let catalog = request.place.open_existing().await?;
        let table = match request.place.find(catalog.as_deref(), &request.table).await? {
            Ok(table) => Some(table),
            Err(missing) => request.check_may_create(&missing).map(|()| None)?,
        };
        let no_properties = HashMap::new();
        let properties = table.as_ref().map_or(&no_properties, |it| it.metadata.properties());
        let rules = Rules::of(Properties(properties), request.format, request.codec)?;

        let mut input = Input::new(sources, request.records.clone(), request.stop.clone());
        let interval = match request.preview {
            Some(_) => input.is_live().then_some(PREVIEW_SAMPLE),
            None => request.commit_every,
        };
        input.cut_into_parts(interval);
        let design = match &table {
            Some(table) => Design::of(&table.metadata),
            None => tokio::task::block_in_place(|| new_design(&request, &mut input))?,
        };
        check_writable(&design.schema)?;
        Partitioner::new(&design)?;
        Ok(Self { request, catalog, table, design, rules, input })
    }

    /// Whether `--schema` or `--partition` was given for a table that already exists.
    pub fn ignores_new_table_options(&self) -> bool {
        let has_options = self.request.schema.is_some() || !self.request.partitions.is_empty();
        has_options && self.table.is_some()
    }

    pub fn preview(mut self) -> Result<Preview> {
        let (count, format) = (self.request.preview.unwrap_or(0), self.rules.files.encoding.format);
        let design = match self.request.evolves {
            true => evolve::survey(&self.design, format, self.input.sample(count))?,
            false => self.design,
        };
        let reader = RowReader::new(&design, format, UnknownKeys::when(self.request.evolves))?;
        let chunks = std::iter::from_fn(|| self.input.next());
        let preview = Preview::of(&design, self.table.is_none()).read(&reader, chunks, count)?;
        self.input.check().map(|()| preview)
    }
}

fn new_design(request: &Request, input: &mut Input) -> Result<Design> {
    let design = match &request.schema {
        Some(file) => schema::declared(file)?,
        None => {
            let sample = input.sample(request.preview.unwrap_or(0));
            let inferred = schema::infer(sample, request.evolves);
            // A feed's documents before a fault are still committed.
            if inferred.is_err() || request.commit_every.is_none() {
                input.check()?;
            }
            inferred?
        }
    };
    let spec = partition::spec(&design, &request.partitions)?;
    Ok(design.partitioned(spec))
}
