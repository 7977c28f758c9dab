//! Finding out what a role can read, by becoming it and trying.

use std::collections::BTreeMap;

use serde_json::json;
use tokio::sync::Mutex;

use crate::catalog::{self, Grant, Grantee, Kind};
use crate::error::Result;
use crate::journal::{Check, Finding, Status, named};
use crate::warehouse::{Client, Ident, ObjectName, SqlError, WarehouseError, code, list};

#[derive(Clone)]
pub enum ReadAttempt {
    /// The operator cannot use the role, so nothing is known.
    Impossible(String),
    /// The session can take no other role at all, so only the grants can be examined.
    TiedToTheOwner,
    Ran {
        /// For each object asked about, why it could not be read; None if it could.
        refusals: Vec<Option<Refusal>>,
    },
}

#[derive(Clone)]
pub struct Refusal {
    /// True for a lack of privilege; false for any other fault, such as a broken view.
    pub denied: bool,
    pub message: String,
}

pub async fn try_reading(
    client: &Client,
    role: &Ident,
    objects: &[&ObjectName],
) -> Result<ReadAttempt, WarehouseError> {
    if client.is_tied_to_its_role() {
        return Ok(ReadAttempt::TiedToTheOwner);
    }
    let trial = async {
        let mut refusals = Vec::new();
        for object in objects {
            refusals.push(refusal(client, object).await?);
        }
        Ok(ReadAttempt::Ran { refusals })
    };
    match client.as_role(role, trial).await {
        Err(WarehouseError::Sql(_)) if client.is_tied_to_its_role() => {
            Ok(ReadAttempt::TiedToTheOwner)
        }
        Err(WarehouseError::Sql(error)) => Ok(ReadAttempt::Impossible(error.message)),
        other => other?,
    }
}

/// Attempts to read several objects, made in one turn as each role and kept for the checks that
/// follow.
pub struct ReadTrials {
    objects: Vec<ObjectName>,
    attempts: Mutex<BTreeMap<Ident, ReadAttempt>>,
}

impl ReadTrials {
    pub fn of(objects: Vec<ObjectName>) -> Self {
        Self { objects, attempts: Mutex::default() }
    }

    pub fn objects(&self) -> &[ObjectName] {
        &self.objects
    }

    /// What came of reading those of the objects that are `wanted`, in their order.
    pub async fn by(
        &self,
        client: &Client,
        role: &Ident,
        wanted: impl Fn(&ObjectName) -> bool,
    ) -> Result<ReadAttempt> {
        let mut attempts = self.attempts.lock().await;
        if !attempts.contains_key(role) {
            let objects = Vec::from_iter(&self.objects);
            attempts.insert(role.clone(), try_reading(client, role, &objects).await?);
        }
        Ok(match attempts[role].clone() {
            ReadAttempt::Ran { refusals } => {
                let pairs = refusals.into_iter().zip(&self.objects);
                ReadAttempt::Ran {
                    refusals: pairs.filter(|it| wanted(it.1)).map(|it| it.0).collect(),
                }
            }
            untested => untested,
        })
    }
}

async fn refusal(client: &Client, object: &ObjectName) -> Result<Option<Refusal>, WarehouseError> {
    let query = format!("SELECT * FROM {object} LIMIT 1");
    let result = match client.read(&query).await {
        // Readers often have warehouses of their own. Compiling checks the same privileges.
        Err(error) if error.has_code(&[code::NO_WAREHOUSE]) => {
            client.read(&format!("EXPLAIN {query}")).await
        }
        result => result,
    };
    match result {
        Ok(_) => Ok(None),
        Err(WarehouseError::Sql(error)) if error.code != code::CANCELLED => {
            // Leave out the query id. The message names a class of fault, which a waiver must match
            // in the next run.
            let error = WarehouseError::Sql(SqlError { query_id: None, ..error });
            let denied = error.has_code(&[
                code::MISSING_OR_HIDDEN,
                code::MISSING,
                code::INSUFFICIENT_PRIVILEGES,
            ]);
            Ok(Some(Refusal { denied, message: error.without_values() }))
        }
        Err(error) => Err(error),
    }
}

/// All but shares and `owner` who hold SELECT by one of `grants`, themselves or through a database role.
pub async fn readers_behind(
    client: &Client,
    grants: &[Grant],
    owner: &Ident,
) -> Result<Vec<Grantee>> {
    let selecting = grants.iter().filter(|grant| grant.privilege == "SELECT");
    let grantees = selecting.map(|grant| grant.grantee.clone()).collect();
    let mut readers = client.with_every_role(catalog::roles_behind(client, grantees)).await?;
    readers.retain(|it| it.as_role() != Some(owner) && !matches!(it, Grantee::Share(_)));
    Ok(readers)
}

/// The `readers` check: `name` has the grants that are `owed`, and each of `roles` can read it.
pub async fn check_readers(
    client: &Client,
    kind: Kind,
    name: &ObjectName,
    owed: &[Grant],
    roles: &[Ident],
    trials: &ReadTrials,
) -> Result<Finding> {
    if owed.is_empty() && roles.is_empty() {
        return Ok(Finding::not_applicable(Check::READERS, "only the owner could read the table"));
    }
    // Release 0.1.0 recorded no role that reads through a database role.
    let mut indirect = Vec::new();
    if roles.is_empty() {
        let mut grants = owed.to_vec();
        grants.retain(|grant| matches!(grant.grantee, Grantee::DatabaseRole { .. }));
        indirect = readers_behind(client, &grants, &client.role()).await?;
    }
    let roles = roles.iter().chain(indirect.iter().filter_map(Grantee::as_role));
    let roles = &Vec::from_iter(roles.cloned());
    let held =
        catalog::grants_on(client, &format!("{kind} {name}"), &name.database).await?.for_reading();
    let mut attempts = Vec::new();
    for role in roles {
        attempts.push((role, trials.by(client, role, |object| object == name).await?));
    }
    let examined = format!("{} grants; {}", owed.len(), how_tested("read", roles, client));
    let mut finding =
        Finding::new(Check::READERS, examined, json!({ "roles": roles, "grants": held }));
    for grant in owed.iter().filter(|grant| !held.contains(grant)) {
        let option = if grant.grant_option { "with" } else { "without" };
        finding = finding.fault_if(
            true,
            named!(
                "grant_lost",
                "{} no longer holds {} {} the grant option",
                grant.grantee,
                grant.privilege,
                option
            ),
        );
    }
    for grant in held.iter().filter(|grant| !owed.contains(grant)) {
        finding.detail += &format!("; {} has been given {} since", grant.grantee, grant.privilege);
    }
    for (role, attempt) in attempts {
        finding = match attempt {
            ReadAttempt::TiedToTheOwner => finding,
            ReadAttempt::Impossible(why) => finding
                .fault_if(true, named!("reader_untested", "{} could not be tested: {}", role, why)),
            ReadAttempt::Ran { refusals } => {
                refusals.into_iter().flatten().fold(finding, |finding, refusal| {
                    finding.fault_if(
                        true,
                        named!("reader_refused", "{} cannot read it: {}", role, refusal.message),
                    )
                })
            }
        };
    }
    for reader in indirect.iter().filter(|_| roles.is_empty()) {
        finding = finding.fault_if(
            true,
            named!("reader_is_no_role", "{} could not be tested: it is no role", reader),
        );
    }
    if roles.is_empty() && finding.status == Status::Passed {
        finding.status = Status::NotApplicable;
    }
    Ok(finding)
}

/// For a finding, once [`try_reading`] has been asked about each of `roles`.
pub fn how_tested(verb: &str, roles: &[Ident], client: &Client) -> String {
    match roles {
        [] => format!("{verb} as no role"),
        _ if client.is_tied_to_its_role() => {
            format!("went by grants alone, since this sign-in cannot become {}", list(roles))
        }
        _ => format!("{verb} as {}", list(roles)),
    }
}
