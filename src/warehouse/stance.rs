//! The roles and the warehouse that a session's statements run with.
//!
//! A `USE` is sent only when the next statement needs it, so a return to the owner between two
//! readers' tests costs nothing.

use futures::TryFutureExt;
use serde_json::Value;

use super::{Client, Effect, Ident, SqlError, WarehouseError, code};

type Result<T> = std::result::Result<T, WarehouseError>;

#[derive(Clone)]
pub(super) struct Stance {
    wanted: Settings,
    /// What the account has confirmed.
    actual: Settings,
    /// The account refuses `USE SECONDARY ROLES`, and the session has none.
    has_only_one_role: bool,
    /// The account refuses `USE ROLE`, as it does for a role-restricted token.
    is_tied: bool,
    role_at_login: Ident,
}

/// None is whatever the session happens to have.
#[derive(Clone, Default)]
struct Settings {
    role: Option<Ident>,
    secondary_roles: Option<bool>,
    warehouse: Option<Ident>,
}

impl Stance {
    pub fn at_login(role: Ident) -> Self {
        let settings = Settings { role: Some(role.clone()), ..Settings::default() };
        Self {
            wanted: settings.clone(),
            actual: settings,
            has_only_one_role: false,
            is_tied: false,
            role_at_login: role,
        }
    }

    /// The role whose rights are all that the next statement has. None with the user's every role.
    pub fn limiting_role(&self) -> Option<Ident> {
        self.wanted.role.clone().filter(|_| self.wanted.secondary_roles != Some(true))
    }
}

impl Client {
    pub fn role(&self) -> Ident {
        let stance = &self.state().stance;
        stance.wanted.role.as_ref().unwrap_or(&stance.role_at_login).clone()
    }

    /// Whether the account has refused to let the session leave its role.
    pub fn is_tied_to_its_role(&self) -> bool {
        self.state().stance.is_tied
    }

    /// Whether the account has refused to lend the session the user's other roles.
    pub fn has_only_one_role(&self) -> bool {
        self.state().stance.has_only_one_role
    }

    /// Becomes `role` and nothing more: secondary roles would lend it the operator's rights.
    pub async fn act_as(&self, role: &Ident) -> Result<()> {
        self.turn_to(|now| in_role(role, now)).await?;
        self.state().stance.wanted.secondary_roles = Some(false);
        Ok(())
    }

    pub async fn use_warehouse(&self, warehouse: &Ident) -> Result<()> {
        let warehouse = Some(warehouse.clone());
        self.turn_to(|now| Settings { warehouse, ..now }).await.map(drop)
    }

    /// Does `work` as `role`, then returns to the present role.
    pub async fn as_role<T>(&self, role: &Ident, work: impl Future<Output = T>) -> Result<T> {
        let home = self.turn_to(|now| in_role(role, now)).await?;
        let result = work.await;
        self.state().stance.wanted = home;
        Ok(result)
    }

    /// The same, even inside [`Self::with_every_role`].
    pub async fn as_role_alone<T>(&self, role: &Ident, work: impl Future<Output = T>) -> Result<T> {
        self.as_role(role, async {
            self.state().stance.wanted.secondary_roles = Some(false);
            work.await
        })
        .await
    }

    /// Does `work` with all of the user's roles, because `SHOW` hides what a role cannot access.
    pub async fn with_every_role<T>(&self, work: impl Future<Output = T>) -> T {
        let before = self.state().stance.wanted.secondary_roles.replace(true);
        let result = work.await;
        self.state().stance.wanted.secondary_roles = before.or(Some(false));
        result
    }

    /// Changes the role and the warehouse at once, or not at all. Gives the earlier ones.
    async fn turn_to(&self, change: impl FnOnce(Settings) -> Settings) -> Result<Settings> {
        let before = self.state().stance.wanted.clone();
        self.state().stance.wanted = change(before.clone());
        let settled = self.settle_the_role().and_then(|()| self.settle_the_warehouse()).await;
        if settled.is_err() {
            self.state().stance.wanted = before.clone();
        }
        settled.map(|()| before)
    }

    /// A setting counts as unknown from when its `USE` is sent until the account has answered.
    async fn settle_the_role(&self) -> Result<()> {
        let Stance { wanted, actual, .. } = self.state().stance.clone();
        match wanted.role.filter(|role| actual.role.as_ref() != Some(role)) {
            Some(role) => self.switch_role(role, actual.role).await,
            None => Ok(()),
        }
    }

    pub(super) async fn settle_the_roles(&self) -> Result<()> {
        self.settle_the_role().await?;
        let Stance { wanted, actual, has_only_one_role, .. } = self.state().stance.clone();
        match wanted.secondary_roles.filter(|all| actual.secondary_roles != Some(*all)) {
            Some(all) if !has_only_one_role => self.switch_secondary_roles(all).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn settle_the_warehouse(&self) -> Result<()> {
        let Stance { wanted, actual, .. } = self.state().stance.clone();
        match wanted.warehouse.filter(|warehouse| actual.warehouse.as_ref() != Some(warehouse)) {
            Some(warehouse) => {
                self.settle_the_roles().await?;
                self.switch_warehouse(warehouse).await
            }
            None => Ok(()),
        }
    }

    async fn switch_role(&self, role: Ident, from: Option<Ident>) -> Result<()> {
        self.state().stance.actual.role = None;
        match (self.use_now(&format!("ROLE {role}")).await, from) {
            (Ok(()), _) => {
                // A role without USAGE on the warehouse may leave the session without one.
                let actual = &mut self.state().stance.actual;
                (actual.role, actual.warehouse) = (Some(role), None);
                Ok(())
            }
            (Err(WarehouseError::Sql(error)), Some(from)) => {
                self.state().stance.actual.role = Some(from.clone());
                // Snowflake documents no code for this, but such a session is refused its own role too.
                let is_tied = error.code == code::RESTRICTED_SESSION
                    || matches!(
                        self.use_now(&format!("ROLE {from}")).await,
                        Err(WarehouseError::Sql(_))
                    );
                self.state().stance.is_tied = is_tied;
                let message = match is_tied {
                    true => format!("this sign-in is tied to the role {from}; sign in as {role}"),
                    false => error.message,
                };
                Err(SqlError { message, ..error }.into())
            }
            (failed, _) => failed,
        }
    }

    async fn switch_secondary_roles(&self, all: bool) -> Result<()> {
        self.state().stance.actual.secondary_roles = None;
        match self.use_now(if all { "SECONDARY ROLES ALL" } else { "SECONDARY ROLES NONE" }).await {
            Ok(()) => self.state().stance.actual.secondary_roles = Some(all),
            Err(error @ WarehouseError::Sql(_)) if !error.has_code(&[code::CANCELLED]) => {
                let sql = "SELECT CURRENT_SECONDARY_ROLES() AS ROLES";
                let rows = self.send_now(sql, Effect::Read).await?;
                let active: Option<Value> = rows.single()?.text("ROLES")?.parse().ok();
                if active.is_none_or(|active| active["roles"] != "") {
                    return Err(error);
                }
                self.state().stance.has_only_one_role = true;
            }
            failed => return failed,
        }
        Ok(())
    }

    async fn switch_warehouse(&self, warehouse: Ident) -> Result<()> {
        self.state().stance.actual.warehouse = None;
        match self.use_now(&format!("WAREHOUSE {warehouse}")).await {
            Ok(()) => {
                self.state().stance.actual.warehouse = Some(warehouse);
                Ok(())
            }
            // Snowflake's own message does not say what is missing.
            Err(WarehouseError::Sql(error)) => {
                self.state().stance.wanted.warehouse = None;
                let role = self.role();
                let message =
                    format!("the warehouse {warehouse} does not exist, or {role} may not use it");
                Err(SqlError { message, ..error }.into())
            }
            failed => failed,
        }
    }

    async fn use_now(&self, what: &str) -> Result<()> {
        self.send_now(&format!("USE {what}"), Effect::Session).await.map(drop)
    }
}

/// Another role need not be able to use the present warehouse.
fn in_role(role: &Ident, now: Settings) -> Settings {
    let warehouse = now.warehouse.filter(|_| now.role.as_ref() == Some(role));
    Settings { role: Some(role.clone()), warehouse, ..now }
}
