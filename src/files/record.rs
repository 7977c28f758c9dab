//! A pipe's definition, and the statement that makes it again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::catalog::{self, CopyStatement, Grants, Kind, Pipe, Scope, Tag, text};
use crate::error::{Error, Mismatch, Result};
use crate::secrets::masked;
use crate::warehouse::{Client, Ident, ObjectName, literal};

/// A pipe as the baseline found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipeRecord {
    pub pipe: Pipe,
    pub ddl: String,
    pub grants: Grants,
    pub parameters: BTreeMap<String, String>,
    /// Empty for an internal stage.
    pub stage_url: String,
    /// Read only for a pipe that is recreated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
}

impl PipeRecord {
    pub fn name(&self) -> &ObjectName {
        &self.pipe.name
    }

    pub fn copy(&self) -> Result<CopyStatement> {
        CopyStatement::parse(&self.pipe.definition, self.name()).ok_or_else(|| {
            Error::refused(format!(
                "the COPY statement of {} has a form that cutover cannot read",
                self.name()
            ))
        })
    }

    /// Masks the record's credentials. Use it only for a pipe that the migration never recreates.
    pub fn without_credentials(mut self) -> Self {
        let texts = [&mut self.ddl, &mut self.pipe.definition];
        texts.into_iter().chain(&mut self.pipe.comment).for_each(|text| *text = masked(text));
        self
    }

    pub fn auto_ingests(&self) -> bool {
        let options = text::tokens(options_in(&self.ddl));
        options.windows(3).any(|words| words[0].is("AUTO_INGEST") && words[2].is("TRUE"))
    }

    /// Those that tell it of files, and that it reports errors to.
    pub fn integrations(&self) -> impl Iterator<Item = Ident> {
        let names = ["INTEGRATION", "ERROR_INTEGRATION"].into_iter();
        let names = names.filter_map(|key| text::option(options_in(&self.ddl), key));
        names.map(|name| name.parse().unwrap_or_else(|_| Ident::exact(name)))
    }

    /// Whether it has tags that the session cannot see, and so could not set again.
    pub fn is_partly_hidden(ddl: &str) -> bool {
        ddl.to_uppercase().contains("#UNKNOWN_")
    }

    /// The pipe that has its name now.
    pub async fn find(&self, client: &Client) -> Result<Pipe> {
        let found = catalog::pipes(client, Scope::Named(self.name())).await?.pop();
        let expected = "a pipe; its DDL is in the journal";
        found.ok_or_else(|| Mismatch::new(self.name(), expected, "no pipe").into())
    }

    /// The `COPY` that the pipe has now, which must be one of `known`.
    pub async fn identify(
        &self,
        client: &Client,
        known: &[&CopyStatement],
    ) -> Result<CopyStatement> {
        let name = self.name();
        let found = catalog::pipes(client, Scope::Named(name)).await?.pop();
        let texts = found.iter().flat_map(|it| [it.definition.clone(), masked(&it.definition)]);
        let mut copies = texts.filter_map(|text| CopyStatement::parse(&text, name));
        if let Some(copy) = copies.find(|copy| known.contains(&copy)) {
            return Ok(copy);
        }
        let expected: Vec<_> = known.iter().map(|copy| format!("`{copy}`")).collect();
        let found = match found {
            Some(pipe) => format!("`{}`", pipe.definition),
            None => self.how_to_make_it_again(client, known).await?,
        };
        Err(Mismatch::new(name, expected.join(" or "), found).into())
    }

    pub async fn has_one_of(&self, client: &Client, known: &[&CopyStatement]) -> Result<bool> {
        match self.identify(client, known).await {
            Err(Error::Unidentified(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Says how to recreate a missing pipe, with the last of the `known` statements whose table
    /// exists.
    async fn how_to_make_it_again(
        &self,
        client: &Client,
        known: &[&CopyStatement],
    ) -> Result<String> {
        for copy in known.iter().rev() {
            let target = catalog::objects(client, Scope::Named(&copy.target)).await?.pop();
            if target.is_some_and(|target| target.kind != Kind::View) {
                return Ok(format!("no pipe; run `{}`", self.statement("CREATE", copy)));
            }
        }
        Ok("no pipe".to_owned())
    }

    /// The record with the pipe's present options and comment, so that recreating it keeps any
    /// change to them.
    pub async fn as_it_is_now(&self, client: &Client) -> Result<Self> {
        let mut now = self.clone();
        now.pipe.comment = self.find(client).await?.comment;
        let ddl = catalog::ddl(client, "PIPE", self.name()).await?;
        if !Self::is_partly_hidden(&ddl) {
            now.ddl = ddl;
        }
        Ok(now)
    }

    pub(super) fn replace_with(&self, copy: &CopyStatement) -> String {
        self.statement("CREATE OR REPLACE", copy)
    }

    fn statement(&self, verb: &str, copy: &CopyStatement) -> String {
        let head = format!("{verb} PIPE {} {}", self.name(), self.options());
        format!("{} AS\n{}", head.trim_end(), self.spelling_of(copy))
    }

    fn options(&self) -> String {
        let options = options_in(&self.ddl);
        let has_comment = text::tokens(options).iter().any(|token| token.is("COMMENT"));
        match self.pipe.comment.as_ref().filter(|_| !has_comment) {
            Some(comment) => format!("{options} COMMENT = {}", literal(comment)),
            None => options.to_owned(),
        }
    }

    /// The user's own text where it means the same from any session, so that a rollback leaves no
    /// trace.
    fn spelling_of(&self, copy: &CopyStatement) -> String {
        let definition = &self.pipe.definition;
        let same = !CopyStatement::has_bare_names(definition, self.name())
            && self.copy().is_ok_and(|own| own == *copy);
        if same { definition.clone() } else { copy.to_string() }
    }
}

/// Everything between a pipe's name and `AS`, such as `AUTO_INGEST`.
fn options_in(ddl: &str) -> &str {
    text::options_and_body(ddl, "PIPE").map_or("", |(options, _)| options)
}
