//! The SQL that a plan may hold: one expression over one row, with the same value at every read.

mod safety;
#[cfg(test)]
mod tests;
mod tokens;

use std::fmt;
use std::str::FromStr;

use sqlparser::dialect::SnowflakeDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::warehouse::{Ident, NameError};

#[derive(Debug, thiserror::Error)]
pub enum ExpressionError {
    #[error("this is not a SQL expression ({0}); correct it")]
    Syntax(#[from] ParserError),
    #[error("the parentheses do not pair up; if YAML split it at a comma, put it in double quotes")]
    Unbalanced,
    #[error("expected one expression, but `{0}` follows it; give each its own list item")]
    Trailing(String),
    #[error("it has over {} tokens; shorten it", tokens::MAX_TOKENS)]
    TooLong,
    #[error("a comment is not allowed; use a YAML comment instead")]
    Comment,
    #[error("`{0}` is not allowed; use only columns, constants, operators and functions")]
    Forbidden(String),
    #[error("a subquery is not allowed; use only the row's own columns")]
    Subquery,
    #[error("{0} is a window or aggregate call; use only the row's own columns")]
    ManyRows(String),
    #[error("`{0}` is qualified; name the column alone")]
    Qualified(String),
    #[error("{0} can change between reads; use a value stored in the row")]
    Unstable(String),
    #[error("it names no column, so it tells no rows apart; name one")]
    Constant,
    #[error(transparent)]
    Name(#[from] NameError),
}

/// It displays as SQL in one spelling, whatever case and spacing it was written in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression {
    sql: String,
    columns: Vec<Ident>,
}

impl Expression {
    /// Each column that it reads, once, in order of appearance.
    pub fn columns(&self) -> &[Ident] {
        &self.columns
    }

    /// The column, if the expression is nothing more.
    pub fn as_column(&self) -> Option<&Ident> {
        self.columns.first().filter(|column| column.to_string() == self.sql)
    }

    pub fn column(column: &Ident) -> Self {
        Self { sql: column.to_string(), columns: vec![column.clone()] }
    }

    /// The part of a path after its last slash.
    pub fn base_name(path: &Ident) -> Self {
        Self { sql: format!("SPLIT_PART({path}, '/', -1)"), columns: vec![path.clone()] }
    }

    /// Reads the expression that the text starts with, and leaves the parser just after it.
    fn parse_leading(text: &str) -> Result<(Self, Parser<'static>), ExpressionError> {
        let tokens = tokens::split(text)?;
        let mut parser = Parser::new(&SnowflakeDialect).with_tokens_with_locations(tokens.clone());
        let mentions = safety::column_mentions(&parser.parse_expr()?)?;
        let consumed: Vec<TokenWithSpan> = tokens.into_iter().take(parser.index()).collect();
        let mut columns = Vec::new();
        for column in mentions.values() {
            if !columns.contains(column) {
                columns.push(column.clone());
            }
        }
        Ok((Self { sql: tokens::join(&consumed, &mentions), columns }, parser))
    }
}

impl FromStr for Expression {
    type Err = ExpressionError;

    fn from_str(text: &str) -> Result<Self, ExpressionError> {
        let (expression, rest) = Self::parse_leading(text)?;
        expect_end(&rest)?;
        Ok(expression)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sql)
    }
}

/// One term of an `ORDER BY`. NULLs come last unless it says otherwise, because Snowflake's own
/// default would let a NULL win under `DESC`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OrderTerm {
    pub expression: Expression,
    pub descending: bool,
    pub nulls_first: bool,
}

impl OrderTerm {
    pub fn descending(expression: Expression) -> Self {
        Self { expression, descending: true, nulls_first: false }
    }
}

impl FromStr for OrderTerm {
    type Err = ExpressionError;

    fn from_str(text: &str) -> Result<Self, ExpressionError> {
        let (expression, mut rest) = Expression::parse_leading(text)?;
        let descending = rest.parse_asc_desc() == Some(false);
        let nulls_first = !rest.parse_keywords(&[Keyword::NULLS, Keyword::LAST])
            && rest.parse_keywords(&[Keyword::NULLS, Keyword::FIRST]);
        expect_end(&rest)?;
        if expression.columns.is_empty() {
            return Err(ExpressionError::Constant);
        }
        Ok(Self { expression, descending, nulls_first })
    }
}

impl fmt::Display for OrderTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.descending { "DESC" } else { "ASC" };
        let nulls = if self.nulls_first { "FIRST" } else { "LAST" };
        write!(f, "{} {direction} NULLS {nulls}", self.expression)
    }
}

fn expect_end(parser: &Parser) -> Result<(), ExpressionError> {
    match parser.peek_token().token {
        Token::EOF => Ok(()),
        token => Err(ExpressionError::Trailing(token.to_string())),
    }
}
