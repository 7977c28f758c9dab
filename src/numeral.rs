//! A number as a document has it, and whether a type can hold every digit.

use std::fmt::LowerExp;
use std::str::FromStr;

/// `digits` times ten to the power of `exponent`. Equal numbers are equal here.
#[derive(PartialEq)]
pub struct Numeral {
    is_negative: bool,
    /// With no zero at either end, and so empty for zero.
    digits: String,
    exponent: i64,
}

impl Numeral {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = [whole, fraction].concat();
        if written.is_empty() || !written.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let zeros = written.len() - written.trim_end_matches('0').len();
        let exponent =
            i64::from(exponent.parse::<i32>().ok()?) + zeros as i64 - fraction.len() as i64;
        let digits = written.trim_matches('0').to_owned();
        Some(match digits.is_empty() {
            true => Self { is_negative: false, digits, exponent: 0 },
            false => Self { is_negative: text.starts_with('-'), digits, exponent },
        })
    }

    /// How many digits follow the point.
    pub fn scale(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// How many digits come before the point.
    pub fn whole_digits(&self) -> i64 {
        (self.digits.len() as i64 + self.exponent).max(0)
    }

    fn fits(&self, precision: i64, scale: i64) -> bool {
        self.scale() <= scale && self.whole_digits() <= precision - scale
    }

    /// To `scale` places, a half away from zero. None if over 38 digits would be left.
    pub fn rounded(&self, scale: i64) -> Option<Self> {
        let dropped = (self.scale() - scale).max(0);
        let (kept, rest) = match usize::try_from(self.digits.len() as i64 - dropped) {
            Ok(length) => self.digits.split_at(length),
            Err(_) => ("", ""),
        };
        let units = format!("0{kept}").parse::<i128>().ok()?.checked_add((rest >= "5").into())?;
        Self::parse(&format!("{}{units}e{}", self.sign(), self.exponent + dropped))
    }

    /// Without an exponent, if `NUMBER(precision, scale)` holds it.
    pub fn as_decimal(&self, precision: i64, scale: i64) -> Option<String> {
        if !self.fits(precision, scale) {
            return None;
        }
        let places = self.scale() as usize;
        let digits = self.digits.clone() + &"0".repeat(self.exponent.max(0) as usize);
        let padded = format!("{digits:0>width$}", width = places + 1);
        let (whole, fraction) = padded.split_at(padded.len() - places);
        let point = if places > 0 { "." } else { "" };
        Some(format!("{}{whole}{point}{fraction}", self.sign()))
    }

    /// In units of the last place of such a type, if that holds it.
    pub fn as_units(&self, precision: i64, scale: i64) -> Option<i128> {
        if !self.fits(precision, scale) {
            return None;
        }
        let digits: i128 = if self.digits.is_empty() { 0 } else { self.digits.parse().ok()? };
        let units = digits.checked_mul(10_i128.checked_pow((self.exponent + scale) as u32)?)?;
        Some(if self.is_negative { -units } else { units })
    }

    /// Few decimals are exact in binary, so the nearest float will do if it prints as these digits.
    pub fn as_float<T: FromStr + LowerExp>(&self) -> Option<T> {
        let float: T = format!("{}0{}e{}", self.sign(), self.digits, self.exponent).parse().ok()?;
        let is_same = |text: String| Self::parse(&text).as_ref() == Some(self);
        // Some writers print more digits than the shortest form has, as in 0.10000000000000001.
        let places = Some(self.digits.len().saturating_sub(1)).filter(|it| *it < 800);
        (is_same(format!("{float:e}")) || is_same(format!("{float:.*e}", places?))).then_some(float)
    }

    fn sign(&self) -> &'static str {
        if self.is_negative { "-" } else { "" }
    }
}
