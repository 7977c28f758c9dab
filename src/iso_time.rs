//! Dates and times in ISO 8601.
//!
//! [`date`], [`time`], [`timestamp`] and [`instant`] each take one kind of value, with every field
//! at its full width, and only if microseconds hold it. They allocate nothing, as a load calls them
//! for every cell. [`lenient`] takes every date or timestamp that they do, and the looser ones that
//! Singer taps write.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, TimeDelta, Timelike};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// In a year that is not a leap year: before each month, and then in all.
const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
/// From the year 0.
const DAYS_BEFORE_1970: i32 = 719_528;
const MICROS_END: usize = "2027-01-09T22:00:00.000001".len();

/// `2027-01-09`, as days since 1970.
#[inline]
pub fn date(text: &[u8]) -> Option<i32> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let (year, month, day) = (digits(&[y1, y2, y3, y4])?, digits(&[m1, m2])?, digits(&[d1, d2])?);
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days_before = |month: u32| {
        Some(DAYS_BEFORE.get(month.checked_sub(1)? as usize)? + u32::from(is_leap && month > 2))
    };
    let of_year = days_before(month)? + day;
    let leap_days = year.div_ceil(4) - year.div_ceil(100) + year.div_ceil(400);
    (day > 0 && of_year <= days_before(month + 1)?)
        .then(|| (365 * year + leap_days + of_year - 1) as i32 - DAYS_BEFORE_1970)
}

/// `22:00`, `22:00:00` or `22:00:00.5`, as microseconds since midnight.
#[inline]
pub fn time(text: &[u8]) -> Option<i64> {
    let (hour, minute, second, fraction) = match *text {
        [h1, h2, b':', m1, m2] => ([h1, h2], [m1, m2], *b"00", &[][..]),
        [h1, h2, b':', m1, m2, b':', s1, s2] => ([h1, h2], [m1, m2], [s1, s2], &[][..]),
        [h1, h2, b':', m1, m2, b':', s1, s2, b'.', ref fraction @ ..] => {
            ([h1, h2], [m1, m2], [s1, s2], fraction)
        }
        _ => return None,
    };
    let clock = NaiveTime::from_hms_opt(digits(&hour)?, digits(&minute)?, digits(&second)?)?;
    let (kept, finer) = fraction.split_at(fraction.len().min(6));
    let micros = digits(kept)? * 10_u32.pow(6 - kept.len() as u32);
    let total =
        i64::from(clock.num_seconds_from_midnight()) * MICROS_PER_SECOND + i64::from(micros);
    finer.iter().all(|digit| *digit == b'0').then_some(total)
}

/// A date and a time with no offset, as microseconds since 1970.
#[inline]
pub fn timestamp(text: &[u8]) -> Option<i64> {
    let (day, [b'T' | b't' | b' ', clock @ ..]) = text.split_at_checked(10)? else { return None };
    Some(i64::from(date(day)?) * MICROS_PER_DAY + time(clock)?)
}

/// A timestamp with `Z`, `+01`, `+0100` or `+01:00`, as microseconds since 1970 in UTC.
#[inline]
pub fn instant(text: &[u8]) -> Option<i64> {
    let (local, seconds_ahead) = split_offset(text)?;
    Some(timestamp(local)? - i64::from(seconds_ahead) * MICROS_PER_SECOND)
}

#[inline]
fn split_offset(text: &[u8]) -> Option<(&[u8], i32)> {
    if let [utc @ .., b'Z' | b'z'] = text {
        return Some((utc, 0));
    }
    let (mut local, offset) = text.split_at(text.iter().rposition(|it| matches!(it, b'+' | b'-'))?);
    while let [before @ .., b' '] = local {
        local = before;
    }
    let (sign, hours, minutes) = match *offset {
        [sign, h1, h2] => (sign, [h1, h2], *b"00"),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => (sign, [h1, h2], [m1, m2]),
        _ => return None,
    };
    let offset = NaiveTime::from_hms_opt(digits(&hours)?, digits(&minutes)?, 0)?;
    let seconds = offset.num_seconds_from_midnight() as i32;
    Some((local, if sign == b'+' { seconds } else { -seconds }))
}

/// What [`timestamp`] or [`instant`] takes, with a fraction of any length.
fn with_offset(text: &[u8]) -> Option<DateTime<FixedOffset>> {
    let (local, seconds_ahead) = split_offset(text).unwrap_or((text, 0));
    let (to_micros, finer) = local.split_at_checked(MICROS_END).unwrap_or((local, &[]));
    let nanos =
        digits(&[finer, b"000"].concat()[..3]).filter(|_| finer.iter().all(u8::is_ascii_digit))?;
    let at = DateTime::from_timestamp_micros(timestamp(to_micros)?)?.naive_utc();
    let at = at + TimeDelta::nanoseconds(nanos.into());
    at.and_local_timezone(FixedOffset::east_opt(seconds_ahead)?).single()
}

/// A date or a timestamp, in the years 1 to 9999. With no offset it is in UTC.
///
/// Digits finer than nanoseconds are dropped, which [`fraction_digits`] shows. A leap second is
/// refused, as Snowflake has none.
pub fn lenient(text: &str) -> Option<DateTime<FixedOffset>> {
    let loosely = || text.parse().or_else(|_| format!("{text}Z").parse()).ok();
    let midnight =
        || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc().into());
    let at: DateTime<FixedOffset> =
        with_offset(text.as_bytes()).or_else(loosely).or_else(midnight)?;
    // chrono would read 01-02-03 as a day in the year 1.
    let has_full_year = text.find('-') == Some(4);
    let is_in_range = (1..=9999).contains(&at.naive_utc().year());
    (has_full_year && is_in_range && at.nanosecond() < 1_000_000_000).then_some(at)
}

/// How many digits of a second `text` has, leaving out the zeros at their end.
pub fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once('.').map_or("", |(_, rest)| rest);
    let fraction = fraction.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    fraction.trim_end_matches('0').len()
}

#[inline]
fn digits(text: &[u8]) -> Option<u32> {
    text.iter().try_fold(0, |sum, byte| Some(sum * 10 + char::from(*byte).to_digit(10)?))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const HOUR: i64 = 3_600 * MICROS_PER_SECOND;

    #[rstest]
    #[case("1970-01-02", Some(1))]
    #[case("1969-12-31", Some(-1))]
    #[case("1970-1-2", None)]
    #[case("1970-02-30", None)]
    fn a_date_is_days(#[case] text: &str, #[case] days: Option<i32>) {
        assert_eq!(date(text.as_bytes()), days);
    }

    #[test]
    fn every_date_is_the_calendars() {
        for year in (0..=4).chain(1896..=2004).chain([2100, 9999]) {
            for (month, day) in (0..=13).flat_map(|month| (0..=32).map(move |day| (month, day))) {
                let expected =
                    NaiveDate::from_ymd_opt(year, month, day).map(|it| it.to_epoch_days());
                assert_eq!(date(format!("{year:04}-{month:02}-{day:02}").as_bytes()), expected);
            }
        }
    }

    #[rstest]
    #[case("01:00", Some(HOUR))]
    #[case("00:00:00.5", Some(500_000))]
    #[case("00:00:00.000001000", Some(1))]
    #[case("00:00:00.0000001", None)]
    #[case("23:59:60", None)]
    fn a_time_is_whole_microseconds(#[case] text: &str, #[case] micros: Option<i64>) {
        assert_eq!(time(text.as_bytes()), micros);
    }

    #[rstest]
    #[case("1970-01-01T01:00:00Z", None, Some(HOUR), Some(HOUR))]
    #[case("1970-01-01 01:00:00 -01:00", None, Some(2 * HOUR), Some(2 * HOUR))]
    #[case("1970-01-01T01:00:00", Some(HOUR), None, Some(HOUR))]
    #[case("1970-01-01T01:00", Some(HOUR), None, Some(HOUR))]
    #[case("1970-01-01T01:00+01", None, Some(0), Some(0))]
    #[case("1970-01-01 01:00:00.0000019+01", None, None, Some(1))]
    #[case("1970-1-1 1:00:00 UTC", None, None, Some(HOUR))]
    #[case("1970-01-01", None, None, Some(0))]
    #[case("70-01-01", None, None, None)]
    #[case("1970-01-01T23:59:60Z", None, None, None)]
    fn each_reader_takes_its_own_spellings(
        #[case] text: &str,
        #[case] as_timestamp: Option<i64>,
        #[case] as_instant: Option<i64>,
        #[case] leniently: Option<i64>,
    ) {
        assert_eq!(timestamp(text.as_bytes()), as_timestamp);
        assert_eq!(instant(text.as_bytes()), as_instant);
        assert_eq!(lenient(text).map(|at| at.timestamp_micros()), leniently);
    }

    #[rstest]
    #[case("22:00:00", 0)]
    #[case("22:00:00.120+01:00", 2)]
    #[case("22:00:00.0000000001Z", 10)]
    fn a_fraction_is_counted_as_written(#[case] text: &str, #[case] count: usize) {
        assert_eq!(fraction_digits(text), count);
    }
}
