//! The values of a column of one primitive type.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, FixedSizeBinaryArray, LargeBinaryArray, StringArray,
    make_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, ToByteSlice};
use arrow::error::ArrowError;
use base64::prelude::{BASE64_STANDARD, Engine};
use iceberg::spec::PrimitiveType;
use jiter::{Jiter, Peek};

use super::limits::Limits;
use super::misfit::Misfit;
use super::{number, plain};
use crate::iso_time;

pub struct Scalars {
    kind: PrimitiveType,
    limits: Limits,
    /// None where values differ in length, and `ends` has the end of each.
    width: Option<usize>,
    bytes: MutableBuffer,
    ends: Vec<usize>,
}

impl Scalars {
    pub fn new(kind: &PrimitiveType, arrow_type: &DataType, limits: Limits) -> Self {
        let width = match arrow_type {
            DataType::Boolean => Some(1),
            DataType::FixedSizeBinary(width) => Some(*width as usize),
            other => other.primitive_width(),
        };
        Self { kind: kind.clone(), limits, width, bytes: MutableBuffer::new(0), ends: vec![0] }
    }

    pub fn reserve(&mut self, count: usize) {
        match self.width {
            Some(width) => self.bytes.reserve(width * count),
            None => self.ends.reserve(count),
        }
    }

    pub fn read(&mut self, json: &mut Jiter, next: Peek) -> Result<(), Misfit> {
        let pushed = match next {
            Peek::String => self.push_text(json.known_str()?.as_bytes())?,
            Peek::True | Peek::False if self.kind == PrimitiveType::Boolean => {
                self.push(Some(u8::from(json.known_bool(next)?)))
            }
            _ if next.is_num() => self.push_number(json.known_number_bytes(next)?)?,
            _ => false,
        };
        if pushed { Ok(()) } else { Err(self.misfit(next)) }
    }

    /// Gives the text after the value. If it gives None, it has stored nothing.
    #[inline]
    pub fn read_plain<'a>(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (pushed, rest) = match self.kind {
            PrimitiveType::Long => plain::integer(text)
                .map(|(it, rest)| (self.push(self.limits.integer(it, i64::MIN).ok()), rest))?,
            PrimitiveType::Int => {
                let (value, rest) = plain::integer(text)?;
                (self.push(self.limits.integer(value.try_into().ok()?, i32::MIN).ok()), rest)
            }
            PrimitiveType::Double => {
                plain::double(text).map(|(it, rest)| (self.push(Some(it)), rest))?
            }
            PrimitiveType::Boolean => {
                plain::boolean(text).map(|(it, rest)| (self.push(Some(u8::from(it))), rest))?
            }
            PrimitiveType::String => {
                plain::string(text).map(|(it, rest)| (self.push_bytes(it), rest))?
            }
            _ => {
                let (content, rest) = plain::string(text)?;
                (self.push_text(content).ok()?, rest)
            }
        };
        pushed.then_some(rest)
    }

    /// A map's keys are text in JSON, whatever their type.
    pub fn read_key(&mut self, key: &str) -> Result<(), Misfit> {
        let pushed = self.push_text(key.as_bytes())? || self.push_number(key.as_bytes())?;
        if pushed { Ok(()) } else { Err(self.misfit(Peek::String)) }
    }

    fn push_number(&mut self, text: &[u8]) -> Result<bool, Misfit> {
        Ok(match self.kind {
            PrimitiveType::Int => {
                self.push_checked(number::integer(text), |limits, it| limits.integer(it, i32::MIN))?
            }
            PrimitiveType::Long => {
                self.push_checked(number::integer(text), |limits, it| limits.integer(it, i64::MIN))?
            }
            PrimitiveType::Float => self.push(number::float(text)),
            PrimitiveType::Double => self.push(number::double(text)),
            PrimitiveType::Decimal { precision, scale } => {
                self.push(number::decimal(text, precision, scale))
            }
            _ => false,
        })
    }

    /// `text` is UTF-8.
    fn push_text(&mut self, text: &[u8]) -> Result<bool, Misfit> {
        Ok(match self.kind {
            PrimitiveType::String => self.push_bytes(text),
            // Many writers quote decimals, to keep them from being read as floats.
            PrimitiveType::Decimal { .. } => self.push_number(text)?,
            PrimitiveType::Date => self.push(iso_time::date(text)),
            PrimitiveType::Time => self.push(iso_time::time(text)),
            PrimitiveType::Timestamp => {
                self.push_checked(iso_time::timestamp(text), Limits::timestamp)?
            }
            PrimitiveType::Timestamptz => {
                self.push_checked(iso_time::instant(text), Limits::instant)?
            }
            PrimitiveType::Uuid => {
                uuid::Uuid::try_parse_ascii(text).is_ok_and(|id| self.push_bytes(id.as_bytes()))
            }
            PrimitiveType::Binary | PrimitiveType::Fixed(_) => {
                BASE64_STANDARD.decode(text).is_ok_and(|bytes| self.push_bytes(&bytes))
            }
            _ => false,
        })
    }

    fn push(&mut self, value: Option<impl ToByteSlice>) -> bool {
        value.map(|value| self.bytes.push(value)).is_some()
    }

    fn push_checked<T: ToByteSlice>(
        &mut self,
        value: Option<T>,
        check: impl FnOnce(&Limits, T) -> Result<T, Misfit>,
    ) -> Result<bool, Misfit> {
        Ok(self.push(value.map(|value| check(&self.limits, value)).transpose()?))
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> bool {
        match self.width {
            Some(width) if width != bytes.len() => return false,
            Some(_) => {}
            None => self.ends.push(self.bytes.len() + bytes.len()),
        }
        self.bytes.extend_from_slice(bytes);
        true
    }

    /// The bytes of the value that was just read.
    pub fn last(&self) -> &[u8] {
        let start = self.width.map(|width| self.bytes.len() - width);
        &self.bytes[start.unwrap_or_else(|| self.ends[self.ends.len() - 2])..]
    }

    /// What stands in for a null.
    pub fn push_blank(&mut self) {
        match self.width {
            Some(width) => self.bytes.extend_zeros(width),
            None => self.ends.push(self.bytes.len()),
        }
    }

    pub fn truncate(&mut self, count: usize) {
        self.ends.truncate(count + 1);
        self.bytes.truncate(self.width.map_or_else(|| self.ends[count], |width| width * count));
    }

    pub fn finish(
        self,
        arrow_type: &DataType,
        count: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError> {
        let (bytes, ends) = (Buffer::from(self.bytes), self.ends.iter());
        Ok(match arrow_type {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(bytes.iter().map(|byte| *byte != 0).collect(), nulls))
            }
            DataType::Utf8 => {
                let ends = OffsetBuffer::new(ends.map(|end| *end as i32).collect());
                Arc::new(StringArray::try_new(ends, bytes, nulls)?)
            }
            DataType::LargeBinary => {
                let ends = OffsetBuffer::new(ends.map(|end| *end as i64).collect());
                Arc::new(LargeBinaryArray::try_new(ends, bytes, nulls)?)
            }
            DataType::FixedSizeBinary(width) => {
                Arc::new(FixedSizeBinaryArray::try_new(*width, bytes, nulls)?)
            }
            fixed_width => {
                let data = ArrayData::builder(fixed_width.clone()).len(count).nulls(nulls);
                make_array(data.add_buffer(bytes).align_buffers(true).build()?)
            }
        })
    }

    fn misfit(&self, found: Peek) -> Misfit {
        let takes = match self.kind {
            PrimitiveType::Boolean => "true or false",
            PrimitiveType::Int => "a whole number of 32 bits",
            PrimitiveType::Long => "a whole number of 64 bits",
            PrimitiveType::Float | PrimitiveType::Double | PrimitiveType::Decimal { .. } => {
                "a number that loses no digit in it"
            }
            PrimitiveType::String => "a string",
            PrimitiveType::Date => "a day such as \"2027-01-09\"",
            PrimitiveType::Time => "a time such as \"22:00:00\", no finer than microseconds",
            PrimitiveType::Timestamp | PrimitiveType::TimestampNs => {
                "a time with no offset, such as \"2027-01-09T22:00:00\", no finer than microseconds"
            }
            PrimitiveType::Timestamptz | PrimitiveType::TimestamptzNs => {
                "a time with an offset, such as \"2027-01-09T22:00:00Z\", no finer than microseconds"
            }
            PrimitiveType::Uuid => "a UUID in a string",
            PrimitiveType::Binary => "base64",
            PrimitiveType::Fixed(_) => "that many bytes in base64",
        };
        Misfit::wrong_type(&self.kind, takes, found)
    }
}
