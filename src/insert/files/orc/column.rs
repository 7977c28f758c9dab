//! One column's streams in a stripe, in ORC's DIRECT encoding with literal runs.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::DataType;

use crate::error::Result;
use crate::insert::files::cell::Cell;
use crate::insert::files::varint;
use crate::iso_time::MICROS_PER_SECOND;

/// 2015-01-01, in seconds since 1970.
const EPOCH: i64 = 1_420_070_400;
const LONGEST_RUN: u8 = 128;

#[derive(Clone, Copy)]
pub enum StreamKind {
    Present = 0,
    Data = 1,
    Length = 2,
    Secondary = 5,
}

pub struct Column {
    data_type: DataType,
    present: Bits,
    has_null: bool,
    booleans: Bits,
    integers: Runs,
    bytes: Vec<u8>,
    lengths: Runs,
    /// A timestamp's fraction, or a decimal's scale.
    secondary: Runs,
    children: Vec<Column>,
}

impl Column {
    pub fn new(data_type: &DataType) -> Self {
        let children = match data_type {
            DataType::Struct(fields) => fields.iter().map(|it| Self::new(it.data_type())).collect(),
            DataType::List(item) => vec![Self::new(item.data_type())],
            DataType::Map(entry, _) => Self::new(entry.data_type()).children,
            _ => Vec::new(),
        };
        Self {
            data_type: data_type.clone(),
            present: Bits::default(),
            has_null: false,
            booleans: Bits::default(),
            integers: Runs::default(),
            bytes: Vec::new(),
            lengths: Runs::default(),
            secondary: Runs::default(),
            children,
        }
    }

    pub fn write(&mut self, array: &dyn Array) -> Result<()> {
        (0..array.len()).for_each(|row| self.present.push(array.is_valid(row)));
        // A null has nothing in the other streams, nor in the columns within it.
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => self.write_values(array),
            Some(nulls) => {
                self.has_null = true;
                self.write_values(&filter(array, &BooleanArray::from(nulls.inner().clone()))?)
            }
        }
    }

    fn write_values(&mut self, array: &dyn Array) -> Result<()> {
        let within: Vec<ArrayRef> = match array.data_type() {
            DataType::Struct(_) => array.as_struct().columns().to_vec(),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                self.write_lengths(list.value_offsets(), &[list.values().clone()])
            }
            DataType::Map(..) => {
                let map = array.as_map();
                self.write_lengths(map.value_offsets(), map.entries().columns())
            }
            _ => {
                (0..array.len()).for_each(|row| self.write_cell(Cell::at(array, row)));
                Vec::new()
            }
        };
        self.children.iter_mut().zip(within).try_for_each(|(child, values)| child.write(&values))
    }

    /// Gives the part of each of `items` that these rows use.
    fn write_lengths(&mut self, offsets: &[i32], items: &[ArrayRef]) -> Vec<ArrayRef> {
        for ends in offsets.windows(2) {
            varint::unsigned(self.lengths.next(), (ends[1] - ends[0]) as u128);
        }
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        items.iter().map(|items| items.slice(first, last - first)).collect()
    }

    fn write_cell(&mut self, cell: Cell) {
        match cell {
            Cell::Boolean(value) => self.booleans.push(value),
            Cell::Integer(value) => varint::signed(self.integers.next(), value),
            Cell::Float(value) => self.bytes.extend(value.to_le_bytes()),
            Cell::Double(value) => self.bytes.extend(value.to_le_bytes()),
            Cell::Decimal { units, scale, .. } => {
                varint::signed(&mut self.bytes, units);
                varint::signed(self.secondary.next(), scale);
            }
            Cell::Timestamp { micros } => {
                let fraction = micros.rem_euclid(MICROS_PER_SECOND);
                // Before 1970, readers take a second off if there is a fraction.
                let late = i64::from(micros < 0 && fraction > 0);
                let seconds = micros.div_euclid(MICROS_PER_SECOND) + late;
                varint::signed(self.integers.next(), seconds - EPOCH);
                // Nanoseconds; a 2 in the low bits stands for their three last zeros.
                varint::unsigned(self.secondary.next(), (fraction << 3 | 2) as u128);
            }
            Cell::Bytes(bytes) | Cell::Fixed(bytes) => {
                self.bytes.extend(bytes);
                varint::unsigned(self.lengths.next(), bytes.len() as u128);
            }
        }
    }

    pub fn size(&self) -> usize {
        let runs = [
            &self.present.runs,
            &self.booleans.runs,
            &self.integers,
            &self.lengths,
            &self.secondary,
        ];
        self.bytes.len()
            + runs.iter().map(|runs| runs.bytes.len()).sum::<usize>()
            + self.children.iter().map(Self::size).sum::<usize>()
    }

    /// Adds its streams, and then those of each column within it.
    pub fn finish(self, columns: &mut Vec<Vec<(StreamKind, Vec<u8>)>>) {
        use StreamKind::{Data, Length, Present, Secondary};
        let mut streams = Vec::from_iter(self.has_null.then(|| (Present, self.present.finish())));
        streams.extend(match self.data_type {
            DataType::Struct(_) => vec![],
            DataType::List(_) | DataType::Map(..) => vec![(Length, self.lengths.bytes)],
            DataType::Boolean => vec![(Data, self.booleans.finish())],
            DataType::Float32 | DataType::Float64 => vec![(Data, self.bytes)],
            DataType::Decimal128(..) => vec![(Data, self.bytes), (Secondary, self.secondary.bytes)],
            DataType::Timestamp(..) => {
                vec![(Data, self.integers.bytes), (Secondary, self.secondary.bytes)]
            }
            DataType::Utf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
                vec![(Data, self.bytes), (Length, self.lengths.bytes)]
            }
            _ => vec![(Data, self.integers.bytes)],
        });
        columns.push(streams);
        self.children.into_iter().for_each(|child| child.finish(columns));
    }
}

/// Run-length encoding, version 1, as runs of literals: a negated count, then the values.
#[derive(Default)]
struct Runs {
    bytes: Vec<u8>,
    count_at: usize,
    count: u8,
}

impl Runs {
    /// Counts one more value, and gives the place to write it.
    fn next(&mut self) -> &mut Vec<u8> {
        if self.count.is_multiple_of(LONGEST_RUN) {
            (self.count_at, self.count) = (self.bytes.len(), 0);
            self.bytes.push(0);
        }
        self.count += 1;
        self.bytes[self.count_at] = self.count.wrapping_neg();
        &mut self.bytes
    }
}

/// Eight to a byte, the first in the highest bit.
#[derive(Default)]
struct Bits {
    runs: Runs,
    byte: u8,
    used: u8,
}

impl Bits {
    fn push(&mut self, bit: bool) {
        self.byte |= u8::from(bit) << (7 - self.used);
        self.used = (self.used + 1) % 8;
        if self.used == 0 {
            self.runs.next().push(std::mem::take(&mut self.byte));
        }
    }

    fn finish(mut self) -> Vec<u8> {
        while self.used > 0 {
            self.push(false);
        }
        self.runs.bytes
    }
}
