//! Columns of any type, nested to any depth, filled from JSON one value at a time.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, NullBufferBuilder, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields};
use arrow::error::ArrowError;
use iceberg::spec::{NestedFieldRef, Type};
use jiter::Peek;

use super::json::Json;
use super::limits::Limits;
use super::members::Members;
use super::misfit::Misfit;
use super::scalars::Scalars;
use super::{RowReader, skip};

pub struct Column {
    pub field: FieldRef,
    rows: usize,
    /// The rows that are null, in order.
    nulls: Vec<usize>,
    values: Values,
}

enum Values {
    Scalars(Scalars),
    /// Any value, as its text. `depth` is its level in the document.
    Json {
        texts: Scalars,
        depth: usize,
    },
    Struct(Members),
    List {
        ends: Vec<i32>,
        items: Box<Column>,
    },
    Map {
        ends: Vec<i32>,
        entry: FieldRef,
        keys: Box<Column>,
        values: Box<Column>,
    },
}

impl Column {
    /// `described` and `field` are the same field, in Iceberg's terms and in Arrow's.
    pub fn new(
        described: &NestedFieldRef,
        field: &FieldRef,
        reader: &RowReader,
        depth: usize,
    ) -> Self {
        let child = |described, field| Box::new(Self::new(described, field, reader, depth + 1));
        let values = match (&*described.field_type, field.data_type()) {
            (Type::Primitive(kind), other) => {
                let limits = Limits::new(reader.format, &reader.design.spec, described.id);
                match Scalars::new(kind, other, limits) {
                    texts if reader.design.json_fields.contains(&described.id) => {
                        Values::Json { texts, depth }
                    }
                    scalars => Values::Scalars(scalars),
                }
            }
            (Type::Struct(members), DataType::Struct(fields)) => {
                Values::Struct(Members::new(members.fields(), fields, reader, depth))
            }
            (Type::List(list), DataType::List(item)) => {
                Values::List { ends: vec![0], items: child(&list.element_field, item) }
            }
            (Type::Map(map), DataType::Map(entry, _))
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                Values::Map {
                    ends: vec![0],
                    entry: entry.clone(),
                    keys: child(&map.key_field, &pair[0]),
                    values: child(&map.value_field, &pair[1]),
                }
            }
            (other, _) => unreachable!("`check_writable` refuses {other}"),
        };
        Self { field: field.clone(), rows: 0, nulls: Vec::new(), values }
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn reserve(&mut self, rows: usize) {
        if let Values::Scalars(scalars) = &mut self.values {
            scalars.reserve(rows);
        }
    }

    pub fn read(&mut self, json: &mut Json, next: Peek) -> Result<(), Misfit> {
        let row = self.len();
        match (&mut self.values, next) {
            (_, Peek::Null) => {
                json.known_null()?;
                return self.push_missing();
            }
            (Values::Scalars(scalars), _) => scalars.read(json, next)?,
            (Values::Json { texts, depth }, _) => {
                let start = json.current_index();
                skip(json, next, *depth)?;
                texts.push_bytes(json.slice_to_current(start));
            }
            (Values::Struct(members), Peek::Object) => members.read(json, row)?,
            (Values::List { ends, items }, Peek::Array) => {
                let mut item = json.known_array()?;
                while let Some(next) = item {
                    items.read(json, next).map_err(|misfit| misfit.in_field("element"))?;
                    item = json.array_step()?;
                }
                ends.push(items.len() as i32);
            }
            (Values::Map { ends, keys, values, .. }, Peek::Object) => {
                read_entries(json, keys, values)?;
                ends.push(keys.len() as i32);
            }
            (Values::Struct(_), _) => return Err(Misfit::wrong_type("struct", "an object", next)),
            (Values::List { .. }, _) => return Err(Misfit::wrong_type("list", "an array", next)),
            (Values::Map { .. }, _) => return Err(Misfit::wrong_type("map", "an object", next)),
        }
        self.rows += 1;
        Ok(())
    }

    /// Reads the value that `text` starts with if it is [plain](super::plain), and gives the rest.
    #[inline]
    pub fn read_plain<'a>(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let Values::Scalars(scalars) = &mut self.values else { return None };
        scalars.read_plain(text).inspect(|_| self.rows += 1)
    }

    pub fn push_missing(&mut self) -> Result<(), Misfit> {
        if !self.field.is_nullable() {
            return Err(Misfit::new("it is required, but missing or null"));
        }
        self.push_null();
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Scalars(scalars) | Values::Json { texts: scalars, .. } => scalars.push_blank(),
            Values::Struct(members) => members.columns.iter_mut().for_each(Self::push_null),
            Values::List { ends, .. } | Values::Map { ends, .. } => ends.push(ends[ends.len() - 1]),
        }
        self.nulls.push(self.rows);
        self.rows += 1;
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        self.nulls.truncate(self.nulls.partition_point(|row| *row < rows));
        match &mut self.values {
            Values::Scalars(scalars) | Values::Json { texts: scalars, .. } => {
                scalars.truncate(rows)
            }
            Values::Struct(members) => members.truncate(rows),
            Values::List { ends, items } => {
                ends.truncate(rows + 1);
                items.truncate(ends[rows] as usize);
            }
            Values::Map { ends, keys, values, .. } => {
                ends.truncate(rows + 1);
                keys.truncate(ends[rows] as usize);
                values.truncate(ends[rows] as usize);
            }
        }
    }

    fn finish(self) -> Result<ArrayRef, ArrowError> {
        let mut present = NullBufferBuilder::new(self.rows);
        present.append_n_non_nulls(self.rows);
        self.nulls.iter().for_each(|row| present.set_bit(*row, false));
        let (rows, nulls) = (self.rows, present.finish());
        let offsets = |ends: Vec<i32>| OffsetBuffer::new(ends.into());
        Ok(match self.values {
            Values::Scalars(scalars) | Values::Json { texts: scalars, .. } => {
                scalars.finish(self.field.data_type(), rows, nulls)?
            }
            Values::Struct(members) => Arc::new(finish_all(members.columns, nulls)?),
            Values::List { ends, items } => {
                let item = items.field.clone();
                Arc::new(ListArray::try_new(item, offsets(ends), items.finish()?, nulls)?)
            }
            Values::Map { ends, entry, keys, values } => {
                let entries = finish_all(vec![*keys, *values], None)?;
                Arc::new(MapArray::try_new(entry, offsets(ends), entries, nulls, false)?)
            }
        })
    }
}

pub fn finish_all(
    columns: Vec<Column>,
    nulls: Option<NullBuffer>,
) -> Result<StructArray, ArrowError> {
    let fields: Fields = columns.iter().map(|column| column.field.clone()).collect();
    let arrays = columns.into_iter().map(Column::finish).collect::<Result<_, _>>()?;
    StructArray::try_new(fields, arrays, nulls)
}

fn read_entries(json: &mut Json, keys: &mut Column, values: &mut Column) -> Result<(), Misfit> {
    let mut seen = HashSet::new();
    let mut member = json.known_object()?.map(str::to_owned);
    while let Some(key) = member {
        let Values::Scalars(scalars) = &mut keys.values else {
            return Err(Misfit::new("JSON cannot hold a map whose keys are nested values"));
        };
        scalars.read_key(&key).map_err(|misfit| misfit.in_field("key").in_field(&key))?;
        // Keys are compared after conversion, since "1" and "01" are one integer.
        if !seen.insert(scalars.last().to_vec()) {
            return Err(Misfit::given_twice().in_field(&key));
        }
        keys.rows += 1;
        let next = json.peek()?;
        values.read(json, next).map_err(|misfit| misfit.in_field(&key))?;
        member = json.next_key()?.map(str::to_owned);
    }
    Ok(())
}
