//! Which table has the name, and telling the two from any others.

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use crate::catalog::{self, Kind, Object, Scope};
use crate::engine::{Context, Probe, Replay, Step};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{CaptureKey, Phase, StepName, named};
use crate::kinds::iceberg::baseline::Companion;
use crate::kinds::iceberg::{Conversion, Iceberg, phase};
use crate::steps::governance::Metadata;
use crate::steps::{Condition, Rename, Stamp, swap};
use crate::warehouse::{Client, ObjectName, list};

/// The key of the copy's creation time, which identifies the copy once its mark is removed.
pub const COPY_CREATED_ON: CaptureKey<DateTime<Utc>> =
    named!("copy_created_on", "the copy was created on");
const BEFORE_THE_MARK: &str = " -- ";

/// `comment` with the mark appended, which says that the copy is still ours to replace.
pub fn with_mark(comment: Option<&str>, stamp: &Stamp) -> String {
    let comment = comment.map(|comment| format!("{comment}{BEFORE_THE_MARK}"));
    comment.unwrap_or_default() + stamp.as_str()
}

/// The user's part of the comment on `copy`, if that ends in a mark.
fn before_the_mark<'a>(copy: &'a Object, native: &Object) -> Option<&'a str> {
    // A comment that equals the native table's is the user's, even if it looks like a mark.
    let is_ours = copy.kind == Kind::IcebergTable && copy.comment != native.comment;
    let comment = copy.comment.as_deref().filter(|_| is_ours)?;
    let (before, last) = comment.rsplit_once(BEFORE_THE_MARK).unwrap_or(("", comment));
    (Stamp::at_start_of(last)?.as_str() == last).then_some(before)
}

/// Whether some conversion made `copy` from `native`, and has not handed it over.
pub fn is_marked(copy: &Object, native: &Object) -> bool {
    before_the_mark(copy, native).is_some()
}

impl Conversion {
    pub fn is_marked(&self, copy: &Object) -> bool {
        is_marked(copy, &self.baseline.shape.source)
    }

    pub fn comment_without_mark(&self, copy: &Object) -> Option<String> {
        match before_the_mark(copy, &self.baseline.shape.source) {
            Some(before) => Some(before.to_owned()).filter(|comment| !comment.is_empty()),
            None => copy.comment.clone(),
        }
    }

    /// The metadata of either table, with the mark left out of its comment.
    pub async fn metadata(&self, client: &Client, name: &ObjectName) -> Result<Metadata> {
        Metadata::read(client, name, |object| self.comment_without_mark(object)).await
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Nobody,
    Native,
    Copy,
}

/// Where the two tables are.
pub struct Places {
    pub holder: Holder,
    pub native: ObjectName,
    pub has_native: bool,
    pub copy: Option<Object>,
    /// Whether the copy's name is taken by the stale companion that the baseline saw.
    pub has_stale_companion: bool,
}

impl Conversion {
    /// Finds the two tables. Anything else under one of the three names is an error, and so is a
    /// missing native table.
    pub async fn places(&self, cx: Context<'_>) -> Result<Places> {
        let places = self.places_allowing_no_native(cx).await?;
        if places.has_native { Ok(places) } else { Err(self.native_is_gone().into()) }
    }

    fn native_is_gone(&self) -> Mismatch {
        let original = self.original();
        let found = "no such table. UNDROP it, or keep the Iceberg table: once the checks that need \
                     the native one are waived, `sign-off` and `retire` finish";
        Mismatch::new(list(&original.names), original.description(), found)
    }

    /// Like [`Self::places`], but the native table may have been dropped.
    pub async fn places_allowing_no_native(&self, cx: Context<'_>) -> Result<Places> {
        let (names, original) = (&self.names, self.original());
        let mut found = catalog::objects(cx.client, Scope::Family(&names.table)).await?;
        found
            .retain(|object| [&names.table, &names.native, &names.iceberg].contains(&&object.name));
        let known = self.copy_created_on(cx.replay)?;
        let mut take =
            |wanted: &dyn Fn(&Object) -> bool| found.extract_if(.., |it| wanted(it)).next();
        let native = take(&|object| original.is(object));
        let copy = take(&|object| {
            let is_stamped =
                object.comment.as_ref().is_some_and(|it| it.contains(self.stamp.as_str()));
            // A lost ledger may have made and promoted a copy that this ledger never saw.
            let is_a_lost_ledgers = cx.replay.lost_ledger.is_some()
                && cx.replay.reached().has_begun(phase::PROMOTE)
                && object.created_on > self.baseline.taken_at;
            let is_the_copy = is_stamped || Some(object.created_on) == known || is_a_lost_ledgers;
            is_the_copy && object.kind == Kind::IcebergTable && object.name != names.native
        });
        let stale = take(
            &|object| matches!(&self.baseline.shape.companion, Some(Companion::Stale(stale)) if stale == object),
        );

        let expected = "the native table that the baseline saw, this conversion's copy, or nothing";
        let mut mismatches: Vec<_> =
            found.iter().map(|it| Mismatch::new(&it.name, expected, it)).collect();
        if !mismatches.is_empty() {
            mismatches.extend(native.is_none().then(|| self.native_is_gone()));
            return Err(Error::Unidentified(mismatches));
        }
        let holder = match (&native, &copy) {
            (Some(native), _) if native.name == names.table => Holder::Native,
            (_, Some(copy)) if copy.name == names.table => Holder::Copy,
            _ => Holder::Nobody,
        };
        Ok(Places {
            holder,
            has_native: native.is_some(),
            native: native.map_or(names.native.clone(), |native| native.name),
            copy,
            has_stale_companion: stale.is_some(),
        })
    }

    /// The native table's name and the copy's, as they are now.
    pub async fn table_names(&self, cx: Context<'_>) -> Result<[ObjectName; 2]> {
        let Places { native, copy, .. } = self.places(cx).await?;
        let missing = || Mismatch::new(&self.names.iceberg, "this conversion's copy", "nothing");
        Ok([native, copy.ok_or_else(missing)?.name])
    }

    fn copy_created_on(&self, replay: &Replay) -> Result<Option<DateTime<Utc>>> {
        let adopted = self.adopted().map(|companion| companion.created_on);
        Ok(replay.captured(&COPY_CREATED_ON)?.or(adopted))
    }

    pub fn adopted(&self) -> Option<&Object> {
        match &self.baseline.shape.companion {
            Some(Companion::Adopted(object)) => Some(object),
            _ => None,
        }
    }

    fn native_to_name(&self) -> Rename<'_> {
        Rename { kind: Kind::Table, from: &self.names.native, to: &self.names.table }
    }

    fn copy_to_name(&self) -> Rename<'_> {
        Rename { kind: Kind::IcebergTable, from: &self.names.iceberg, to: &self.names.table }
    }

    pub fn promotion(&self) -> String {
        swap(&self.native_to_name().reversed(), &self.copy_to_name())
    }

    pub fn demotion(&self) -> String {
        swap(&self.copy_to_name().reversed(), &self.native_to_name())
    }
}

/// Gives the name to one of the two tables if a swap, in either direction, stopped between its two
/// renames. Until then readers have nothing to select from.
pub struct RestoreName(pub Iceberg);

#[async_trait]
impl Step for RestoreName {
    fn name(&self) -> StepName {
        named!("restore_name", "restore the name")
    }

    fn is_urgent(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (conversion, places) = (&self.0, self.0.places(cx).await?);
        // Until the promotion is confirmed, the native table gets the name back and the swap is
        // done again.
        let copy_is_the_truth =
            cx.replay.phase() != Phase::RollingBack && conversion.is_promoted(cx.replay)?;
        Ok(Probe::change(match (places.holder, copy_is_the_truth) {
            (Holder::Nobody, false) => Some(conversion.native_to_name().to_string()),
            (Holder::Nobody, true) => places.copy.map(|_| conversion.copy_to_name().to_string()),
            _ => None,
        }))
    }
}

/// Stops the run unless the tables are where the phase expects them. If the copy is gone before its
/// promotion, the run goes back to make it again.
pub struct Identify(pub Iceberg);

#[async_trait]
impl Step for Identify {
    fn name(&self) -> StepName {
        named!("identify", "identify the objects")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (conversion, phase, reached) = (&self.0, cx.replay.phase(), cx.replay.reached());
        let Places { holder, copy, .. } = conversion.places(cx).await?;
        let is_promoted = conversion.is_promoted(cx.replay)?;
        let expected = match holder {
            Holder::Copy if conversion.plan.promotes() && reached.has_begun(phase::PROMOTE) => {
                return Ok(Probe::Done);
            }
            Holder::Native if is_promoted && phase != Phase::RollingBack => {
                "the promoted Iceberg table"
            }
            Holder::Native
                if copy.is_none() && matches!(phase, Phase::Validate | phase::PROMOTE) =>
            {
                let reason = format!("{} is gone, so it is made again", conversion.names.iceberg);
                return Err(Error::GoBack { reason, at_once: true });
            }
            Holder::Native => return Ok(Probe::Done),
            Holder::Copy => "the native table",
            Holder::Nobody => {
                "the promoted Iceberg table; UNDROP it, or roll back to the native one"
            }
        };
        let found = match holder {
            Holder::Nobody => "nothing",
            Holder::Native => "the native table",
            Holder::Copy => "the Iceberg copy",
        };
        Err(Mismatch::new(&conversion.names.table, expected, found).into())
    }
}

pub struct HeldBy(pub Iceberg, pub Holder);

#[async_trait]
impl Condition for HeldBy {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        Ok(self.0.places(cx).await?.holder == self.1)
    }
}
