//! The blocklist syntaxes of Adblock Plus and dnsmasq.

use memchr::{memchr, memmem, memrchr};

use crate::formats::tokens::{is_domain, split_tokens};

/// The separators of rules that hide a page's elements, or inject into it.
const COSMETIC_SEPARATORS: [&[u8]; 8] = [
    b"##", b"#@#", b"#?#", b"#$#", b"#%#", b"#@?#", b"#@$#", b"#@%#",
];
/// The dnsmasq options whose value starts with a list of domains.
const DNSMASQ_PREFIXES: [&[u8]; 5] = [
    b"address=/",
    b"server=/",
    b"local=/",
    b"ipset=/",
    b"nftset=/",
];

pub fn is_adblock_header(line: &[u8]) -> bool {
    line.starts_with(b"[Adblock") || line.starts_with(b"! Title:")
}

/// Returns `None` unless `line` has syntax that only Adblock uses. The inner value is the hostname,
/// if the rule blocks a whole host.
pub fn parse_adblock_rule(line: &[u8]) -> Option<Option<&[u8]>> {
    match line {
        [b'|', b'|', pattern @ ..] => Some(parse_host_pattern(pattern)),
        [b'|' | b'/', ..] | [b'@', b'@', ..] => Some(None),
        _ => is_cosmetic_rule(line).then_some(None),
    }
}

/// Parses `host^`, with an optional anchor `|` and options after `$`. Without the separator `^`,
/// the pattern is a prefix, which still matches the domain that it spells.
fn parse_host_pattern(pattern: &[u8]) -> Option<&[u8]> {
    let mut parts = pattern.splitn(2, |byte| *byte == b'$');
    let host = match parts.next()?.trim_suffix(b"|") {
        [host @ .., b'^'] => host,
        prefix => Some(prefix).filter(|prefix| is_domain(prefix))?,
    };
    // This option cancels another rule.
    let is_cancellation = parts
        .next()
        .is_some_and(|options| memmem::find(options, b"badfilter").is_some());
    super::parse_host(host).filter(|_| !is_cancellation)
}

/// Returns true for a line such as `a.example##.banner`, which a hosts file would read as a hostname
/// with a comment.
fn is_cosmetic_rule(line: &[u8]) -> bool {
    let Some(offset) = memchr(b'#', line) else {
        return false;
    };
    let (domains, remainder) = line.split_at(offset);
    let has_selector = |separator: &&[u8]| {
        let selector = remainder.strip_prefix(*separator);
        selector.is_some_and(|selector| !matches!(selector, [] | [b' ' | b'\t' | b'#', ..]))
    };
    !domains.iter().any(u8::is_ascii_whitespace) && COSMETIC_SEPARATORS.iter().any(has_selector)
}

/// Returns the domains of a line such as `address=/a.example/b.example/0.0.0.0`, without the
/// wildcard `#` and the empty domain.
pub fn parse_dnsmasq_line(line: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let option = split_tokens(line).next()?;
    let mut prefixes = DNSMASQ_PREFIXES.iter();
    let value = prefixes.find_map(|prefix| option.strip_prefix(*prefix))?;
    let domains = &value[..memrchr(b'/', value).unwrap_or(value.len())];
    Some(
        domains
            .split(|byte| *byte == b'/')
            .filter(|domain| !matches!(domain, [] | [b'#'])),
    )
}
