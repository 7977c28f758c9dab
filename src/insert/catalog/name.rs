//! `NAMESPACE.TABLE`.

use std::fmt;
use std::str::FromStr;

use iceberg::{NamespaceIdent, TableIdent};

/// In bytes. Neither the SQL catalog nor the journal takes a longer name.
pub const LONGEST_NAME: usize = 255;

/// Case-sensitive, unlike a name in Snowflake. A namespace may have several levels.
#[derive(Clone, Debug)]
pub struct TableName(pub TableIdent);

impl TableName {
    pub fn namespace(&self) -> String {
        self.0.namespace().join(".")
    }

    /// A new table's folder is named after it.
    pub fn is_fit_for_a_path(&self) -> bool {
        self.to_string().chars().all(|c| c.is_alphanumeric() || "._- $".contains(c))
    }
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = || "expected NAMESPACE.TABLE, such as sales.orders".to_owned();
        let (namespace, table) = text.rsplit_once('.').ok_or_else(form)?;
        if text.split('.').any(|part| part.trim().is_empty()) {
            return Err(form());
        }
        if namespace.len().max(table.len()) > LONGEST_NAME {
            return Err(format!("a namespace or a table's name has at most {LONGEST_NAME} bytes"));
        }
        let namespace = NamespaceIdent::from_strs(namespace.split('.')).map_err(|_| form())?;
        Ok(Self(TableIdent::new(namespace, table.to_owned())))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace(), self.0.name())
    }
}
