//! The columns of a table, or the fields of a struct, filled one JSON object at a time.

use arrow::datatypes::Fields;
use iceberg::spec::NestedFieldRef;
use jiter::Peek;

use super::column::Column;
use super::json::Json;
use super::misfit::Misfit;
use super::{RowReader, UnknownKeys, plain};

pub struct Members {
    pub columns: Vec<Column>,
    /// The keys of the last object that was read, in its order.
    keys: Vec<Key>,
    unknown_keys: UnknownKeys,
}

#[derive(Default)]
struct Key {
    /// The text before the value, such as `, "id": `. Most objects repeat it, and comparing it costs
    /// far less than parsing it.
    text: Vec<u8>,
    column: Option<usize>,
    /// Kept only if it has no column.
    name: String,
}

impl Members {
    /// `depth` is the level of the objects in their document.
    pub fn new(
        described: &[NestedFieldRef],
        fields: &Fields,
        reader: &RowReader,
        depth: usize,
    ) -> Self {
        let pairs = described.iter().zip(fields);
        let columns = pairs.map(|(it, field)| Column::new(it, field, reader, depth + 1)).collect();
        Self { columns, keys: Vec::new(), unknown_keys: reader.unknown_keys }
    }

    /// Reads an object as row number `row`. After a misfit, the caller truncates to `row`.
    pub fn read(&mut self, json: &mut Json, row: usize) -> Result<(), Misfit> {
        let (mut position, mut filled) = (0, 0);
        loop {
            let (count, rest) = self.read_plain(json.rest(), position, row);
            (position, filled) = (position + count, filled + count);
            let after_end = rest.strip_prefix(b"}").filter(|_| position > 0);
            json.skip_to(after_end.unwrap_or(rest));
            if after_end.is_some() || !self.read_key(json, position)? {
                break;
            }
            let (key, next) = (&self.keys[position], json.peek()?);
            position += 1;
            let Some(column) = key.column.map(|index| &mut self.columns[index]) else {
                match (self.unknown_keys, next) {
                    (UnknownKeys::Skipped, _) | (UnknownKeys::SkippedIfNull, Peek::Null) => {
                        json.known_skip(next)?;
                    }
                    _ => {
                        return Err(Misfit::new("the table has no such column").in_field(&key.name));
                    }
                }
                continue;
            };
            let read = if column.len() > row {
                Err(Misfit::given_twice())
            } else {
                column.read(json, next)
            };
            read.map_err(|misfit| misfit.in_field(column.field.name()))?;
            filled += 1;
        }
        if filled < self.columns.len() {
            for column in self.columns.iter_mut().filter(|column| column.len() == row) {
                column.push_missing().map_err(|misfit| misfit.in_field(column.field.name()))?;
            }
        }
        Ok(())
    }

    /// Reads members while their keys are as in the last object and their values are plain, and
    /// gives their count and the text after them.
    fn read_plain<'a>(
        &mut self,
        mut rest: &'a [u8],
        position: usize,
        row: usize,
    ) -> (usize, &'a [u8]) {
        let is_read = |key: &&Key| {
            let mut read = || {
                let column = Some(&mut self.columns[key.column?]).filter(|it| it.len() == row)?;
                column.read_plain(plain::after(&key.text, rest)?)
            };
            read().map(|after| rest = after).is_some()
        };
        let count = self.keys[position..].iter().take_while(is_read).count();
        (count, rest)
    }

    /// Reads the next key into `keys[position]`, or else the end of the object.
    fn read_key(&mut self, json: &mut Json, position: usize) -> Result<bool, Misfit> {
        if let Some(rest) =
            self.keys.get(position).and_then(|it| plain::after(&it.text, json.rest()))
        {
            json.skip_to(rest);
            return Ok(true);
        }
        let start = json.current_index();
        let name = if position == 0 { json.known_object()? } else { json.next_key()? };
        let Some(name) = name else { return Ok(false) };
        let previous = self.keys[..position].last().and_then(|key| key.column);
        let column = self.find(name, previous.map_or(0, |index| index + 1));
        let column = column.map_err(|misfit| misfit.in_field(name))?;
        self.keys.resize_with(self.keys.len().max(position + 1), Key::default);
        let key = &mut self.keys[position];
        key.column = column;
        if column.is_none() {
            name.clone_into(&mut key.name);
        }
        // Moves over the white space before the value.
        json.peek()?;
        json.slice_to_current(start).clone_into(&mut key.text);
        Ok(true)
    }

    /// Keys mostly come in the columns' order, so the search starts at the `expected` one.
    fn find(&self, key: &str, expected: usize) -> Result<Option<usize>, Misfit> {
        let name = |index: &usize| self.columns[*index].field.name();
        let indexes = (expected..self.columns.len()).chain(0..expected);
        if let Some(exact) = indexes.clone().find(|index| name(index) == key) {
            return Ok(Some(exact));
        }
        let mut alike = indexes.filter(|index| folded(name(index)).eq(folded(key)));
        match (alike.next(), alike.next()) {
            (Some(_), Some(_)) => Err(Misfit::new("several columns differ from it in case alone")),
            (only, _) => Ok(only),
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }
}

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
