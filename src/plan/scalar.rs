//! The single values of a plan: prose, keywords, names and SQL.

use std::str::FromStr;

use super::PlanError;
use super::expression::{Expression, ExpressionError};
use super::field::{Field, suggest};
use super::yaml::Value;
use crate::warehouse::{Ident, NameError};

impl<'a> Field<'a> {
    /// Any single value, numbers and booleans included.
    pub fn scalar(&self, shape: &str) -> Result<&'a str, PlanError> {
        match &self.node.value {
            Value::Text(text) | Value::Literal(text) => Ok(text.trim()),
            _ => Err(self.expected(shape)),
        }
    }

    /// Text exactly as it was written, which rules out what YAML reads as a number or a boolean.
    pub fn text(&self) -> Result<&'a str, PlanError> {
        match (&self.node.value, self.scalar("text")?) {
            (Value::Literal(_), text) => Err(self.error(format!(
                "expected text, but YAML reads this as the value {text}; put it in single quotes"
            ))),
            (_, "") => Err(self.error("the value is blank; fill it in")),
            (_, text) if text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                Err(self.error("a backslash escape makes a control character; use single quotes"))
            }
            (_, text) => Ok(text),
        }
    }

    pub fn prose(&self) -> Result<String, PlanError> {
        self.text().map(str::to_owned)
    }

    pub fn keyword<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, PlanError> {
        let valid: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let listed = format!("`{}`", valid.join("` or `"));
        let word = self.scalar(&listed)?.to_lowercase();
        match choices.iter().find(|(choice, _)| *choice == word) {
            Some((_, value)) => Ok(*value),
            None => Err(self.error(format!("unknown value `{word}`; {}", suggest(&word, &valid)))),
        }
    }

    pub fn regex(&self, example: &str) -> Result<String, PlanError> {
        let pattern = self.prose()?;
        let advice = format!("this is no regular expression; write one such as '{example}'");
        regex::Regex::new(&pattern).map(|_| pattern).map_err(|_| self.error(advice))
    }

    pub fn ident(&self) -> Result<Ident, PlanError> {
        self.name(str::parse)
    }

    pub fn name<T>(&self, parse: impl Fn(&str) -> Result<T, NameError>) -> Result<T, PlanError> {
        let text = self.sql_text()?;
        parse(text).map_err(|error| {
            if self.source.is_double_quoted(self.node, text) {
                self.error(format!(
                    r#"{error} (YAML removes outer double quotes; keep them as in '"My name"')"#
                ))
            } else {
                self.error(error)
            }
        })
    }

    pub fn sql<T: FromStr<Err = ExpressionError>>(&self) -> Result<T, PlanError> {
        let text = self.sql_text()?;
        text.parse().map_err(|error| self.error(format!("in `{text}`: {error}")))
    }

    /// A column, or an expression over at least one.
    pub fn row_value(&self) -> Result<Expression, PlanError> {
        if let Ok(column) = self.ident() {
            return Ok(Expression::column(&column));
        }
        let value: Expression = self.sql()?;
        match value.columns() {
            [] => Err(self.error(format!("in `{value}`: {}", ExpressionError::Constant))),
            _ => Ok(value),
        }
    }

    /// `"Mixed"` looks like an exact name, but YAML takes the quotes and the name would fold.
    fn sql_text(&self) -> Result<&'a str, PlanError> {
        let text = self.text()?;
        let is_mixed_case_word = text.contains(char::is_lowercase)
            && text.contains(char::is_uppercase)
            && !text.contains('"')
            && text.parse::<Ident>().is_ok();
        if is_mixed_case_word && self.source.is_double_quoted(self.node, text) {
            let folded = text.to_uppercase();
            return Err(self.error(format!(
                "YAML removes the quotes from \"{text}\", so it would mean {folded}; write \
                 '\"{text}\"' for the exact name, or {folded}"
            )));
        }
        Ok(text)
    }
}
