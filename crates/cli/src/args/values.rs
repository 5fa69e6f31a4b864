//! Parses the values of options. clap adds the option's name and value to each error.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use bloomgate_input::{Column, Delimiter, TextEncoding};

/// Parses `0.001`, `1e-3` or `0.1%`.
pub fn parse_fp_rate(text: &str) -> Result<f64, &'static str> {
    // Parsing the percentage and dividing it by 100 would round twice.
    let decimal = match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim_end()),
        None => text.to_owned(),
    };
    match decimal.parse() {
        Ok(fp_rate) if fp_rate > 0.0 && fp_rate < 1.0 => Ok(fp_rate),
        _ => Err("give a number between 0 and 1, such as 0.001, 1e-6 or 1%"),
    }
}

/// Parses `1000000`, `1,000,000`, `1_000_000`, `1e6` or `1M`.
pub fn parse_count(text: &str) -> Result<NonZeroU64, &'static str> {
    const HINT: &str = "give an integer above 0, such as 5000, 1e6, 200k, 10M or 1.5G";
    let is_digit_group =
        |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    let has_decimal_comma = !text.split(',').skip(1).all(is_digit_group);
    // `1.000` can mean a thousand and `1B` a billion, but `parse_size` would read both as 1.
    let has_point_without_suffix = text.contains('.') && !text.contains(char::is_alphabetic);
    if has_decimal_comma || has_point_without_suffix || text.ends_with(['b', 'B']) {
        return Err(HINT);
    }
    let number = parse_size::parse_size(text.replace(',', "")).ok();
    number.and_then(NonZeroU64::new).ok_or(HINT)
}

/// Parses `90`, `90s`, `15m`, `12h` or `1d`.
pub fn parse_seconds(text: &str) -> Result<NonZeroU64, &'static str> {
    const HINT: &str = "give whole seconds above 0, or a duration such as 90s, 15m, 12h or 1d";
    // `humantime` reads `M` as months, but the user may mean minutes or millions.
    if text.ends_with('M') {
        return Err(HINT);
    }
    match humantime::parse_duration(text) {
        Ok(duration) if duration.subsec_nanos() == 0 => {
            NonZeroU64::new(duration.as_secs()).ok_or(HINT)
        }
        Ok(_) => Err(HINT),
        Err(_) => parse_count(text).map_err(|_| HINT),
    }
}

/// Like [`parse_seconds`], but also accepts 0.
pub fn parse_delay(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => parse_seconds(text).map(|seconds| Duration::from_secs(seconds.get())),
    }
}

/// Parses a column's name, or its 1-based number.
pub fn parse_column(text: &str) -> Result<Column, &'static str> {
    match text.trim() {
        "" => Err("give a column's name or its number"),
        name => match name.parse::<usize>().map(NonZeroUsize::new) {
            Ok(Some(number)) => Ok(Column::Number(number)),
            Ok(None) => Err("the first column is 1"),
            Err(_) => Ok(Column::Name(name.to_owned())),
        },
    }
}

/// Parses one ASCII character, `tab`, `\t` or `spaces`.
pub fn parse_delimiter(text: &str) -> Result<Delimiter, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(Delimiter::Byte(b'\t')),
        b"spaces" => Ok(Delimiter::Spaces),
        [byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(Delimiter::Byte(*byte)),
        _ => Err("give one ASCII character other than a quote, `tab` or `spaces`"),
    }
}

/// Parses an encoding label.
pub fn parse_encoding(label: &str) -> Result<TextEncoding, &'static str> {
    TextEncoding::from_label(label)
        .ok_or("give a label such as windows-1252, latin1, shift_jis or utf-16le")
}
