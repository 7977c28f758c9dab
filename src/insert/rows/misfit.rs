//! Why a document cannot be a row.

use std::fmt;

use jiter::{JiterError, Peek};

/// Boxed, so that the result of reading each value fits a register.
#[derive(Debug)]
pub struct Misfit(Box<Fault>);

#[derive(Debug)]
struct Fault {
    /// The names of the enclosing fields, innermost first.
    path: Vec<String>,
    cause: String,
}

impl Misfit {
    pub fn given_twice() -> Self {
        Self::new("it is given twice")
    }

    pub fn wrong_type(column_type: impl fmt::Display, takes: &str, found: Peek) -> Self {
        let found = match found {
            Peek::String => "string",
            Peek::Object => "object",
            Peek::Array => "array",
            Peek::True | Peek::False => "boolean",
            _ => "number",
        };
        Self::new(format!("this {found} does not fit the type {column_type}, which takes {takes}"))
    }

    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Fault { path: Vec::new(), cause: cause.to_string() }))
    }

    pub fn in_field(mut self, field: &str) -> Self {
        self.0.path.push(field.to_owned());
        self
    }
}

impl From<JiterError> for Misfit {
    fn from(JiterError { error_type, index }: JiterError) -> Self {
        Self::new(format!("not valid JSON: {error_type}, at byte {}", index + 1))
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { path, cause } = &*self.0;
        let path: Vec<_> = path.iter().rev().map(String::as_str).collect();
        if path.is_empty() { f.write_str(cause) } else { write!(f, "{}: {cause}", path.join(".")) }
    }
}
