//! The options of RESERVE, PLAN and INSERT. Each is declared once, for both the parser and
//! `COMMAND DOCS`.

use bloomgate_filter::embed::{
    BloomTable, CuckooTable, Family, LayoutDef, LayoutId, layouts, parse_seed,
};

use self::ValueSyntax::{Layout, Scalar};
use super::create_options::{CreateOptions, KeyExpiry};
use super::values::{
    is_keyword, parse_bucket_size, parse_capacity, parse_expansion, parse_fp_rate, parse_in_range,
    parse_max_iterations, parse_probability, parse_unsigned,
};
use crate::arg_spec::ArgType::{Double, Integer};
use crate::arg_spec::{ArgSpec, ArgType};
use crate::error::{Error, Result, format_alternatives};

pub struct OptionDef {
    pub keyword: &'static str,
    value: ValueSyntax,
    docs: DocsEntry,
    /// Stores the option's value, which is empty for a flag.
    pub apply: fn(&mut CreateOptions, value: &[u8]) -> Result<()>,
}

/// What follows an option's keyword.
enum ValueSyntax {
    /// Nothing: the option is a flag.
    None,
    /// One value, with its type and its name in `COMMAND DOCS`.
    Scalar(ArgType, &'static str),
    /// One of the layout names that the function lists.
    Layout(fn() -> Vec<&'static str>),
}

/// How an option appears in `COMMAND DOCS`.
#[derive(PartialEq)]
enum DocsEntry {
    Standalone,
    /// As an alternative to the adjacent options that have the same group name.
    Group(&'static str),
    Hidden,
}

/// Declares an option that stores the result of `$parse` in `$field`, or a flag that sets `$field`.
macro_rules! option {
    ($keyword:literal, $field:ident, $value:expr, $parse:expr) => {
        OptionDef {
            keyword: $keyword,
            value: $value,
            docs: DocsEntry::Standalone,
            apply: |options, arg| $parse(arg).map(|value| options.$field = Some(value)),
        }
    };
    ($keyword:literal, $field:ident) => {
        OptionDef {
            keyword: $keyword,
            value: ValueSyntax::None,
            docs: DocsEntry::Standalone,
            apply: |options, _| {
                options.$field = true;
                Ok(())
            },
        }
    };
}

pub const CAPACITY: OptionDef = option!(
    "CAPACITY",
    capacity,
    Scalar(Integer, "capacity"),
    parse_capacity
);
pub const ERROR: OptionDef = option!("ERROR", fp_rate, Scalar(Double, "error"), parse_fp_rate);
pub const EXPANSION: OptionDef = option!(
    "EXPANSION",
    expansion,
    Scalar(Integer, "expansion"),
    parse_expansion
)
.group("growth");
pub const NONSCALING: OptionDef = option!("NONSCALING", is_nonscaling).group("growth");
pub const SEED: OptionDef = option!(
    "SEED",
    seed,
    Scalar(ArgType::String, "seed"),
    parse_seed_arg
);
pub const WINDOW: OptionDef = option!(
    "WINDOW",
    window_seconds,
    Scalar(Integer, "seconds"),
    parse_window
);
pub const NORENEW: OptionDef = option!("NORENEW", no_refresh);
pub const BLOOM_LAYOUT: OptionDef = option!(
    "LAYOUT",
    layout,
    Layout(list_layout_names::<BloomTable>),
    parse_layout::<BloomTable>
);
pub const CUCKOO_LAYOUT: OptionDef = option!(
    "LAYOUT",
    layout,
    Layout(list_layout_names::<CuckooTable>),
    parse_layout::<CuckooTable>
);
pub const BUCKETSIZE: OptionDef = option!(
    "BUCKETSIZE",
    bucket_size,
    Scalar(Integer, "bucketsize"),
    parse_bucket_size
);
pub const MAXITERATIONS: OptionDef = option!(
    "MAXITERATIONS",
    max_iterations,
    Scalar(Integer, "maxiterations"),
    parse_max_iterations
);
pub const NOCASE: OptionDef = option!("NOCASE", ignores_case);
pub const FILLING: OptionDef = option!("FILLING", is_initializing);
pub const TTL: OptionDef =
    option!("TTL", key_expiry, Scalar(Integer, "seconds"), parse_ttl).group("expiry");
pub const PXAT: OptionDef = option!(
    "PXAT",
    key_expiry,
    Scalar(Integer, "unix-time-milliseconds"),
    parse_expiry_time
)
.group("expiry");
pub const NOCREATE: OptionDef = option!("NOCREATE", no_create);
pub const NX: OptionDef = option!("NX", is_nx);
pub const TIGHTENING: OptionDef = option!(
    "TIGHTENING",
    tightening_ratio,
    Scalar(Double, "ratio"),
    parse_tightening_ratio
);
pub const VALIDATESCALETO: OptionDef = option!(
    "VALIDATESCALETO",
    required_scale,
    Scalar(Integer, "items"),
    parse_capacity
);
// The options of `LAYOUT VALKEY` that have valkey-bloom's ranges.
pub const VALKEY_CAPACITY: OptionDef = option!(
    "CAPACITY",
    capacity,
    Scalar(Integer, "capacity"),
    parse_any_capacity
);
pub const VALKEY_ERROR: OptionDef =
    option!("ERROR", fp_rate, Scalar(Double, "error"), parse_any_fp_rate);
pub const VALKEY_EXPANSION: OptionDef = option!(
    "EXPANSION",
    expansion,
    Scalar(Integer, "expansion"),
    parse_any_expansion
);
pub const VALKEY_SEED: OptionDef = option!(
    "SEED",
    valkey_seed,
    Scalar(ArgType::String, "seed"),
    parse_valkey_seed
);
/// The propagated form of `LAYOUT REDISBLOOM`.
pub const REDISBLOOM: OptionDef = OptionDef {
    keyword: "REDISBLOOM",
    value: ValueSyntax::None,
    docs: DocsEntry::Hidden,
    apply: |options, _| {
        options.layout = Some(layouts::REDISBLOOM);
        Ok(())
    },
};

impl OptionDef {
    const fn group(self, name: &'static str) -> Self {
        Self {
            docs: DocsEntry::Group(name),
            ..self
        }
    }

    /// Returns true if `arg` is this option's keyword.
    #[inline]
    pub fn matches(&self, arg: impl AsRef<[u8]>) -> bool {
        is_keyword(arg, self.keyword)
    }

    /// Takes the option's value from `args`, or returns `None` if it is missing. A flag takes
    /// nothing, and has an empty value.
    pub fn take_value<'a>(&self, args: &mut impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
        match self.value {
            ValueSyntax::None => Some(&[]),
            Scalar(..) | Layout(_) => args.next(),
        }
    }

    /// Describes the option as a required argument with its keyword.
    pub fn describe(&self) -> ArgSpec {
        self.describe_positional().token(self.keyword)
    }

    /// Describes the option's value as a positional argument.
    pub fn describe_positional(&self) -> ArgSpec {
        match self.value {
            ValueSyntax::None => ArgSpec::from_token(self.keyword),
            Scalar(arg_type, name) => ArgSpec::new(arg_type, name),
            Layout(list_names) => {
                let tokens = list_names().into_iter().map(ArgSpec::from_token);
                ArgSpec::from_alternatives("layout", tokens.collect())
            }
        }
    }
}

/// Describes `definitions` as optional arguments, with each group as one choice.
pub fn describe_options(definitions: &[OptionDef]) -> Vec<ArgSpec> {
    let groups = definitions.chunk_by(|left, right| {
        matches!(left.docs, DocsEntry::Group(_)) && left.docs == right.docs
    });
    let specs = groups.filter_map(|group| match group[0].docs {
        DocsEntry::Hidden => None,
        DocsEntry::Group(name) if group.len() > 1 => Some(ArgSpec::from_alternatives(
            name,
            group.iter().map(OptionDef::describe).collect(),
        )),
        _ => Some(group[0].describe()),
    });
    specs.map(ArgSpec::optional).collect()
}

fn parse_seed_arg(arg: &[u8]) -> Result<u64> {
    Ok(parse_seed(arg))
}

fn parse_tightening_ratio(arg: &[u8]) -> Result<f64> {
    parse_probability(arg)
        .ok_or_else(|| Error::from_invalid_value("TIGHTENING must be between 0 and 1", arg))
}

fn parse_any_capacity(arg: &[u8]) -> Result<u64> {
    parse_in_range(arg, 1, i64::MAX, "the capacity must be from 1 to 2^63 - 1")
}

fn parse_any_fp_rate(arg: &[u8]) -> Result<f64> {
    parse_probability(arg)
        .ok_or_else(|| Error::from_invalid_value("the error rate must be between 0 and 1", arg))
}

fn parse_any_expansion(arg: &[u8]) -> Result<u32> {
    let requirement = "EXPANSION must be from 0 to 2^32 - 1";
    parse_in_range(arg, 0, u32::MAX.into(), requirement).map(|factor| factor as u32)
}

fn parse_valkey_seed(arg: &[u8]) -> Result<[u8; 32]> {
    let requirement = "the SEED of LAYOUT VALKEY must have exactly 32 bytes";
    (arg.try_into()).map_err(|_| Error::from_invalid_value(requirement, arg))
}

fn parse_window(arg: &[u8]) -> Result<u64> {
    parse_unsigned(arg, "WINDOW must be a whole number of seconds")
}

fn parse_ttl(arg: &[u8]) -> Result<KeyExpiry> {
    /// 136 years, which is also the limit for a window.
    const MAX_TTL_SECONDS: i64 = 1 << 32;
    parse_in_range(
        arg,
        1,
        MAX_TTL_SECONDS,
        "TTL must be from 1 to 2^32 seconds",
    )
    .map(KeyExpiry::AfterSeconds)
}

fn parse_expiry_time(arg: &[u8]) -> Result<KeyExpiry> {
    /// Small enough that none of the server's time arithmetic overflows.
    const MAX_TIME_MS: i64 = (1 << 62) - 1;
    parse_in_range(
        arg,
        1,
        MAX_TIME_MS,
        "PXAT must be a time in Unix milliseconds, from 1 to 2^62 - 1",
    )
    .map(KeyExpiry::AtUnixMs)
}

/// Returns the layouts that `LAYOUT` accepts. The classic layout is selected by `BITS` instead.
fn list_named_layouts<T: Family>() -> impl Iterator<Item = &'static LayoutDef<T>> {
    T::LAYOUTS
        .iter()
        .filter(|layout| layout.id != layouts::CLASSIC)
}

fn list_layout_names<T: Family>() -> Vec<&'static str> {
    list_named_layouts::<T>()
        .map(|layout| layout.name)
        .collect()
}

fn parse_layout<T: Family>(arg: &[u8]) -> Result<LayoutId> {
    match list_named_layouts::<T>().find(|layout| is_keyword(arg, layout.name)) {
        Some(layout) => Ok(layout.id),
        None => Err(Error::from_unknown_option(
            arg,
            format_alternatives(&list_layout_names::<T>()),
        )),
    }
}
