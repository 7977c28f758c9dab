//! Fields that hold what documents have: all of a new table's, or those that a table lacks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, Type};

use super::build::{MAX_FIELDS, Numbering, build, json, struct_of};
use super::seen::{Kind, Seen};
use crate::error::{Error, Result};
use crate::insert::design::Design;
use crate::insert::input::{Chunk, Document};

/// How Iceberg and Parquet name what is in a list or a map.
const INNER_NAMES: [&str; 5] = ["element", "list", "key", "value", "key_value"];

/// `evolves` says that later documents can add to the table, so no type need be guessed.
pub fn infer(sample: &[Chunk], evolves: bool) -> Result<Design> {
    let (mut seen, mut first_fault) = (Seen::default(), None);
    for document in sample.iter().flat_map(Chunk::documents) {
        if let Err(misfit) = seen.note_document(&document) {
            let file = document.file.map(|file| format!("{file}, ")).unwrap_or_default();
            first_fault.get_or_insert_with(|| format!(" ({file}line {}: {misfit})", document.line));
        }
    }
    let mut growth = Growth {
        numbering: Numbering::default(),
        room: MAX_FIELDS,
        evolves,
        paths: HashSet::new(),
    };
    let columns = growth.fields("", &[], &seen);
    let cause = match seen.members.len() {
        _ if !columns.is_empty() => {
            let remedy = "mend the documents' keys, or declare the columns with --schema";
            return build(columns, growth.numbering, remedy);
        }
        ..=MAX_FIELDS => format!(
            "no document has a field to infer a column from{}",
            first_fault.unwrap_or_default()
        ),
        _ => format!("it would be over the limit of {MAX_FIELDS} fields"),
    };
    Err(Error::usage(format!("cannot make the table: {cause}"))
        .with_hint("check the input, or declare the columns with --schema"))
}

/// `design` with the new fields and wider types that the documents ask for, if they ask for any.
pub fn grow(design: &Design, documents: &[Document]) -> Option<Design> {
    grow_within(MAX_FIELDS, design, documents)
}

/// `design` with the wider types alone.
pub fn widen(design: &Design, documents: &[Document]) -> Design {
    grow_within(0, design, documents).unwrap_or_else(|| design.clone())
}

fn grow_within(most_fields: usize, design: &Design, documents: &[Document]) -> Option<Design> {
    let mut seen = Seen::default();
    // A malformed document is rejected whatever the design.
    documents.iter().for_each(|document| _ = seen.note_document(document));
    let mut growth = Growth {
        numbering: Numbering { last: design.last_field_id, json: design.json_fields.clone() },
        room: most_fields.saturating_sub(design.schema.field_id_to_fields().len()),
        evolves: true,
        paths: design
            .schema
            .field_id_to_name_map()
            .values()
            .chain(&design.partition_names)
            .cloned()
            .collect(),
    };
    let schema = Schema::builder()
        .with_schema_id(design.schema.schema_id())
        .with_identifier_field_ids(design.schema.identifier_field_ids())
        .with_fields(growth.fields("", design.schema.as_struct().fields(), &seen));
    let Numbering { last: last_field_id, json: json_fields } = growth.numbering;
    let schema = Arc::new(schema.build().ok()?);
    let grown = Design { schema, json_fields, last_field_id, ..design.clone() };
    (!grown.has_columns_of(design)).then_some(grown)
}

#[derive(Clone)]
struct Growth {
    numbering: Numbering,
    /// How many more fields the table may have.
    room: usize,
    evolves: bool,
    /// The dotted names that are in use. A schema cannot have one twice.
    paths: HashSet<String>,
}

impl Growth {
    /// A struct's fields, grown for the objects that were seen in its place. Here and below,
    /// `at` is the dotted name of that place with a dot after it, or empty for the documents.
    fn fields(
        &mut self,
        at: &str,
        existing: &[NestedFieldRef],
        objects: &Seen,
    ) -> Vec<NestedFieldRef> {
        let mut fields = existing.to_vec();
        let folded: HashMap<_, _> =
            fields.iter().map(|it| it.name.to_lowercase()).zip(0..).collect();
        let mut new = Vec::new();
        for (name, seen) in &objects.members {
            let exact = existing.iter().position(|field| field.name == *name);
            match exact.or_else(|| folded.get(&name.to_lowercase()).copied()) {
                Some(index) => fields[index] = self.grown(at, &fields[index], seen),
                None if name.is_empty() || self.evolves && seen.kind().is_none() => {}
                None => new.push((name.as_str(), seen)),
            }
        }
        new.retain(|(name, _)| self.paths.insert(format!("{at}{name}")));
        let new = self.make_room(without_twins(new));
        let names = existing.iter().map(|it| it.name.as_str()).chain(new.iter().map(|it| it.0));
        let dotted: Vec<_> = names.filter(|name| name.contains('.')).collect();
        for (name, seen) in new {
            let is_ambiguous = dotted.iter().any(|other| names_a_part(other, name, seen));
            let kind = if is_ambiguous {
                json()
            } else {
                self.type_within_room(&format!("{at}{name}."), seen)
            };
            fields.push(self.numbering.field(name, kind, false));
        }
        fields
    }

    /// Leaves out the rarest, until the others fit.
    fn make_room<'a>(&mut self, mut new: Vec<(&'a str, &'a Seen)>) -> Vec<(&'a str, &'a Seen)> {
        while new.len() > self.room {
            let rarest = new.iter().map(|(_, seen)| seen.values()).min();
            new.retain(|(_, seen)| Some(seen.values()) > rarest);
        }
        self.room -= new.len();
        new
    }

    /// A value that has too many fields is kept whole, as JSON.
    fn type_within_room(&mut self, at: &str, seen: &Seen) -> Type {
        if !matches!(seen.kind(), Some(Kind::Object | Kind::Array)) {
            return self.new_type(at, seen);
        }
        let mut trial = Self { room: usize::MAX, ..self.clone() };
        let kind = trial.new_type(at, seen);
        match self.room.checked_sub((trial.numbering.last - self.numbering.last) as usize) {
            Some(room) => {
                *self = Self { room, ..trial };
                kind
            }
            None => json(),
        }
    }

    fn new_type(&mut self, at: &str, seen: &Seen) -> Type {
        let text = || Type::from(PrimitiveType::String);
        match seen.kind() {
            _ if seen.has_unsteady_objects() => json(),
            None => text(),
            Some(Kind::Object) => match self.fields(at, &[], seen) {
                fields if !fields.is_empty() => struct_of(fields),
                _ if self.evolves => json(),
                // Parquet has no struct without fields.
                _ => self.numbering.map(text(), text()),
            },
            Some(Kind::Array) => match seen.items.as_ref().filter(|it| it.kind().is_some()) {
                Some(items) => {
                    let item = self.new_type(&format!("{at}element."), items);
                    self.numbering.list(item)
                }
                None if self.evolves => json(),
                None => self.numbering.list(text()),
            },
            Some(Kind::Number) => seen.numbers.kind().into(),
            Some(Kind::Boolean) => PrimitiveType::Boolean.into(),
            Some(Kind::String) => seen.strings.kind().into(),
        }
    }

    fn grown(&mut self, at: &str, field: &NestedFieldRef, seen: &Seen) -> NestedFieldRef {
        let at = &format!("{at}{}.", field.name);
        let kind = match (&*field.field_type, &seen.items) {
            (Type::Primitive(kind), _) => seen.widened(kind).into(),
            (Type::Struct(members), _) => struct_of(self.fields(at, members.fields(), seen)),
            (Type::List(list), Some(items)) => {
                ListType::new(self.grown(at, &list.element_field, items)).into()
            }
            (Type::Map(map), _) => {
                let grow = |value, (_, seen): &(String, Seen)| self.grown(at, &value, seen);
                let value = seen.members.iter().fold(map.value_field.clone(), grow);
                MapType::new(map.key_field.clone(), value).into()
            }
            _ => return field.clone(),
        };
        NestedField { field_type: Box::new(kind), ..(**field).clone() }.into()
    }
}

/// Of names that differ only in case, keeps the one with most values. Its column takes the others.
fn without_twins<'a>(mut members: Vec<(&'a str, &'a Seen)>) -> Vec<(&'a str, &'a Seen)> {
    let mut chosen = HashMap::new();
    for &(name, seen) in &members {
        let best = chosen.entry(name.to_lowercase()).or_insert((name, seen));
        if seen.values() > best.1.values() {
            *best = (name, seen);
        }
    }
    members.retain(|(name, _)| chosen[&name.to_lowercase()].0 == *name);
    members
}

/// Whether `dotted` is also the path of a field inside `name`, which no schema may have twice.
fn names_a_part(dotted: &str, name: &str, seen: &Seen) -> bool {
    let starts = |path: &str, step: &str| {
        path.strip_prefix(step).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let Some(path) = dotted.strip_prefix(name).and_then(|it| it.strip_prefix('.')) else {
        return false;
    };
    match seen.kind() {
        Some(Kind::Object) if !seen.members.is_empty() => {
            seen.members.iter().any(|(member, _)| starts(path, member) || starts(member, path))
        }
        Some(Kind::Object | Kind::Array) => INNER_NAMES.iter().any(|step| starts(path, step)),
        _ => false,
    }
}
