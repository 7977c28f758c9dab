//! What documents hold in each place, and whether that has a steady shape.

use std::collections::{HashMap, HashSet};

use iceberg::spec::PrimitiveType;
use jiter::{Jiter, JiterError, Peek};

use super::build::MAX_FIELDS;
use crate::insert::input::Document;
use crate::insert::rows::number::{self, MAX_PRECISION};
use crate::insert::rows::{Misfit, check_form};
use crate::iso_time;

/// Further keys of one object are not noted, which bounds the memory.
const MAX_MEMBERS: usize = 10 * MAX_FIELDS;
/// Values of another kind are strays while they are fewer than one in this many.
const STRAY_SHARE: u64 = 10;
/// An object is free-form if it has had this many keys, and mostly lacks three in four of them.
const FREE_FORM_KEYS: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Object,
    Array,
    Number,
    Boolean,
    String,
}

#[derive(Default)]
pub struct Seen {
    nulls: u64,
    booleans: u64,
    pub numbers: Numbers,
    pub strings: Strings,
    arrays: u64,
    pub items: Option<Box<Seen>>,
    objects: u64,
    /// In the order of their first appearance.
    pub members: Vec<(String, Seen)>,
    member_indexes: HashMap<String, usize>,
}

impl Seen {
    pub fn note_document(&mut self, document: &Document) -> Result<(), Misfit> {
        check_form(document)?;
        let mut json = Jiter::new(document.text);
        let next = json.peek()?;
        Ok(self.note(&mut json, next)?)
    }

    fn note(&mut self, json: &mut Jiter, next: Peek) -> Result<(), JiterError> {
        match next {
            Peek::Null => {
                json.known_null()?;
                self.nulls += 1;
            }
            Peek::True | Peek::False => {
                json.known_bool(next)?;
                self.booleans += 1;
            }
            Peek::String => self.strings.note(json.known_str()?.as_bytes()),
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
                    match member {
                        Some(member) => member.note(json, next)?,
                        None => json.known_skip(next)?,
                    }
                    key = json.next_key()?;
                }
            }
            _ => self.numbers.note(json.known_number_bytes(next)?),
        }
        Ok(())
    }

    fn member(&mut self, name: &str) -> Option<&mut Seen> {
        let index = self.member_indexes.get(name).copied().unwrap_or(self.members.len());
        if index == self.members.len() && index < MAX_MEMBERS {
            self.member_indexes.insert(name.to_owned(), index);
            self.members.push((name.to_owned(), Seen::default()));
        }
        Some(&mut self.members.get_mut(index)?.1)
    }

    /// Of two kinds that are as common, the later wins.
    fn counts(&self) -> [(Kind, u64); 5] {
        [
            (Kind::String, self.strings.count),
            (Kind::Boolean, self.booleans),
            (Kind::Number, self.numbers.count),
            (Kind::Array, self.arrays),
            (Kind::Object, self.objects),
        ]
    }

    /// Those that are not null.
    pub fn values(&self) -> u64 {
        self.counts().iter().map(|(_, count)| count).sum()
    }

    /// The commonest, so that a stray value costs only its own row. None if all are null.
    pub fn kind(&self) -> Option<Kind> {
        let found = self.counts().into_iter().filter(|(_, count)| *count > 0);
        found.max_by_key(|(_, count)| *count).map(|(kind, _)| kind)
    }

    /// Whether this holds objects that no struct would take well.
    pub fn has_unsteady_objects(&self) -> bool {
        let is_unsteady = || {
            self.has_unfit_names()
                || self.is_free_form()
                || self.members.iter().any(|(_, member)| member.changes_kind())
        };
        self.is_mixed() && self.is_common(self.objects)
            || self.kind() == Some(Kind::Object) && is_unsteady()
    }

    fn is_common(&self, count: u64) -> bool {
        count > 0 && count * STRAY_SHARE >= self.values()
    }

    fn is_mixed(&self) -> bool {
        let most = self.counts().iter().map(|(_, count)| *count).max().unwrap_or_default();
        self.is_common(self.values() - most)
    }

    /// Unsteady objects do not count, as they get a type that takes any kind.
    fn changes_kind(&self) -> bool {
        let items_change = || self.items.as_ref().is_some_and(|items| items.changes_kind());
        (self.is_mixed() || items_change()) && !self.has_unsteady_objects()
    }

    fn has_unfit_names(&self) -> bool {
        let mut folded = HashSet::new();
        self.members.iter().any(|(name, _)| name.is_empty() || !folded.insert(name.to_lowercase()))
    }

    fn is_free_form(&self) -> bool {
        let keys = self.members.len() as u64;
        let present: u64 = self.members.iter().map(|(_, it)| it.values() + it.nulls).sum();
        keys >= FREE_FORM_KEYS && 4 * present < keys * self.objects
    }

    /// `kind`, or the wider type that Iceberg lets it become, if the values need that.
    pub fn widened(&self, kind: &PrimitiveType) -> PrimitiveType {
        let whole_digits = self.numbers.before_point.max(self.strings.before_point);
        match *kind {
            PrimitiveType::Int if self.numbers.outgrows_int => PrimitiveType::Long,
            PrimitiveType::Float if self.numbers.outgrows_float => PrimitiveType::Double,
            PrimitiveType::Decimal { precision, scale }
                if whole_digits > i64::from(precision) - i64::from(scale) =>
            {
                PrimitiveType::Decimal { precision: MAX_PRECISION, scale }
            }
            _ => kind.clone(),
        }
    }
}

#[derive(Default)]
pub struct Numbers {
    count: u64,
    /// True for `1.0` too, whose writer meant a fractional type.
    has_fraction: bool,
    outgrows_int: bool,
    outgrows_long: bool,
    outgrows_float: bool,
    outgrows_double: bool,
    before_point: i64,
    after_point: i64,
}

impl Numbers {
    fn note(&mut self, text: &[u8]) {
        self.count += 1;
        self.has_fraction |= text.iter().any(|byte| b".eE".contains(byte));
        self.outgrows_int = self.outgrows_int || number::integer::<i32>(text).is_none();
        self.outgrows_long |= self.has_fraction || number::integer::<i64>(text).is_none();
        self.outgrows_float = self.outgrows_float || number::float(text).is_none();
        self.outgrows_double |= number::double(text).is_none();
        if let Some(numeral) = number::numeral(text) {
            self.before_point = self.before_point.max(numeral.whole_digits());
            self.after_point = self.after_point.max(numeral.scale());
        }
    }

    pub fn kind(&self) -> PrimitiveType {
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
pub struct Strings {
    count: u64,
    dates: u64,
    timestamps: u64,
    instants: u64,
    /// Of those that are quoted numbers.
    before_point: i64,
}

impl Strings {
    fn note(&mut self, text: &[u8]) {
        self.count += 1;
        self.dates += u64::from(iso_time::date(text).is_some());
        self.timestamps += u64::from(iso_time::timestamp(text).is_some());
        self.instants += u64::from(iso_time::instant(text).is_some());
        if let Some(numeral) = number::numeral(text) {
            self.before_point = self.before_point.max(numeral.whole_digits());
        }
    }

    pub fn kind(&self) -> PrimitiveType {
        match self.count {
            all if all == self.dates => PrimitiveType::Date,
            all if all == self.timestamps => PrimitiveType::Timestamp,
            all if all == self.instants => PrimitiveType::Timestamptz,
            _ => PrimitiveType::String,
        }
    }
}
