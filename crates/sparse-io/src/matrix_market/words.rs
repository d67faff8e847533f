//! The words of one line, and the numbers they spell.

use crate::Fault;
use crate::error::quote;
use crate::fit::{Fit, GAPS_FROM};
use crate::scalars::nan;

/// The words before any comment.
pub(super) struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    pub(super) fn new(line: &'a [u8]) -> Self {
        Self(line)
    }

    /// Checks that no word is left.
    pub(super) fn finish(mut self, expected: &'static str) -> Result<(), Fault> {
        self.next().map_or(Ok(()), |word| Err(Fault::unexpected(expected, word)))
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let text = self.0.trim_ascii_start();
        let end = text.iter().position(|&byte| byte.is_ascii_whitespace() || byte == b'%');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}

pub(super) fn whole_number(word: &[u8], expected: &'static str) -> Result<u128, Fault> {
    let number = str::from_utf8(word).ok().and_then(|word| word.parse().ok());
    number.ok_or_else(|| not_a_number(word, expected))
}

/// Parses a C or Fortran number.
pub(crate) fn value(word: &[u8], must_be_whole: bool, fit: Fit) -> Result<f64, Fault> {
    let value: f64 = fast_float2::parse(word)
        .or_else(|_| fast_float2::parse(with_c_exponent(word)))
        .or_else(|_| nan_with_payload(word).ok_or_else(|| not_a_number(word, "a value")))?;
    let overflows = value.is_infinite() && word.iter().any(u8::is_ascii_digit);
    let is_rounded = fit.is_exact()
        && value.abs() >= GAPS_FROM
        && significant_digits(word) != significant_digits(format!("{value:.0}").as_bytes());
    if overflows || is_rounded || !fit.admits(value) {
        return Err(fit.refuse(quote(word)));
    }
    if must_be_whole && value.fract() != 0.0 {
        return Err(Fault::unexpected("an integer, as the banner says", word));
    }
    Ok(value)
}

/// A number's digits without the sign, point, exponent and outer zeros.
fn significant_digits(number: &[u8]) -> String {
    let unsigned = number.iter().skip_while(|byte| b"+-".contains(byte));
    let mantissa = unsigned.filter(|&&byte| byte != b'.').take_while(|byte| byte.is_ascii_digit());
    mantissa.map(|&digit| char::from(digit)).collect::<String>().trim_matches('0').to_owned()
}

/// C's `nan(...)`. A hexadecimal number between the brackets is the mantissa.
fn nan_with_payload(word: &[u8]) -> Option<f64> {
    let (name, payload) = str::from_utf8(word).ok()?.strip_suffix(')')?.split_once('(')?;
    let plain = name.parse::<f64>().ok().filter(|value| value.is_nan())?;
    let mantissa = payload.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let mantissa = mantissa.filter(|mantissa| (1..1 << 52).contains(mantissa));
    Some(mantissa.map_or(plain, |mantissa| nan(name.starts_with('-'), mantissa)))
}

/// Fortran marks an exponent with D or Q, and leaves the letter out before three digits.
fn with_c_exponent(word: &[u8]) -> Vec<u8> {
    let mut word = word.to_vec();
    if let Some(letter) = word.iter_mut().find(|byte| b"dDqQ".contains(byte)) {
        *letter = b'e';
    } else if matches!(word[..], [.., b'+' | b'-', _, _, _]) && word.contains(&b'.') {
        word.insert(word.len() - 4, b'e');
    }
    word
}

fn not_a_number(word: &[u8], expected: &'static str) -> Fault {
    if word.contains(&b',') {
        Fault::Comma { found: quote(word) }
    } else {
        Fault::unexpected(expected, word)
    }
}
