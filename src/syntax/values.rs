//! Parsers for single arguments. The messages that start with "bad" are RedisBloom's, and clients
//! compare them exactly.

use bloomgate_filter::embed::{validate_capacity, validate_expansion, validate_fp_rate};

use crate::error::{Error, Result};

/// Returns true if `arg` is `keyword`, ignoring ASCII case.
#[inline]
pub fn is_keyword(arg: impl AsRef<[u8]>, keyword: &str) -> bool {
    arg.as_ref().eq_ignore_ascii_case(keyword.as_bytes())
}

/// Parses an integer in the server's format: no plus sign, spaces or leading zeros.
pub fn parse_integer(arg: &[u8]) -> Option<i64> {
    let is_canonical = matches!(arg, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    if !is_canonical {
        return None;
    }
    str::from_utf8(arg).ok()?.parse().ok()
}

/// Parses a non-negative integer. The error states `requirement`.
pub fn parse_unsigned(arg: &[u8], requirement: &str) -> Result<u64> {
    parse_in_range(arg, 0, i64::MAX, requirement)
}

/// Parses an integer in `min..=max`, where `min` is non-negative. The error states `requirement`.
pub fn parse_in_range(arg: &[u8], min: i64, max: i64, requirement: &str) -> Result<u64> {
    match parse_integer(arg) {
        Some(number) if (min..=max).contains(&number) => Ok(number as u64),
        _ => Err(Error::from_invalid_value(requirement, arg)),
    }
}

/// Splits `numkeys key [key ...] item [item ...]` into the keys and the items.
pub fn split_counted_keys<A: AsRef<[u8]>>(args: &[A]) -> Result<(&[A], &[A])> {
    let (count_arg, rest) = args.split_first().ok_or(Error::WrongArity)?;
    let requirement = "numkeys must be at least 1, and leave at least one argument for an item";
    let key_count = parse_in_range(count_arg.as_ref(), 1, rest.len() as i64 - 1, requirement)?;
    Ok(rest.split_at(key_count as usize))
}

/// Parses a finite number, and rejects one that underflows to zero.
fn parse_float(arg: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(arg).ok()?.parse().ok()?;
    let is_literal_zero = || !arg.iter().any(|byte| matches!(byte, b'1'..=b'9'));
    (number.is_finite() && (number != 0.0 || is_literal_zero())).then_some(number)
}

/// Parses a number strictly between 0 and 1.
pub fn parse_probability(arg: &[u8]) -> Option<f64> {
    parse_float(arg).filter(|number| *number > 0.0 && *number < 1.0)
}

pub fn parse_fp_rate(arg: &[u8]) -> Result<f64> {
    let fp_rate = parse_float(arg).ok_or("bad error rate")?;
    Ok(validate_fp_rate(fp_rate)?)
}

pub fn parse_capacity(arg: &[u8]) -> Result<u64> {
    let number = parse_integer(arg).ok_or_else(|| {
        let has_exponent = arg.iter().any(|byte| matches!(byte, b'e' | b'E'));
        if has_exponent && parse_float(arg).is_some() {
            "bad capacity: write it in plain digits, with no exponent"
        } else {
            "bad capacity"
        }
    })?;
    Ok(validate_capacity(number)?)
}

pub fn parse_expansion(arg: &[u8]) -> Result<u32> {
    let number = parse_integer(arg).ok_or("bad expansion")?;
    Ok(validate_expansion(number)?)
}

pub fn parse_bucket_size(arg: &[u8]) -> Result<u8> {
    parse_in_range(
        arg,
        1,
        u8::MAX.into(),
        "the bucket size must be from 1 to 255",
    )
    .map(|bucket_size| bucket_size as u8)
}

pub fn parse_max_iterations(arg: &[u8]) -> Result<u16> {
    parse_in_range(
        arg,
        1,
        u16::MAX.into(),
        "the maximum iteration count must be from 1 to 65535",
    )
    .map(|max_iterations| max_iterations as u16)
}
