//! What the table would hold if cutover had never run. It uses nothing of the controller's.

use std::collections::{BTreeMap, BTreeSet};

/// A serial's own item, which no other row has.
pub const OWN_ITEMS: u64 = 1000;

/// An item and a serial.
pub type Row = (u64, u64);

/// How often a row may be in the table once all has come to rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Times {
    Never,
    Once,
    /// A name that was used again within two weeks: a pipe ignores it, but a new pipe does not. Or an
    /// erased row, of whose file the operator was told as below.
    AtMostOnce,
    /// The operator was told that a late notification might load it again.
    OnceOrTwice,
}

/// One version of a file, or one `INSERT`.
#[derive(Debug)]
pub struct Delivery {
    /// Empty for an `INSERT`.
    pub url: String,
    pub rows: BTreeMap<Row, Times>,
    /// The minute at which its rows were first seen in the table.
    pub seen_at: Option<u64>,
}

pub struct Model {
    pub minute: u64,
    /// By serial.
    pub deliveries: Vec<Delivery>,
    pub readers: BTreeSet<&'static str>,
    pub revoked: BTreeSet<&'static str>,
    pub owner: &'static str,
    pub comment: Option<String>,
}

impl Model {
    pub fn new() -> Self {
        Self {
            minute: 0,
            deliveries: Vec::new(),
            readers: BTreeSet::from(["ANALYST", "FINANCE"]),
            revoked: BTreeSet::new(),
            owner: "LOADER",
            comment: None,
        }
    }

    /// The rows of the next delivery: one of its own and, for every other one, an update to item 0.
    pub fn next_rows(&self) -> Vec<Row> {
        let serial = self.deliveries.len() as u64;
        let update = serial.is_multiple_of(2).then_some((0, serial));
        [(OWN_ITEMS + serial, serial)].into_iter().chain(update).collect()
    }

    pub fn deliver(&mut self, url: String, rows: &[Row], times: Times) {
        let rows = rows.iter().map(|row| (*row, times)).collect();
        self.deliveries.push(Delivery { url, rows, seen_at: None });
    }

    pub fn expect(&mut self, row: Row, times: Times) {
        self.deliveries[row.1 as usize].rows.insert(row, times);
    }

    /// Whether the file that is at `url` now should be loaded, and has not been.
    pub fn is_owed(&self, url: &str) -> bool {
        let latest = self.deliveries.iter().rfind(|delivery| delivery.url == url);
        latest
            .is_some_and(|it| it.seen_at.is_none() && it.rows.values().any(|it| *it == Times::Once))
    }

    pub fn note_what_is_stored(&mut self, stored: &[Row]) {
        for (_, serial) in stored {
            self.deliveries[*serial as usize].seen_at.get_or_insert(self.minute);
        }
    }

    /// The first row that is stored too often or, once all is `at_rest`, too seldom.
    pub fn fault_in(&self, stored: &[Row], at_rest: bool) -> Option<(&'static str, String)> {
        self.deliveries.iter().find_map(|delivery| {
            delivery.rows.iter().find_map(|(row, times)| {
                let rule = match (times, stored.iter().filter(|it| *it == row).count()) {
                    (Times::Never, 1..) if delivery.seen_at.is_some() => "an erased row is back",
                    (Times::Never, 1..) => "a file that is not the pipe's is loaded",
                    (Times::Once | Times::AtMostOnce, 2..) | (_, 3..) => "a row is doubled",
                    (Times::Once | Times::OnceOrTwice, 0) if at_rest => "a row is lost",
                    _ => return None,
                };
                Some((rule, format!("{row:?} of `{}`", delivery.url)))
            })
        })
    }
}

/// The row with the highest serial of each item, in order.
pub fn winners(stored: &[Row]) -> Vec<Row> {
    let mut sorted = stored.to_vec();
    sorted.sort_unstable();
    sorted.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect()
}
