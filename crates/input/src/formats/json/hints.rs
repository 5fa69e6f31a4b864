//! Explains why a JSON record has no item, and lists the paths that the options could select.

use jiter::{Jiter, JiterError, Peek};

use super::syntax::create_jiter;
use crate::quoting::quote_list;

/// An object at a longer path is skipped, which bounds the recursion depth.
const MAX_PATH_BYTES: usize = 100;
/// The number of paths that are collected of each kind. One more than a message lists.
const MAX_PATH_COUNT: usize = 31;

#[derive(Default)]
struct RecordPaths {
    scalars: Vec<String>,
    arrays: Vec<String>,
}

/// Returns the error reason for a `record` that has no scalar at `field_path`.
#[cold]
pub fn describe_missing_item(
    record: &[u8],
    field_path: Option<&String>,
    has_container: bool,
    is_top_level: bool,
) -> String {
    let mut paths = RecordPaths::default();
    // `record` has already been parsed successfully, so this cannot fail.
    _ = paths.collect_from(&mut create_jiter(record), "");
    let problem = match field_path {
        None => "is not a scalar value, so select a field with --field".to_owned(),
        Some(path) if has_container => format!("has an array or an object as {path:?}"),
        Some(path) => format!("has no field {path:?}"),
    };
    let fields = match &paths.scalars[..] {
        [] => "it has no field with a scalar value".to_owned(),
        scalars => format!("its fields are {}", quote_list(scalars)),
    };
    let arrays = match &paths.arrays[..] {
        [] => String::new(),
        arrays if is_top_level => format!(
            "; to read an array's elements as the records, pass --records with one of {}",
            quote_list(arrays)
        ),
        arrays => format!(
            "; to select an array's element, append an index such as .0 to one of {}",
            quote_list(arrays)
        ),
    };
    format!("{problem}; {fields}{arrays}")
}

impl RecordPaths {
    /// Consumes the value at `path`, which is empty or starts with a dot, and collects its paths.
    fn collect_from(&mut self, jiter: &mut Jiter, path: &str) -> Result<(), JiterError> {
        let token = jiter.peek()?;
        let paths = match token {
            Peek::Object if path.len() <= MAX_PATH_BYTES => {
                let mut next_key = jiter.known_object()?;
                while let Some(key) = next_key {
                    let nested_path = format!("{path}.{key}");
                    self.collect_from(jiter, &nested_path)?;
                    next_key = jiter.next_key()?;
                }
                return Ok(());
            }
            Peek::Object => return jiter.known_skip(token),
            Peek::Array if path.is_empty() => {
                let (mut next_token, mut index) = (jiter.known_array()?, 0);
                while next_token.is_some() && index < MAX_PATH_COUNT {
                    self.collect_from(jiter, &format!(".{index}"))?;
                    (next_token, index) = (jiter.array_step()?, index + 1);
                }
                return Ok(());
            }
            Peek::Array => &mut self.arrays,
            _ => &mut self.scalars,
        };
        if paths.len() < MAX_PATH_COUNT {
            paths.extend(path.strip_prefix('.').map(str::to_owned));
        }
        jiter.known_skip(token)
    }
}
