//! Recognizes the kinds of value that published lists contain.

use std::net::IpAddr;

/// The number of hexadecimal digits in the shortest common digest, MD5's.
const MIN_DIGEST_LEN: usize = 32;

/// Iterates over the parts of `line` that ASCII whitespace separates.
pub fn split_tokens(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|token| !token.is_empty())
}

/// Parses an IP address. Ignores a zone, as in `fe80::1%lo0`.
pub fn parse_address(token: &[u8]) -> Option<IpAddr> {
    let address = token.split(|byte| *byte == b'%').next()?;
    str::from_utf8(address).ok()?.parse().ok()
}

/// Returns true for an address with which a hosts file blocks a name. `0` is short for `0.0.0.0`.
pub fn is_sinkhole_address(token: &[u8]) -> bool {
    token == b"0"
        || parse_address(token)
            .is_some_and(|address| address.is_unspecified() || address.is_loopback())
}

/// Returns true if `token` has only a hostname's characters, including international ones, and is not
/// a number or an address.
pub fn is_hostname(token: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    !token.starts_with(b".")
        && token.iter().any(is_letter)
        && token
            .iter()
            .all(|byte| is_letter(byte) || matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'_'))
}

/// Returns true for a hostname with at least two labels, the last of which is not a number.
pub fn is_domain(token: &[u8]) -> bool {
    let mut labels = token.rsplit(|byte| *byte == b'.');
    is_hostname(token) && labels.next().is_some_and(is_hostname) && labels.next().is_some()
}

pub fn is_digest(token: &[u8]) -> bool {
    token.len() >= MIN_DIGEST_LEN && token.iter().all(u8::is_ascii_hexdigit)
}

/// Returns true for an unsigned decimal number, such as a count or a score.
pub fn is_number(token: &[u8]) -> bool {
    token.first().is_some_and(u8::is_ascii_digit)
        && token
            .splitn(2, |byte| *byte == b'.')
            .flatten()
            .all(u8::is_ascii_digit)
}
