//! `ALTER`, and `COMMENT ON`.

use super::ast::{Alteration, Command, Reference};
use super::cursor::Cursor;
use super::options::{Options, Value};
use super::{block, governance, table};
use crate::sandbox::catalog::Kind;
use crate::sandbox::refusal::{self, Result};

pub fn alter(cursor: &mut Cursor) -> Result<Command> {
    if cursor.take("SESSION") {
        return settings(cursor).map(Command::AlterSession);
    }
    if cursor.take("ACCOUNT") {
        let change = Alteration::Set(settings(cursor)?);
        return Ok(Command::Alter { target: Reference::ACCOUNT, if_exists: false, change });
    }
    let kind = cursor.take_kind().ok_or_else(|| cursor.unsupported("ALTER"))?;
    let if_exists = cursor.take("IF EXISTS");
    let target = cursor.reference(kind)?;
    let change = if cursor.take("RENAME TO") {
        Alteration::Rename(cursor.path()?)
    } else if cursor.take("SWAP WITH") {
        Alteration::Swap(cursor.path()?)
    } else if let Some(tags) = governance::tag_changes(cursor)? {
        Alteration::Tags(tags)
    } else if let Some(change) = governance::alteration(cursor, kind)? {
        change
    } else if cursor.sees("SET") || cursor.sees("UNSET") {
        Alteration::Set(settings(cursor)?)
    } else if cursor.take("SUSPEND") {
        Alteration::Suspend
    } else if cursor.take("RESUME") {
        Alteration::Resume
    } else if cursor.take("REFRESH") {
        Alteration::Refresh(Options::parse(cursor)?)
    } else if cursor.take("ENABLE MANAGED ACCESS") {
        Alteration::ManagedAccess(true)
    } else if cursor.take("DISABLE MANAGED ACCESS") {
        Alteration::ManagedAccess(false)
    } else if kind == Kind::Task && cursor.take("MODIFY AS") {
        let start = cursor.start();
        block::stored(cursor)?;
        Alteration::TaskBody(cursor.text_since(start))
    } else if kind == Kind::Task && cursor.take("MODIFY WHEN") {
        Alteration::TaskCondition(Some(cursor.expression()?))
    } else if kind == Kind::Task && cursor.take("REMOVE WHEN") {
        Alteration::TaskCondition(None)
    } else if matches!(kind, Kind::Table | Kind::IcebergTable | Kind::View | Kind::DynamicTable) {
        Alteration::Table(table::change(cursor, kind == Kind::IcebergTable)?)
    } else {
        return Err(cursor.unsupported(&format!("ALTER {} ...", kind.keyword())));
    };
    Ok(Command::Alter { target, if_exists, change })
}

fn settings(cursor: &mut Cursor) -> Result<Options> {
    if cursor.take("UNSET") {
        let mut options = Options::default();
        for name in cursor.separated(Cursor::word)? {
            options.insert(name, Value::Default)?;
        }
        return Ok(options);
    }
    cursor.expect("SET")?;
    if cursor.at_statement_end() {
        return Err(cursor.expected("a property"));
    }
    Options::parse(cursor)
}

pub fn comment(cursor: &mut Cursor) -> Result<Command> {
    let if_exists = cursor.take("IF EXISTS");
    cursor.expect("ON")?;
    if cursor.take("COLUMN") {
        let mut table = cursor.path()?;
        let column = table.0.pop().filter(|_| !table.0.is_empty());
        let column = column.ok_or_else(|| refusal::syntax("expected TABLE.COLUMN"))?;
        cursor.expect("IS")?;
        return Ok(Command::CommentOnColumn {
            table,
            if_exists,
            column,
            comment: cursor.string()?,
        });
    }
    let kind = cursor.take_kind().ok_or_else(|| cursor.unsupported("COMMENT ON"))?;
    let target = cursor.reference(kind)?;
    cursor.expect("IS")?;
    let mut options = Options::default();
    options.insert("COMMENT".into(), Value::Text(cursor.string()?))?;
    Ok(Command::Alter { target, if_exists, change: Alteration::Set(options) })
}
