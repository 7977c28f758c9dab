//! The plainest spellings of JSON's scalars, which most values have, read without the parser.
//!
//! Each function takes text that starts with a value, and gives the value and the text after it.
//! It gives None for anything else, valid or not, which the parser then reads.

/// So many digits always fit 64 bits.
const MOST_INTEGER_DIGITS: usize = 18;
/// A double holds these exactly, and any whole number of no more digits. So one division of the
/// two gives the nearest double.
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

#[inline(always)]
pub fn integer(text: &[u8]) -> Option<(i64, &[u8])> {
    let (is_negative, size, count, rest) = whole_part(text)?;
    let is_plain =
        count <= MOST_INTEGER_DIGITS && !matches!(rest.first(), Some(b'.' | b'e' | b'E'));
    is_plain.then(|| (if is_negative { -size } else { size }, rest))
}

#[inline]
pub fn double(text: &[u8]) -> Option<(f64, &[u8])> {
    let (is_negative, whole, count, rest) = whole_part(text)?;
    let (units, places, rest) = match rest {
        [b'.', fraction @ ..] => {
            Some(digits(whole, fraction)).filter(|(_, places, _)| *places > 0)?
        }
        _ => (whole, 0, rest),
    };
    if count + places >= POWERS_OF_TEN.len() || matches!(rest.first(), Some(b'e' | b'E')) {
        return None;
    }
    let size = units as f64 / POWERS_OF_TEN[places];
    Some((if is_negative { -size } else { size }, rest))
}

/// The sign, the value of the digits before any point, their count, and the text after them.
#[inline]
fn whole_part(text: &[u8]) -> Option<(bool, i64, usize, &[u8])> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (size, count, rest) = digits(0, unsigned);
    let is_valid = count == 1 || count > 1 && unsigned[0] != b'0';
    is_valid.then_some((unsigned.len() < text.len(), size, count, rest))
}

/// Adds the leading digits to the end of `value`, which is meaningless if they are too many.
#[inline]
fn digits(mut value: i64, text: &[u8]) -> (i64, usize, &[u8]) {
    let mut rest = text;
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (value, rest) = (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), after);
    }
    (value, text.len() - rest.len(), rest)
}

#[inline]
pub fn boolean(text: &[u8]) -> Option<(bool, &[u8])> {
    let truth = || text.strip_prefix(b"true").map(|rest| (true, rest));
    text.strip_prefix(b"false").map(|rest| (false, rest)).or_else(truth)
}

/// ASCII with no escape, without its quotes. It is read eight bytes at a time.
#[inline(always)]
pub fn string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);
    let inside = text.strip_prefix(b"\"")?;
    let mut length = 0;
    for word in inside.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)) {
        // Each of these sets the top bit of the first byte that it finds.
        let below = |word: u64, limit: u8| word.wrapping_sub(EACH_BYTE * u64::from(limit));
        let equal = |byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
        let found = (word | below(word, b' ') | equal(b'"') | equal(b'\\')) & (EACH_BYTE << 7);
        if found != 0 {
            let (content, rest) = inside.split_at(length + found.trailing_zeros() as usize / 8);
            return Some((content, rest.strip_prefix(b"\"")?));
        }
        length += 8;
    }
    length +=
        inside[length..].iter().take_while(|it| matches!(it, b'#'..=b'[' | b']'..=b'~')).count();
    let (content, rest) = inside.split_at(length);
    Some((content, rest.strip_prefix(b"\"")?))
}

/// Like `strip_prefix`, which calls `memcmp`, but quicker for the length of a key.
#[inline]
pub fn after<'a>(prefix: &[u8], text: &'a [u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    let is_same = match prefix.len() {
        8..=16 => {
            start.first_chunk::<8>() == prefix.first_chunk()
                && start.last_chunk::<8>() == prefix.last_chunk()
        }
        4..8 => {
            start.first_chunk::<4>() == prefix.first_chunk()
                && start.last_chunk::<4>() == prefix.last_chunk()
        }
        _ => start == prefix,
    };
    is_same.then_some(rest)
}
