//! Policies and tags: their definitions, and the clauses that put them on objects.

use sqlparser::tokenizer::Token;

use super::ast::{Alteration, Command, Policy, PolicyUse, TagChange, TagValues};
use super::create::parameter;
use super::cursor::Cursor;
use super::options::Options;
use crate::sandbox::catalog::Kind;
use crate::sandbox::refusal::Result;
use crate::warehouse::Ident;

/// `(parameters) RETURNS type -> body`.
pub fn policy(cursor: &mut Cursor) -> Result<Policy> {
    let parameters = cursor.list(parameter)?;
    cursor.expect("RETURNS")?;
    let returns = cursor.data_type()?;
    Ok(Policy { parameters, returns, body: body(cursor)? })
}

fn body(cursor: &mut Cursor) -> Result<String> {
    cursor.expect_token(Token::Arrow)?;
    cursor.expression()
}

/// `name [USING (columns)]`.
pub fn masking_policy(cursor: &mut Cursor) -> Result<PolicyUse> {
    let policy = cursor.path()?;
    let columns = cursor.take("USING").then(|| cursor.list(Cursor::ident)).transpose()?;
    Ok(PolicyUse { policy, columns: columns.unwrap_or_default() })
}

/// `name ON (columns)`.
pub fn row_access_policy(cursor: &mut Cursor) -> Result<PolicyUse> {
    let policy = cursor.path()?;
    cursor.expect("ON")?;
    Ok(PolicyUse { policy, columns: cursor.list(Cursor::ident)? })
}

/// Reads `[WITH] TAG (name = 'value', ...)`, if it comes next.
pub fn with_tags(cursor: &mut Cursor, tags: &mut TagValues) -> Result<bool> {
    let seen = cursor.take("WITH TAG") || cursor.take("TAG");
    if seen {
        cursor.expect_token(Token::LParen)?;
        tags.extend(tag_values(cursor, true)?);
        cursor.expect_token(Token::RParen)?;
    }
    Ok(seen)
}

/// Reads `SET TAG ...` or `UNSET TAG ...`, if either comes next.
pub fn tag_changes(cursor: &mut Cursor) -> Result<Option<TagValues>> {
    let sets = cursor.take("SET TAG");
    (sets || cursor.take("UNSET TAG")).then(|| tag_values(cursor, sets)).transpose()
}

fn tag_values(cursor: &mut Cursor, has_values: bool) -> Result<TagValues> {
    let mut tags = TagValues::new();
    loop {
        let tag = cursor.path()?;
        let value =
            has_values.then(|| cursor.expect_token(Token::Eq).and_then(|()| cursor.string()));
        tags.push((tag, value.transpose()?));
        // A name and then a word start the next column's change.
        if matches!(cursor.peek(2), Token::Word(_)) || !cursor.take_token(Token::Comma) {
            return Ok(tags);
        }
    }
}

/// What only a tag or a policy can have done to it, if that comes next.
pub fn alteration(cursor: &mut Cursor, kind: Kind) -> Result<Option<Alteration>> {
    if matches!(kind, Kind::MaskingPolicy | Kind::RowAccessPolicy) && cursor.take("SET BODY") {
        return Ok(Some(Alteration::PolicyBody(body(cursor)?)));
    }
    let policies = |cursor: &mut Cursor| {
        cursor.advance();
        cursor.separated(|cursor| cursor.expect("MASKING POLICY").and_then(|()| cursor.path()))
    };
    let change = if kind != Kind::Tag {
        return Ok(None);
    } else if cursor.sees("SET MASKING POLICY") {
        TagChange::SetPolicies { policies: policies(cursor)?, force: cursor.take("FORCE") }
    } else if cursor.sees("UNSET MASKING POLICY") {
        TagChange::UnsetPolicies(policies(cursor)?)
    } else if cursor.take("ADD ALLOWED_VALUES") {
        TagChange::Allow(cursor.separated(Cursor::string)?)
    } else if cursor.take("DROP ALLOWED_VALUES") {
        TagChange::Disallow(cursor.separated(Cursor::string)?)
    } else if cursor.take("UNSET ALLOWED_VALUES") {
        TagChange::AllowAny
    } else {
        return Ok(None);
    };
    Ok(Some(Alteration::Tag(change)))
}

/// What follows `EXECUTE USING POLICY_CONTEXT`.
pub fn query_as_if(cursor: &mut Cursor) -> Result<Command> {
    let mut context = Options::default();
    context.parse_arguments(cursor)?;
    let role = Ident::exact(context.require::<String>("CURRENT_ROLE")?);
    context.finish("the POLICY_CONTEXT")?;
    cursor.expect("AS")?;
    Ok(Command::QueryAsIf { role, query: cursor.rest()? })
}
