//! Types that hold the values of the first documents.

use std::collections::HashMap;

use iceberg::spec::{NestedFieldRef, PrimitiveType, Schema, Type};
use jiter::{Jiter, JiterError, Peek};

use super::build::{Numbering, build, struct_of};
use crate::error::{Error, Result};
use crate::insert::documents::Chunk;
use crate::insert::rows::check_form;
use crate::insert::rows::number::{self, MAX_PRECISION};
use crate::iso_time;

pub fn infer(sample: &[Chunk]) -> Result<Schema> {
    let mut seen = Seen::default();
    let mut first_fault = None;
    for document in sample.iter().flat_map(Chunk::documents) {
        let noted = check_form(&document).and_then(|()| {
            let mut json = Jiter::new(document.text);
            let next = json.peek()?;
            Ok(seen.note(&mut json, next)?)
        });
        if let Err(misfit) = noted {
            first_fault.get_or_insert_with(|| format!(" (line {}: {misfit})", document.line));
        }
    }
    if seen.members.is_empty() {
        return Err(Error::usage(format!(
            "cannot make the table: no document has a field to infer a column from{}",
            first_fault.unwrap_or_default()
        ))
        .with_hint("check the input, or declare the columns with --schema"));
    }
    let columns = seen.fields(&mut Numbering::default());
    build(columns, "mend the documents' keys, or declare the columns with --schema")
}

/// What has been found in one place of the documents.
#[derive(Default)]
struct Seen {
    booleans: u64,
    numbers: Numbers,
    strings: Strings,
    arrays: u64,
    items: Option<Box<Seen>>,
    objects: u64,
    /// In the order of their first appearance.
    members: Vec<(String, Seen)>,
    member_indexes: HashMap<String, usize>,
}

impl Seen {
    fn note(&mut self, json: &mut Jiter, next: Peek) -> Result<(), JiterError> {
        match next {
            Peek::Null => json.known_null()?,
            Peek::True | Peek::False => {
                json.known_bool(next)?;
                self.booleans += 1;
            }
            Peek::String => self.strings.note(json.known_str()?),
            Peek::Array => {
                self.arrays += 1;
                let mut item = json.known_array()?;
                while let Some(next) = item {
                    self.items.get_or_insert_default().note(json, next)?;
                    item = json.array_step()?;
                }
            }
            Peek::Object => {
                self.objects += 1;
                let mut key = json.known_object()?;
                while let Some(name) = key {
                    let member = self.member(name);
                    let next = json.peek()?;
                    member.note(json, next)?;
                    key = json.next_key()?;
                }
            }
            _ => self.numbers.note(json.known_number_bytes(next)?),
        }
        Ok(())
    }

    fn member(&mut self, name: &str) -> &mut Seen {
        let index = self.member_indexes.get(name).copied().unwrap_or_else(|| {
            self.member_indexes.insert(name.to_owned(), self.members.len());
            self.members.push((name.to_owned(), Seen::default()));
            self.members.len() - 1
        });
        &mut self.members[index].1
    }

    fn fields(&self, numbering: &mut Numbering) -> Vec<NestedFieldRef> {
        let field = |(name, seen): &(String, Seen)| {
            let kind = seen.kind(numbering);
            numbering.field(name, kind, false)
        };
        self.members.iter().map(field).collect()
    }

    /// The commonest kind of value decides, so that a stray one costs only its own row.
    fn kind(&self, numbering: &mut Numbering) -> Type {
        let text = || Type::from(PrimitiveType::String);
        let counts =
            [self.objects, self.arrays, self.numbers.count, self.booleans, self.strings.count];
        match counts.into_iter().max().unwrap_or_default() {
            0 => text(),
            // Parquet has no struct without fields.
            most if most == self.objects && self.members.is_empty() => {
                numbering.map(text(), text())
            }
            most if most == self.objects => struct_of(self.fields(numbering)),
            most if most == self.arrays => {
                let item = self.items.as_ref().map_or_else(text, |items| items.kind(numbering));
                numbering.list(item)
            }
            most if most == self.numbers.count => self.numbers.kind().into(),
            most if most == self.booleans => PrimitiveType::Boolean.into(),
            _ => self.strings.kind().into(),
        }
    }
}

#[derive(Default)]
struct Numbers {
    count: u64,
    /// True for `1.0` too, whose writer meant a fractional type.
    has_fraction: bool,
    outgrows_long: bool,
    outgrows_double: bool,
    before_point: i64,
    after_point: i64,
}

impl Numbers {
    fn note(&mut self, text: &[u8]) {
        self.count += 1;
        self.has_fraction |= text.iter().any(|byte| b".eE".contains(byte));
        self.outgrows_long |= self.has_fraction || number::integer::<i64>(text).is_none();
        self.outgrows_double |= number::double(text).is_none();
        if let Some(numeral) = number::numeral(text) {
            self.before_point = self.before_point.max(numeral.whole_digits());
            self.after_point = self.after_point.max(numeral.scale());
        }
    }

    fn kind(&self) -> PrimitiveType {
        let fits_decimal = self.before_point + self.after_point <= MAX_PRECISION.into();
        if !self.outgrows_long {
            PrimitiveType::Long
        } else if fits_decimal && (self.outgrows_double || !self.has_fraction) {
            PrimitiveType::Decimal { precision: MAX_PRECISION, scale: self.after_point as u32 }
        } else {
            PrimitiveType::Double
        }
    }
}

#[derive(Default)]
struct Strings {
    count: u64,
    dates: u64,
    timestamps: u64,
    instants: u64,
}

impl Strings {
    fn note(&mut self, text: &str) {
        self.count += 1;
        self.dates += u64::from(iso_time::date(text).is_some());
        self.timestamps += u64::from(iso_time::timestamp(text).is_some());
        self.instants += u64::from(iso_time::instant(text).is_some());
    }

    fn kind(&self) -> PrimitiveType {
        match self.count {
            all if all == self.dates => PrimitiveType::Date,
            all if all == self.timestamps => PrimitiveType::Timestamp,
            all if all == self.instants => PrimitiveType::Timestamptz,
            _ => PrimitiveType::String,
        }
    }
}
