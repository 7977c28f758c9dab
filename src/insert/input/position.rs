//! How far a load has read, in a form that tells its documents from others.

use twox_hash::XxHash3_64;

/// The digests are of the documents alone, without the separators and white space between them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub documents: u64,
    pub digest: u64,
    /// Of the first document, so that another feed is known before much of it has been read.
    pub first_digest: u64,
}

impl Position {
    pub fn advance(&mut self, document: &[u8]) {
        self.digest = XxHash3_64::oneshot_with_seed(self.digest, document);
        self.documents += 1;
        if self.documents == 1 {
            self.first_digest = self.digest;
        }
    }

    pub fn may_lead_to(&self, later: &Self) -> bool {
        self.first_digest == later.first_digest
            && (self.documents < later.documents || self == later)
    }
}
