//! The key `read_cost`.

use std::fmt;

use sqlparser::dialect::SnowflakeDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::PlanError;
use super::field::Field;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadCost {
    /// Measured besides the standard ones.
    pub reads: Vec<Query>,
    /// How many times its former time or bytes a read may take. `None` only measures.
    pub max_ratio: Option<f64>,
}

impl ReadCost {
    pub(super) fn read(field: &Field) -> Result<Self, PlanError> {
        let section = field.section()?;
        section.allow_only(&["reads", "max_ratio"])?;
        let max_ratio = section.optional("max_ratio", |field| {
            let ratio = field.scalar("a number")?.parse().ok();
            let ratio = ratio.filter(|ratio: &f64| ratio.is_finite() && *ratio > 0.0);
            ratio.ok_or_else(|| field.error("expected a number above 0, such as 2 or 1.5"))
        })?;
        let reads = section.optional("reads", |reads| reads.list(Query::read))?;
        Ok(Self { reads: reads.unwrap_or_default(), max_ratio })
    }
}

/// One `SELECT`, which stays inside any parentheses that it is put in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query(String);

impl Query {
    fn read(field: &Field) -> Result<Self, PlanError> {
        let sql = field.text()?.trim_end_matches(';');
        let mut tokens = Tokenizer::new(&SnowflakeDialect, sql)
            .tokenize()
            .map_err(|cause| field.error(format!("this is not SQL ({cause}); correct it")))?;
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        let selects = matches!(tokens.first(), Some(Token::Word(word)) if [Keyword::SELECT, Keyword::WITH].contains(&word.keyword));
        let depth = tokens.iter().try_fold(0_usize, |depth, token| match token {
            Token::LParen => Some(depth + 1),
            Token::RParen => depth.checked_sub(1),
            Token::SemiColon => None,
            _ => Some(depth),
        });
        if !selects || depth != Some(0) {
            return Err(
                field.error("expected one SELECT; if YAML split it at a comma, put it in quotes")
            );
        }
        let is_system = |token: &Token| matches!(token, Token::Word(word) if word.value.to_uppercase().starts_with("SYSTEM$"));
        if tokens.iter().any(is_system) {
            return Err(field.error("a SYSTEM$ function can change things; use a plain read"));
        }
        Ok(Self(sql.to_owned()))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
