//! Sharding: the keys of a sharded filter, and the shard that each item belongs to.
//!
//! Shard `i` of `n` is stored at the key `KEY:i/n`, so a client with a different `n` finds no key.
//! `KEY` itself contains the manifest, the string `bloomgate shards n [nocase]`, which prevents
//! clients from creating or querying an unsharded filter there.
//!
//! Stored filters depend on the routing, the key names and the manifest, so none of them may
//! change.

use std::fmt;
use std::num::NonZeroU16;

const MANIFEST_PREFIX: &str = "bloomgate shards ";
/// A client that does not know this suffix cannot parse the count, and so does not misroute items.
const NOCASE_SUFFIX: &str = " nocase";

/// How items are assigned to shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routing {
    /// 1 for an unsharded filter. It must not be 0.
    pub shard_count: usize,
    /// True if the filter ignores case, so that all spellings of an item need the same shard.
    pub ignores_case: bool,
}

impl Routing {
    pub const UNSHARDED: Self = Self {
        shard_count: 1,
        ignores_case: false,
    };

    /// Returns the index of the shard that stores `item`: its CRC-32 (IEEE) modulo `shard_count`.
    #[inline(always)]
    pub fn route_item(self, item: &[u8]) -> usize {
        if self.shard_count == 1 {
            0
        } else {
            self.route_by_checksum(item)
        }
    }

    fn route_by_checksum(self, item: &[u8]) -> usize {
        let checksum = if self.ignores_case && item.iter().any(u8::is_ascii_uppercase) {
            crc32fast::hash(&item.to_ascii_lowercase())
        } else {
            crc32fast::hash(item)
        };
        (checksum % self.shard_count as u32) as usize
    }
}

/// Returns the keys that store the filter `key`, by shard index. If `shard_count` is `None`, the
/// filter is unsharded, and `key` is the only one.
pub fn list_shard_keys(key: &str, shard_count: Option<NonZeroU16>) -> Vec<String> {
    match shard_count {
        Some(shard_count) => (0..shard_count.get())
            .map(|shard_index| format!("{key}:{shard_index}/{shard_count}"))
            .collect(),
        None => vec![key.to_owned()],
    }
}

/// Returns `KEY` and `n` if `shard_key` has the form `KEY:i/n` with `i < n`.
pub fn parse_shard_key(shard_key: &str) -> Option<(&str, NonZeroU16)> {
    let (key, suffix) = shard_key.rsplit_once(':')?;
    let (shard_index, shard_count) = suffix.split_once('/')?;
    let shard_index: u16 = shard_index.parse().ok()?;
    let shard_count: NonZeroU16 = shard_count.parse().ok()?;
    (shard_index < shard_count.get()).then_some((key, shard_count))
}

/// The value at a sharded filter's own key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub shard_count: NonZeroU16,
    pub ignores_case: bool,
}

impl Manifest {
    /// Returns `None` unless the string `value` is a manifest.
    pub fn parse(value: &[u8]) -> Option<Self> {
        let text = str::from_utf8(value).ok()?.strip_prefix(MANIFEST_PREFIX)?;
        let count_text = text.strip_suffix(NOCASE_SUFFIX);
        Some(Self {
            shard_count: count_text.unwrap_or(text).parse().ok()?,
            ignores_case: count_text.is_some(),
        })
    }

    pub fn to_routing(self) -> Routing {
        Routing {
            shard_count: self.shard_count.get().into(),
            ignores_case: self.ignores_case,
        }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let suffix = if self.ignores_case { NOCASE_SUFFIX } else { "" };
        write!(formatter, "{MANIFEST_PREFIX}{}{suffix}", self.shard_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE_SHARDS: NonZeroU16 = NonZeroU16::new(3).unwrap();

    /// The expected values are Python's `zlib.crc32(item) % shard_count`.
    #[test]
    fn routing_matches_pinned_shard_indices() {
        let cases: [(&[u8], [usize; 5]); 5] = [
            (b"", [0, 0, 0, 0, 0]),
            (b"a", [0, 0, 3, 907, 42747]),
            (b"123456789", [0, 2, 6, 262, 1307]),
            (b"ada@example.com", [0, 0, 0, 112, 23997]),
            (b"\xff\0\n", [0, 0, 1, 457, 42477]),
        ];
        for (item, expected) in cases {
            for (item, ignores_case) in [(item.to_vec(), false), (item.to_ascii_uppercase(), true)]
            {
                let actual = [1, 3, 8, 1_000, 65_535].map(|shard_count| {
                    Routing {
                        shard_count,
                        ignores_case,
                    }
                    .route_item(&item)
                });
                assert_eq!(actual, expected, "{}", item.escape_ascii());
            }
        }
    }

    #[test]
    fn shard_keys_contain_index_and_count() {
        assert_eq!(list_shard_keys("ids", None), ["ids"]);
        assert_eq!(list_shard_keys("ids", NonZeroU16::new(1)), ["ids:0/1"]);
        let keys = list_shard_keys("a:b", Some(THREE_SHARDS));
        assert_eq!(keys, ["a:b:0/3", "a:b:1/3", "a:b:2/3"]);
        for key in &keys {
            assert_eq!(parse_shard_key(key), Some(("a:b", THREE_SHARDS)));
        }
    }

    #[test]
    fn malformed_shard_keys_are_rejected() {
        for key in [
            "ids",
            "ids:1",
            "ids:3/3",
            "ids:0/0",
            "ids:x/3",
            "ids:0/65536",
        ] {
            assert_eq!(parse_shard_key(key), None, "{key}");
        }
    }

    #[test]
    fn manifest_matches_pinned_text() {
        for (text, ignores_case) in [
            ("bloomgate shards 3", false),
            ("bloomgate shards 3 nocase", true),
        ] {
            let manifest = Manifest {
                shard_count: THREE_SHARDS,
                ignores_case,
            };
            assert_eq!(manifest.to_string(), text);
            assert_eq!(Manifest::parse(text.as_bytes()), Some(manifest));
        }
    }

    #[test]
    fn malformed_manifests_are_rejected() {
        let values: [&[u8]; 4] = [b"3", b"bloomgate shards 0", b"bloomgate shards 3 ", b"\xff"];
        for value in values {
            assert_eq!(Manifest::parse(value), None, "{}", value.escape_ascii());
        }
    }
}
