//! Who may do what.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Kind, Result, whole};
use crate::warehouse::{Client, Ident, ObjectName, Row, Rows, list, literal};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grantee {
    Role(Ident),
    DatabaseRole {
        database: Ident,
        name: Ident,
    },
    Share(Ident),
    /// An application or the like, described in words. Such grants are never replayed.
    Other(String),
}

impl Grantee {
    /// Only an account's role can be a session's.
    pub fn as_role(&self) -> Option<&Ident> {
        match self {
            Self::Role(role) => Some(role),
            _ => None,
        }
    }
}

impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(name) => write!(f, "ROLE {name}"),
            Self::DatabaseRole { database, name } => write!(f, "DATABASE ROLE {database}.{name}"),
            Self::Share(name) => write!(f, "SHARE {name}"),
            Self::Other(description) => f.write_str(description),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub grantee: Grantee,
    pub privilege: String,
    pub grant_option: bool,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let option = if self.grant_option { " with the grant option" } else { "" };
        write!(f, "{} to {}{option}", self.privilege, self.grantee)
    }
}

impl Grant {
    pub fn of(privilege: &str, grantee: Grantee) -> Self {
        Self { grantee, privilege: privilege.to_owned(), grant_option: false }
    }

    /// Whether a view can carry it. The rest are for writing, and do nothing on a view.
    pub fn is_for_reading(&self) -> bool {
        matches!(self.privilege.as_str(), "SELECT" | "REFERENCES")
    }

    pub fn is_for_writing(&self) -> bool {
        matches!(self.privilege.as_str(), "INSERT" | "UPDATE" | "DELETE" | "TRUNCATE")
    }
}

/// The grants on one object, sorted, with one entry per grantee and privilege.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    pub owner: Option<Grantee>,
    pub others: Vec<Grant>,
}

impl Grants {
    pub fn for_reading(&self) -> Vec<Grant> {
        self.others.iter().filter(|grant| grant.is_for_reading()).cloned().collect()
    }

    /// Those who hold `privilege`, the owner among them.
    pub fn holders<'a>(&'a self, privilege: &'a str) -> impl Iterator<Item = &'a Grantee> {
        let granted = self.others.iter().filter(move |grant| grant.privilege == privilege);
        granted.map(|grant| &grant.grantee).chain(&self.owner)
    }
}

/// `on` is the object as `GRANT` names it, such as `TABLE D.S.T` or `ACCOUNT`.
pub async fn grants_on(client: &Client, on: &str, database: &Ident) -> Result<Grants> {
    let rows = show_grants(client, &format!("ON {on}")).await?;
    let mut owner = None;
    // Two grantors can give one privilege; the grant option holds if either gave it.
    let mut merged = BTreeMap::<_, bool>::new();
    for row in rows.iter() {
        let grant = read_grant(row, "granted_to", database)?;
        if grant.privilege == "OWNERSHIP" {
            owner = Some(grant.grantee);
        } else {
            *merged.entry((grant.grantee, grant.privilege)).or_default() |= grant.grant_option;
        }
    }
    let others = merged.into_iter().map(|((grantee, privilege), grant_option)| Grant {
        grantee,
        privilege,
        grant_option,
    });
    Ok(Grants { owner, others: others.collect() })
}

async fn show_grants(client: &Client, which: &str) -> Result<Rows> {
    let sql = format!("SHOW GRANTS {which}");
    whole(client.recall_for_any_role(&sql).await?, &sql)
}

/// Some of what `role` holds itself: each privilege, with its object as `GRANT` names it. What it
/// inherits is not listed, nor is all the rest if there is very much.
pub async fn direct_grants(client: &Client, role: &Ident) -> Result<Vec<(String, String)>> {
    let rows = client.recall(&format!("SHOW GRANTS TO ROLE {role}")).await?;
    let grant = |row: Row<'_>| {
        let on = match row.text("granted_on")?.replace('_', " ") {
            account if account == "ACCOUNT" => account,
            kind => format!("{kind} {}", row.text("name")?),
        };
        Ok((row.text("privilege")?.to_owned(), on))
    };
    rows.iter().map(grant).collect()
}

/// A grant that every new object of one kind receives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FutureGrant {
    pub kind: Kind,
    pub grant: Grant,
}

impl FutureGrant {
    /// What a new object of this kind is granted unasked.
    pub fn on(kind: Kind, all: &[Self]) -> Vec<Grant> {
        all.iter().filter(|future| future.kind == kind).map(|future| future.grant.clone()).collect()
    }
}

/// The future grants that apply in the schema of `object`.
pub async fn future_grants(client: &Client, object: &ObjectName) -> Result<Vec<FutureGrant>> {
    let mut found: Vec<FutureGrant> = Vec::new();
    for place in
        [format!("SCHEMA {}", object.schema_path()), format!("DATABASE {}", object.database)]
    {
        // For each kind, the schema's future grants hide the database's.
        let settled: Vec<_> = found.iter().map(|future| future.kind).collect();
        for row in client.recall(&format!("SHOW FUTURE GRANTS IN {place}")).await?.iter() {
            let on = row.text("grant_on")?.replace('_', " ");
            let kinds =
                [Kind::Table, Kind::View, Kind::DynamicTable, Kind::IcebergTable, Kind::Pipe];
            if let Some(kind) =
                kinds.into_iter().find(|kind| kind.to_string() == on && !settled.contains(kind))
            {
                found.push(FutureGrant {
                    kind,
                    grant: read_grant(row, "grant_to", &object.database)?,
                });
            }
        }
    }
    Ok(found)
}

/// `grantees`, with each database role replaced by those that have it, directly or through another.
pub async fn roles_behind(client: &Client, mut grantees: Vec<Grantee>) -> Result<Vec<Grantee>> {
    let mut next = 0;
    while let Some(grantee) = grantees.get(next).cloned() {
        next += 1;
        let Grantee::DatabaseRole { database, .. } = &grantee else { continue };
        for row in show_grants(client, &format!("OF {grantee}")).await?.iter() {
            let member = read_grantee(row, "granted_to", database)?;
            grantees.extend((!grantees.contains(&member)).then_some(member));
        }
    }
    grantees.retain(|grantee| !matches!(grantee, Grantee::DatabaseRole { .. }));
    Ok(grantees)
}

fn read_grant(row: Row<'_>, kind_column: &str, database: &Ident) -> Result<Grant> {
    Ok(Grant {
        grantee: read_grantee(row, kind_column, database)?,
        privilege: row.text("privilege")?.to_owned(),
        grant_option: row.flag("grant_option"),
    })
}

fn read_grantee(row: Row<'_>, kind_column: &str, database: &Ident) -> Result<Grantee> {
    let name = row.text("grantee_name")?;
    Ok(match row.text(kind_column)?.replace('_', " ").as_str() {
        kind if row.flag("is_inherited") => Grantee::Other(format!("{kind} {name} by inheritance")),
        "ROLE" => Grantee::Role(shown_name(name)),
        "DATABASE ROLE" => {
            // Accounts differ in whether they put the database first.
            let bare = name.strip_prefix(&format!("{database}.")).unwrap_or(name);
            Grantee::DatabaseRole { database: database.clone(), name: shown_name(bare) }
        }
        // A share's name has its account before it.
        "SHARE" => Grantee::Share(shown_name(name.rsplit('.').next().unwrap_or(name))),
        kind => Grantee::Other(format!("{kind} {name}")),
    })
}

/// `SHOW GRANTS` quotes some names and prints others as they are.
pub(super) fn shown_name(text: &str) -> Ident {
    text.parse().ok().filter(|_| text.starts_with('"')).unwrap_or_else(|| Ident::exact(text))
}

/// Those of `grantees` whose rights the session has, directly or by inheritance.
pub async fn roles_in_session(
    client: &Client,
    grantees: BTreeSet<&Grantee>,
) -> Result<BTreeSet<Grantee>> {
    // A database role is looked for in the session's database.
    if let Some(Grantee::DatabaseRole { database, .. }) =
        grantees.iter().find(|grantee| matches!(grantee, Grantee::DatabaseRole { .. }))
    {
        client.use_database(database).await?;
    }
    let tests: Vec<_> = grantees
        .into_iter()
        .filter_map(|grantee| match grantee {
            Grantee::Role(name) => Some((grantee, "IS_ROLE_IN_SESSION", name)),
            Grantee::DatabaseRole { name, .. } => {
                Some((grantee, "IS_DATABASE_ROLE_IN_SESSION", name))
            }
            Grantee::Share(_) | Grantee::Other(_) => None,
        })
        .enumerate()
        .collect();
    if tests.is_empty() {
        return Ok(BTreeSet::new());
    }
    let columns = tests
        .iter()
        .map(|(n, (_, test, name))| format!("{test}({}) AS R{n}", literal(name.as_str())));
    let rows = client.glance(&format!("SELECT {}", list(columns))).await?;
    let row = rows.single()?;
    let held = tests.into_iter().filter(|(n, _)| row.flag(&format!("R{n}")));
    Ok(held.map(|(_, (grantee, ..))| grantee.clone()).collect())
}
