//! Columns and keys, in `CREATE TABLE` and `ALTER TABLE`.

use sqlparser::tokenizer::Token;

use super::ast::{
    ColumnChange, ColumnDefinition, Create, KeyDefinition, KeySelector, TableChange,
    TableDefinition, TableSource,
};
use super::create::common_clause;
use super::cursor::Cursor;
use super::{governance, iceberg};
use crate::sandbox::catalog::{Identity, KeyKind, Kind};
use crate::sandbox::query::DataType;
use crate::sandbox::refusal::{self, Result};
use crate::warehouse::Ident;

pub fn definition(
    cursor: &mut Cursor,
    create: &mut Create,
    transient: bool,
) -> Result<TableDefinition> {
    let iceberg = create.target.kind == Kind::IcebergTable;
    let mut table = TableDefinition { transient, iceberg, ..TableDefinition::default() };
    if cursor.take("CLONE") {
        table.source = Some(TableSource::Clone(cursor.path()?));
    } else if cursor.take("LIKE") {
        table.source = Some(TableSource::Like(cursor.path()?));
    }
    loop {
        if cursor.take("CLUSTER BY") {
            table.cluster_by = cluster_keys(cursor)?;
        } else if iceberg && cursor.take("PARTITION BY") {
            table.partition_by = cursor.list(iceberg::partition)?;
        } else if cursor.take("WITH ROW ACCESS POLICY") || cursor.take("ROW ACCESS POLICY") {
            table.row_access_policy = Some(governance::row_access_policy(cursor)?);
        } else if table.source.is_none() && *cursor.peek(0) == Token::LParen {
            cursor.list(|cursor| element(cursor, &mut table))?;
        } else if table.source.is_none() && cursor.take("AS") {
            table.source = Some(TableSource::Query(cursor.rest()?));
        } else if !common_clause(cursor, create)? {
            return Ok(table);
        }
    }
}

pub fn cluster_keys(cursor: &mut Cursor) -> Result<Vec<String>> {
    cursor.take("LINEAR");
    cursor.list(Cursor::expression)
}

fn element(cursor: &mut Cursor, table: &mut TableDefinition) -> Result<()> {
    if sees_key(cursor) {
        table.keys.push(key(cursor, None)?);
    } else {
        table.columns.push(column(cursor, &mut table.keys, table.iceberg)?);
    }
    Ok(())
}

fn sees_key(cursor: &Cursor) -> bool {
    let openings = ["CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK"];
    openings.iter().any(|opening| cursor.sees(opening))
}

pub fn column(
    cursor: &mut Cursor,
    keys: &mut Vec<KeyDefinition>,
    is_iceberg: bool,
) -> Result<ColumnDefinition> {
    let name = cursor.ident()?;
    let opaque_type = if is_iceberg { None } else { opaque_type(cursor)? };
    let (data_type, narrow) = match opaque_type {
        Some(_) => (DataType::Variant, None),
        None if is_iceberg => iceberg::data_type(cursor)?,
        None => (cursor.data_type()?, None),
    };
    let mut column = ColumnDefinition {
        name,
        data_type,
        narrow,
        collation: None,
        opaque_type,
        not_null: false,
        default: None,
        identity: None,
        comment: None,
        masking_policy: None,
        tags: Vec::new(),
    };
    while matches!(cursor.peek(0), Token::Word(_)) {
        if cursor.take("NOT NULL") {
            column.not_null = true;
        } else if cursor.take("NULL") {
            column.not_null = false;
        } else if data_type.is_like(DataType::TEXT) && !is_iceberg && cursor.take("COLLATE") {
            let specification = cursor.string()?;
            column.collation =
                (!specification.is_empty()).then(|| specification.parse()).transpose()?;
        } else if cursor.take("DEFAULT") {
            column.default = Some(cursor.column_default()?);
        } else if cursor.take("AUTOINCREMENT") || cursor.take("IDENTITY") {
            column.identity = Some(identity(cursor)?);
        } else if cursor.take("COMMENT") {
            column.comment = Some(cursor.string()?);
        } else if cursor.take("WITH MASKING POLICY") || cursor.take("MASKING POLICY") {
            column.masking_policy = Some(governance::masking_policy(cursor)?);
        } else if sees_key(cursor) || cursor.sees("REFERENCES") {
            keys.push(key(cursor, Some(&column.name))?);
        } else if !governance::with_tags(cursor, &mut column.tags)? {
            return Err(cursor.unsupported("the column clause"));
        }
    }
    Ok(column)
}

/// A type that a column can have in the sandbox only while it holds no value.
fn opaque_type(cursor: &mut Cursor) -> Result<Option<String>> {
    let is_structured = *cursor.peek(1) == Token::LParen;
    let names: &[_] = match is_structured {
        true => &["ARRAY", "OBJECT", "MAP", "VECTOR"],
        false => &["GEOGRAPHY", "GEOMETRY"],
    };
    let Some(name) = names.iter().find(|name| cursor.take(name)) else { return Ok(None) };
    let start = cursor.start();
    cursor.skip_group()?;
    Ok(Some(format!("{name}{}", cursor.text_since(start))))
}

/// How an identity or a sequence counts.
pub fn identity(cursor: &mut Cursor) -> Result<Identity> {
    let (mut start, mut increment) = match cursor.optional_list(Cursor::integer)?[..] {
        [] => (1, 1),
        [start, increment] => (start, increment),
        _ => return Err(refusal::syntax("AUTOINCREMENT takes (start, increment)")),
    };
    if cursor.take("START WITH") || cursor.take("START") {
        cursor.take_token(Token::Eq);
        start = cursor.integer()?;
        cursor.take_token(Token::Comma);
    }
    if cursor.take("INCREMENT BY") || cursor.take("INCREMENT") {
        cursor.take_token(Token::Eq);
        increment = cursor.integer()?;
    }
    if increment == 0 {
        return Err(refusal::bad_value("an identity's increment cannot be 0"));
    }
    let ordered = !cursor.take("NOORDER") && cursor.take("ORDER");
    Ok(Identity { start, increment, ordered })
}

/// A constraint, either on its own or as a clause of the column `inline`.
fn key(cursor: &mut Cursor, inline: Option<&Ident>) -> Result<KeyDefinition> {
    let name = cursor.take("CONSTRAINT").then(|| cursor.ident()).transpose()?;
    let kind = if cursor.take("PRIMARY KEY") {
        KeyKind::Primary
    } else if cursor.take("UNIQUE") {
        KeyKind::Unique
    } else if cursor.take("FOREIGN KEY") || cursor.sees("REFERENCES") {
        KeyKind::Foreign
    } else {
        return Err(cursor.unsupported("the constraint"));
    };
    let columns = match inline {
        Some(column) => vec![column.clone()],
        None => cursor.list(Cursor::ident)?,
    };
    if columns.is_empty() {
        return Err(refusal::syntax("a key needs at least one column"));
    }
    let mut references = None;
    if kind == KeyKind::Foreign {
        cursor.expect("REFERENCES")?;
        references = Some((cursor.path()?, cursor.optional_list(Cursor::ident)?));
    }
    Ok(KeyDefinition { name, kind, columns, references, rely: is_relied_on(cursor) })
}

/// Reads a constraint's properties, of which only `RELY` has an effect.
fn is_relied_on(cursor: &mut Cursor) -> bool {
    let properties = ["RELY", "NORELY", "NOT ENFORCED", "NOT DEFERRABLE", "NOVALIDATE", "DISABLE"];
    let taken = std::iter::from_fn(|| properties.into_iter().find(|it| cursor.take(it)));
    Vec::from_iter(taken).contains(&"RELY")
}

fn key_selector(cursor: &mut Cursor) -> Result<Option<KeySelector>> {
    Ok(Some(if cursor.take("PRIMARY KEY") {
        KeySelector::Primary
    } else if cursor.take("CONSTRAINT") {
        KeySelector::Named(cursor.ident()?)
    } else if cursor.take("UNIQUE") {
        KeySelector::Unique(cursor.list(Cursor::ident)?)
    } else {
        return Ok(None);
    }))
}

pub fn change(cursor: &mut Cursor, is_iceberg: bool) -> Result<TableChange> {
    if cursor.take("RENAME COLUMN") {
        let from = cursor.ident()?;
        cursor.expect("TO")?;
        Ok(TableChange::RenameColumn { from, to: cursor.ident()? })
    } else if cursor.take("CLUSTER BY") {
        cluster_keys(cursor).map(TableChange::ClusterBy)
    } else if cursor.take("ADD") {
        addition(cursor, is_iceberg)
    } else if cursor.take("DROP") {
        removal(cursor)
    } else if cursor.take("ALTER") || cursor.take("MODIFY") {
        if let Some(key) = key_selector(cursor)? {
            return Ok(TableChange::SetRely { key, rely: is_relied_on(cursor) });
        }
        let changes = match cursor.peek(0) {
            Token::LParen => cursor.list(column_change),
            _ => cursor.separated(column_change),
        };
        changes.map(TableChange::AlterColumns)
    } else {
        Err(cursor.unsupported("ALTER ..."))
    }
}

fn addition(cursor: &mut Cursor, is_iceberg: bool) -> Result<TableChange> {
    if cursor.take("ROW ACCESS POLICY") {
        return governance::row_access_policy(cursor).map(TableChange::AddRowAccessPolicy);
    }
    if cursor.take("DATA METRIC FUNCTION") {
        let function = cursor.path()?;
        cursor.expect("ON")?;
        return Ok(TableChange::AddMetric { function, columns: cursor.list(Cursor::ident)? });
    }
    if sees_key(cursor) {
        return key(cursor, None).map(TableChange::AddKey);
    }
    cursor.take("COLUMN");
    let if_not_exists = cursor.take("IF NOT EXISTS");
    let mut keys = Vec::new();
    let columns = cursor.separated(|cursor| {
        cursor.take("COLUMN");
        column(cursor, &mut keys, is_iceberg)
    })?;
    Ok(TableChange::AddColumns { columns, keys, if_not_exists })
}

fn removal(cursor: &mut Cursor) -> Result<TableChange> {
    if cursor.take("ROW ACCESS POLICY") {
        let (policy, mut replacement) = (Some(cursor.path()?), None);
        if cursor.take_token(Token::Comma) {
            cursor.expect("ADD ROW ACCESS POLICY")?;
            replacement = Some(governance::row_access_policy(cursor)?);
        }
        return Ok(TableChange::DropRowAccessPolicy { policy, replacement });
    }
    if cursor.take("ALL ROW ACCESS POLICIES") {
        return Ok(TableChange::DropRowAccessPolicy { policy: None, replacement: None });
    }
    if cursor.take("CLUSTERING KEY") {
        return Ok(TableChange::ClusterBy(Vec::new()));
    }
    let Some(key) = key_selector(cursor)? else {
        cursor.take("COLUMN");
        let if_exists = cursor.take("IF EXISTS");
        return Ok(TableChange::DropColumns {
            columns: cursor.separated(Cursor::ident)?,
            if_exists,
        });
    };
    Ok(TableChange::DropKey { key, cascade: !cursor.take("RESTRICT") && cursor.take("CASCADE") })
}

fn column_change(cursor: &mut Cursor) -> Result<(Ident, ColumnChange)> {
    cursor.take("COLUMN");
    let name = cursor.ident()?;
    let change = if cursor.take("SET NOT NULL") || cursor.take("NOT NULL") {
        ColumnChange::NotNull(true)
    } else if cursor.take("DROP NOT NULL") {
        ColumnChange::NotNull(false)
    } else if cursor.take("COMMENT") {
        ColumnChange::Comment(Some(cursor.string()?))
    } else if cursor.take("UNSET COMMENT") {
        ColumnChange::Comment(None)
    } else if cursor.take("SET DATA TYPE") || cursor.take("TYPE") {
        ColumnChange::DataType(cursor.data_type()?)
    } else if cursor.take("DROP DEFAULT") {
        ColumnChange::DropDefault
    } else if cursor.take("SET MASKING POLICY") {
        let policy = governance::masking_policy(cursor)?;
        ColumnChange::SetMaskingPolicy { policy, force: cursor.take("FORCE") }
    } else if cursor.take("UNSET MASKING POLICY") {
        ColumnChange::UnsetMaskingPolicy
    } else if let Some(tags) = governance::tag_changes(cursor)? {
        ColumnChange::Tags(tags)
    } else {
        return Err(cursor.unsupported("ALTER COLUMN ..."));
    };
    Ok((name, change))
}
