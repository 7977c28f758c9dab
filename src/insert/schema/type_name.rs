//! Types as people write them: Iceberg's names, and SQL's where they mean the same.

use std::collections::BTreeSet;

use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};

use super::build::{Numbering, json, struct_of};
use crate::insert::design::Design;
use crate::insert::fields::{MAX_DEPTH, children};
use crate::insert::rows::number::MAX_PRECISION;
use crate::warehouse::list;

const TYPES: &str = "boolean, int, long, float, double, decimal(P, S), date, time, timestamp, \
                     timestamptz, string, uuid, binary, fixed(N), json, list<T>, \
                     map<K, V> or struct<NAME: T, ...>";
/// Kept low, because even a null takes the full width in memory.
const MAX_FIXED_BYTES: u32 = 1024;

pub fn parse(text: &str, numbering: &mut Numbering) -> Result<Type, String> {
    let mut parser = Parser { rest: text, numbering };
    let kind = parser.kind(1).filter(|_| parser.rest.trim().is_empty());
    kind.ok_or_else(|| {
        format!(
            "`{text}` is not a type; use {TYPES}, with P up to {MAX_PRECISION}, N up to \
             {MAX_FIXED_BYTES} and at most {MAX_DEPTH} levels"
        )
    })
}

/// A field's type, as a schema file takes it.
pub fn describe(field: &NestedField, json_fields: &BTreeSet<i32>) -> String {
    let inner = |field: &NestedFieldRef| describe(field, json_fields);
    let member = |field: &NestedFieldRef| match field.name.chars().all(is_word) {
        true => format!("{}: {}", field.name, inner(field)),
        false => format!("`{}`: {}", field.name, inner(field)),
    };
    match &*field.field_type {
        _ if json_fields.contains(&field.id) => "json".to_owned(),
        Type::Struct(members) => format!("struct<{}>", list(members.fields().iter().map(member))),
        kind @ (Type::List(_) | Type::Map(_)) => {
            format!("{kind}<{}>", list(children(kind).iter().map(inner)))
        }
        kind => kind.to_string(),
    }
}

/// What has been added to `earlier` and widened in it, as in "added tier string".
pub fn changes(earlier: &Design, later: &Design) -> Vec<String> {
    let mut changes = Vec::new();
    let mut fields: Vec<_> = later.schema.as_struct().fields().iter().rev().cloned().collect();
    while let Some(field) = fields.pop() {
        let name = later.schema.name_by_field_id(field.id).unwrap_or(&field.name);
        let kind = || describe(&field, &later.json_fields);
        match earlier.schema.field_by_id(field.id) {
            None => changes.push(format!("added {name} {}", kind())),
            Some(was) if was.field_type == field.field_type => {}
            Some(was) if was.field_type.is_primitive() => {
                changes.push(format!("widened {name} to {}", kind()));
            }
            Some(_) => fields.extend(children(&field.field_type).into_iter().rev()),
        }
    }
    changes
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Parser<'a> {
    rest: &'a str,
    numbering: &'a mut Numbering,
}

impl<'a> Parser<'a> {
    fn kind(&mut self, depth: usize) -> Option<Type> {
        let name = self.word().filter(|_| depth <= MAX_DEPTH)?.to_lowercase();
        if !self.eat('<') {
            return if name == "json" {
                Some(json())
            } else {
                self.primitive(name).map(Type::from)
            };
        }
        let kind = match name.as_str() {
            "list" | "array" => {
                let item = self.kind(depth + 1)?;
                self.numbering.list(item)
            }
            "map" => {
                let key = self.kind(depth + 1).filter(|key| key.is_primitive() && self.eat(','))?;
                let value = self.kind(depth + 1)?;
                self.numbering.map(key, value)
            }
            "struct" => {
                let mut fields = Vec::new();
                while fields.is_empty() || self.eat(',') {
                    let name = self.field_name()?;
                    self.eat(':');
                    let kind = self.kind(depth + 1)?;
                    fields.push(self.numbering.field(name, kind, false));
                }
                struct_of(fields)
            }
            _ => return None,
        };
        self.eat('>').then_some(kind)
    }

    fn primitive(&mut self, mut name: String) -> Option<PrimitiveType> {
        let mut sizes: Vec<u32> = Vec::new();
        if self.eat('(') || self.eat('[') {
            let (inside, rest) = self.rest.split_once([')', ']'])?;
            sizes =
                inside.split(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
            self.rest = rest;
        }
        while let Some(word) = self.word() {
            name = format!("{name} {}", word.to_lowercase());
        }
        Some(match (name.as_str(), sizes.as_slice()) {
            ("boolean" | "bool", []) => PrimitiveType::Boolean,
            ("int" | "integer" | "smallint" | "tinyint", []) => PrimitiveType::Int,
            ("long" | "bigint", []) => PrimitiveType::Long,
            ("float" | "real", []) => PrimitiveType::Float,
            ("double" | "double precision", []) => PrimitiveType::Double,
            ("decimal" | "numeric" | "number", &[precision @ 1..=MAX_PRECISION, ref rest @ ..]) => {
                match *rest {
                    [] => PrimitiveType::Decimal { precision, scale: 0 },
                    [scale] if scale <= precision => PrimitiveType::Decimal { precision, scale },
                    _ => return None,
                }
            }
            ("date", []) => PrimitiveType::Date,
            ("time", [] | [..=6]) => PrimitiveType::Time,
            (
                "timestamp" | "timestamp_ntz" | "datetime" | "timestamp without time zone",
                [] | [..=6],
            ) => PrimitiveType::Timestamp,
            (
                "timestamptz" | "timestamp_tz" | "timestamp_ltz" | "timestamp with time zone",
                [] | [..=6],
            ) => PrimitiveType::Timestamptz,
            ("string" | "varchar" | "char" | "text", [] | [_]) => PrimitiveType::String,
            ("uuid", []) => PrimitiveType::Uuid,
            ("binary" | "varbinary", [] | [_]) => PrimitiveType::Binary,
            ("fixed", &[bytes @ 1..=MAX_FIXED_BYTES]) => PrimitiveType::Fixed(bytes.into()),
            _ => return None,
        })
    }

    fn field_name(&mut self) -> Option<&'a str> {
        if !self.eat('`') {
            return self.word();
        }
        let (name, rest) = self.rest.split_once('`')?;
        self.rest = rest;
        Some(name)
    }

    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        self.rest = rest;
        (!word.is_empty()).then_some(word)
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }
}
