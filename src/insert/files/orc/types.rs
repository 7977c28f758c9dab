//! An Iceberg schema as ORC's list of types. Without the `iceberg.id` attributes, Trino reads
//! every value as NULL.

use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};

use super::message::Message;
use crate::insert::fields::children;

/// The fields of ORC's `Type` message.
mod field {
    pub const KIND: u32 = 1;
    pub const SUBTYPES: u32 = 2;
    pub const FIELD_NAMES: u32 = 3;
    pub const PRECISION: u32 = 5;
    pub const SCALE: u32 = 6;
    pub const ATTRIBUTES: u32 = 7;
}

enum Kind {
    Boolean = 0,
    Int = 3,
    Long = 4,
    Float = 5,
    Double = 6,
    String = 7,
    Binary = 8,
    Timestamp = 9,
    List = 10,
    Map = 11,
    Struct = 12,
    Decimal = 14,
    Date = 15,
    Instant = 18,
}

/// Each type comes before those within it, and its position is its column's number.
pub fn types(schema: &Schema) -> Vec<Message> {
    let mut types = Vec::new();
    add(&mut types, &Type::Struct(schema.as_struct().clone()));
    types
}

fn add(types: &mut Vec<Message>, kind: &Type) -> usize {
    let column = types.len();
    types.push(Message::default());
    let members = children(kind);
    let subtypes: Vec<_> = members.iter().map(|member| add_member(types, member)).collect();
    let nested = |kind| of_kind(kind).packed(field::SUBTYPES, &subtypes);
    types[column] = match kind {
        Type::Primitive(kind) => primitive(kind),
        Type::List(_) => nested(Kind::List),
        Type::Map(_) => nested(Kind::Map),
        Type::Struct(_) | Type::Variant(_) => {
            nested(Kind::Struct).each(field::FIELD_NAMES, members.iter().map(|member| &member.name))
        }
    };
    column
}

fn add_member(types: &mut Vec<Message>, member: &NestedField) -> usize {
    let column = add(types, &member.field_type);
    let described = attribute(std::mem::take(&mut types[column]), "id", member.id);
    types[column] = attribute(described, "required", member.required);
    column
}

fn primitive(kind: &PrimitiveType) -> Message {
    match *kind {
        PrimitiveType::Boolean => of_kind(Kind::Boolean),
        PrimitiveType::Int => of_kind(Kind::Int),
        PrimitiveType::Long => attribute(of_kind(Kind::Long), "long-type", "LONG"),
        PrimitiveType::Time => attribute(of_kind(Kind::Long), "long-type", "TIME"),
        PrimitiveType::Float => of_kind(Kind::Float),
        PrimitiveType::Double => of_kind(Kind::Double),
        PrimitiveType::Decimal { precision, scale } => of_kind(Kind::Decimal)
            .number(field::PRECISION, precision as usize)
            .number(field::SCALE, scale as usize),
        PrimitiveType::Date => of_kind(Kind::Date),
        PrimitiveType::Timestamp | PrimitiveType::TimestampNs => of_kind(Kind::Timestamp),
        PrimitiveType::Timestamptz | PrimitiveType::TimestamptzNs => of_kind(Kind::Instant),
        PrimitiveType::String => of_kind(Kind::String),
        PrimitiveType::Binary => attribute(of_kind(Kind::Binary), "binary-type", "BINARY"),
        PrimitiveType::Uuid => attribute(of_kind(Kind::Binary), "binary-type", "UUID"),
        PrimitiveType::Fixed(length) => {
            attribute(attribute(of_kind(Kind::Binary), "binary-type", "FIXED"), "length", length)
        }
    }
}

fn of_kind(kind: Kind) -> Message {
    Message::default().number(field::KIND, kind as usize)
}

fn attribute(described: Message, name: &str, value: impl ToString) -> Message {
    let pair = Message::default().bytes(1, format!("iceberg.{name}")).bytes(2, value.to_string());
    described.bytes(field::ATTRIBUTES, pair)
}
