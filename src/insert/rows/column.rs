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
use super::limits::Storage;
use super::misfit::Misfit;
use super::scalars::Scalars;

pub struct Column {
    pub field: FieldRef,
    rows: usize,
    /// The rows that are null, in order.
    nulls: Vec<usize>,
    values: Values,
}

enum Values {
    Scalars(Scalars),
    Struct(Members),
    List { ends: Vec<i32>, items: Box<Column> },
    Map { ends: Vec<i32>, entry: FieldRef, keys: Box<Column>, values: Box<Column> },
}

impl Column {
    /// `described` and `field` are the same field, in Iceberg's terms and in Arrow's.
    pub fn new(described: &NestedFieldRef, field: &FieldRef, storage: &Storage) -> Self {
        let child = |described, field| Box::new(Self::new(described, field, storage));
        let values = match (&*described.field_type, field.data_type()) {
            (Type::Primitive(kind), other) => {
                Values::Scalars(Scalars::new(kind, other, storage.limits(described.id)))
            }
            (Type::Struct(members), DataType::Struct(fields)) => {
                Values::Struct(Members::new(members.fields(), fields, storage))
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

    pub fn read(&mut self, json: &mut Json, next: Peek) -> Result<(), Misfit> {
        let row = self.len();
        match (&mut self.values, next) {
            (_, Peek::Null) => {
                json.known_null()?;
                return self.push_missing();
            }
            (Values::Scalars(scalars), _) => scalars.read(json, next)?,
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

    pub fn push_missing(&mut self) -> Result<(), Misfit> {
        if !self.field.is_nullable() {
            return Err(Misfit::new("it is required, but missing or null"));
        }
        self.push_null();
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Scalars(scalars) => scalars.push_blank(),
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
            Values::Scalars(scalars) => scalars.truncate(rows),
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
            Values::Scalars(scalars) => scalars.finish(self.field.data_type(), rows, nulls)?,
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

/// The columns of a table, or the fields of a struct, filled one JSON object at a time.
pub struct Members {
    pub columns: Vec<Column>,
    /// The keys of the last object that was read, in its order.
    key_texts: Vec<KeyText>,
}

/// The text before a value, such as `, "id":`. Most objects repeat it, and comparing it costs far
/// less than parsing it.
#[derive(Default)]
struct KeyText {
    text: Vec<u8>,
    column: usize,
}

impl Members {
    pub fn new(described: &[NestedFieldRef], fields: &Fields, storage: &Storage) -> Self {
        let pairs = described.iter().zip(fields);
        let columns = pairs.map(|(it, field)| Column::new(it, field, storage)).collect();
        Self { columns, key_texts: Vec::new() }
    }

    /// Reads an object as row number `row`. After a misfit, the caller truncates to `row`.
    pub fn read(&mut self, json: &mut Json, row: usize) -> Result<(), Misfit> {
        let mut count = 0;
        while let Some(index) = self.next_column(json, count)? {
            let column = &mut self.columns[index];
            let next = json.peek()?;
            let read = if column.len() > row {
                Err(Misfit::given_twice())
            } else {
                column.read(json, next)
            };
            read.map_err(|misfit| misfit.in_field(column.field.name()))?;
            count += 1;
        }
        if count < self.columns.len() {
            for column in self.columns.iter_mut().filter(|column| column.len() == row) {
                column.push_missing().map_err(|misfit| misfit.in_field(column.field.name()))?;
            }
        }
        Ok(())
    }

    /// Reads the key that follows `count` members, or the end of the object.
    fn next_column(&mut self, json: &mut Json, count: usize) -> Result<Option<usize>, Misfit> {
        if let Some(known) = self.key_texts.get(count)
            && json.step_over(&known.text)
        {
            return Ok(Some(known.column));
        }
        let start = json.current_index();
        let key = if count == 0 { json.known_object()? } else { json.next_key()? };
        let Some(key) = key else { return Ok(None) };
        let expected = self.key_texts[..count].last().map_or(0, |known| known.column + 1);
        let column = self.find(key, expected).map_err(|misfit| misfit.in_field(key))?;
        self.key_texts.resize_with(self.key_texts.len().max(count + 1), KeyText::default);
        json.slice_to_current(start).clone_into(&mut self.key_texts[count].text);
        self.key_texts[count].column = column;
        Ok(Some(column))
    }

    /// Keys mostly come in the columns' order, so the search starts at the `expected` one.
    fn find(&self, key: &str, expected: usize) -> Result<usize, Misfit> {
        let name = |index: &usize| self.columns[*index].field.name();
        let indexes = (expected..self.columns.len()).chain(0..expected);
        if let Some(exact) = indexes.clone().find(|index| name(index) == key) {
            return Ok(exact);
        }
        let mut alike = indexes.filter(|index| folded(name(index)).eq(folded(key)));
        match (alike.next(), alike.next()) {
            (Some(only), None) => Ok(only),
            (Some(_), Some(_)) => Err(Misfit::new("several columns differ from it in case alone")),
            (None, _) => Err(Misfit::new("the table has no such column")),
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }
}

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
