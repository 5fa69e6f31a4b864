//! The syntax of RESERVE, PLAN and INSERT for each family. A keyword must match completely, and is
//! recognised only where an option can start.

use bloomgate_filter::embed::{Family, layouts};
use bloomgate_filter::{Error as FilterError, Rule};

use super::create_options::{CreateOptions, InsertArgs};
use super::option_table::{
    BLOOM_LAYOUT, BUCKETSIZE, CAPACITY, CUCKOO_LAYOUT, ERROR, EXPANSION, FILLING, MAXITERATIONS,
    NOCASE, NOCREATE, NONSCALING, NORENEW, NX, OptionDef, PXAT, REDISBLOOM, SEED, TIGHTENING, TTL,
    VALIDATESCALETO, VALKEY_CAPACITY, VALKEY_ERROR, VALKEY_EXPANSION, VALKEY_SEED, WINDOW,
    describe_options,
};
use super::values::{is_keyword, parse_integer};
use crate::arg_spec::{ArgSpec, ArgType};
use crate::error::{Error, Result, format_alternatives};

/// The keyword between the options of INSERT and its items.
pub const ITEMS: &str = "ITEMS";
pub const BITS: &str = "BITS";
pub const HASHES: &str = "HASHES";

/// The options of one family.
pub struct Grammar {
    size_syntax: SizeSyntax,
    /// The capacity and the false-positive rate: positional in RESERVE, and options in INSERT.
    size_options: &'static [OptionDef; 2],
    /// The options of both RESERVE and INSERT.
    shared_options: &'static [OptionDef],
    /// The options of RESERVE that precede `shared_options`.
    reserve_options: &'static [OptionDef],
    /// The options of INSERT that only this family has.
    insert_options: &'static [OptionDef],
    /// The grammar that applies instead to a command with `LAYOUT VALKEY`.
    valkey_grammar: Option<&'static Grammar>,
}

/// The positional arguments at the start of RESERVE.
#[derive(PartialEq)]
enum SizeSyntax {
    /// `error capacity`.
    RateAndCapacity,
    /// `error capacity`, or `BITS m HASHES k`.
    RateOrDimensions,
    /// `capacity`.
    Capacity,
}

pub const BLOOM: Grammar = Grammar {
    size_syntax: SizeSyntax::RateOrDimensions,
    size_options: &[CAPACITY, ERROR],
    shared_options: &[
        EXPANSION,
        NONSCALING,
        SEED,
        WINDOW,
        NORENEW,
        BLOOM_LAYOUT,
        NOCASE,
        FILLING,
        TTL,
        PXAT,
        REDISBLOOM,
    ],
    reserve_options: &[],
    insert_options: &[TIGHTENING, VALIDATESCALETO],
    valkey_grammar: Some(&VALKEY),
};
const VALKEY: Grammar = Grammar {
    size_syntax: SizeSyntax::RateAndCapacity,
    size_options: &[VALKEY_CAPACITY, VALKEY_ERROR],
    shared_options: &[
        VALKEY_EXPANSION,
        NONSCALING,
        TIGHTENING,
        VALKEY_SEED,
        BLOOM_LAYOUT,
        FILLING,
        TTL,
        PXAT,
    ],
    reserve_options: &[],
    insert_options: &[VALIDATESCALETO],
    valkey_grammar: None,
};
pub const COUNTING: Grammar = Grammar {
    size_syntax: SizeSyntax::RateAndCapacity,
    size_options: &[CAPACITY, ERROR],
    shared_options: &[EXPANSION, NONSCALING, SEED, NOCASE, FILLING, TTL, PXAT],
    reserve_options: &[],
    insert_options: &[NX],
    valkey_grammar: None,
};
pub const CUCKOO: Grammar = Grammar {
    size_syntax: SizeSyntax::Capacity,
    size_options: &[CAPACITY, ERROR],
    shared_options: &[
        BUCKETSIZE,
        MAXITERATIONS,
        EXPANSION,
        SEED,
        CUCKOO_LAYOUT,
        NOCASE,
        FILLING,
        TTL,
        PXAT,
    ],
    reserve_options: &[ERROR],
    insert_options: &[],
    valkey_grammar: None,
};

/// The options of every family's INSERT.
const INSERT_FLAGS: &[OptionDef] = &[NOCREATE];
/// The options after `BITS m HASHES k`.
const CLASSIC_OPTIONS: &[OptionDef] = &[SEED, NOCASE, FILLING, TTL, PXAT];

/// Why a list of options is invalid.
enum OptionError<'a> {
    UnknownKeyword(&'a [u8]),
    MissingValue(&'static str),
    InvalidValue(Error),
}

impl Grammar {
    /// Parses the arguments of RESERVE after the key, which are also those of PLAN.
    pub fn parse_reserve<T: Family>(&self, args: &[impl AsRef<[u8]>]) -> Result<CreateOptions> {
        if let Some(grammar) = self.find_layout_grammar(args) {
            return grammar.parse_reserve::<T>(args);
        }
        let [capacity_option, fp_rate_option] = self.size_options;
        let mut options = CreateOptions::default();
        let option_args = match (&self.size_syntax, args) {
            (SizeSyntax::RateOrDimensions, [keyword, bit_count, rest @ ..])
                if is_keyword(keyword, BITS) =>
            {
                return parse_classic(bit_count.as_ref(), rest);
            }
            (SizeSyntax::Capacity, [capacity, rest @ ..]) => {
                (capacity_option.apply)(&mut options, capacity.as_ref())?;
                rest
            }
            (_, [fp_rate, capacity, rest @ ..]) => {
                (fp_rate_option.apply)(&mut options, fp_rate.as_ref())?;
                (capacity_option.apply)(&mut options, capacity.as_ref())?;
                rest
            }
            _ => return Err(Error::WrongArity),
        };
        let tables = [self.reserve_options, self.shared_options];
        parse_options(&tables, option_args, &mut options).map_err(|error| match error {
            // CF.RESERVE reports this as RedisBloom does.
            OptionError::MissingValue(_) if self.size_syntax == SizeSyntax::Capacity => {
                Error::WrongArity
            }
            error => error.into_error(&tables),
        })?;
        let is_fixed_size = options.is_nonscaling || options.layout == Some(layouts::GUAVA);
        if is_fixed_size && let Some(factor @ 1..) = options.expansion {
            return Err(format!(
                "a NONSCALING or GUAVA filter cannot expand; omit EXPANSION {factor}"
            )
            .into());
        }
        options.check_conflicts::<T>()?;
        Ok(options)
    }

    /// Parses `[options] ITEMS item ...`.
    pub fn parse_insert<T: Family>(&self, args: &[impl AsRef<[u8]>]) -> Result<InsertArgs> {
        if let Some(grammar) = self.find_layout_grammar(args) {
            return grammar.parse_insert::<T>(args);
        }
        let tables = [
            &self.size_options[..],
            INSERT_FLAGS,
            self.shared_options,
            self.insert_options,
        ];
        let mut options = CreateOptions::default();
        let mut remaining = args.iter().map(AsRef::as_ref);
        loop {
            let arg = remaining.next().ok_or(Error::WrongArity)?;
            if is_keyword(arg, ITEMS) {
                break;
            }
            let Some(definition) = find_option(&tables, arg) else {
                let expected = "an option of this command, or ITEMS and then the items";
                return Err(Error::from_unknown_option(arg, expected));
            };
            let value = definition
                .take_value(&mut remaining)
                .ok_or(Error::WrongArity)?;
            (definition.apply)(&mut options, value)?;
        }
        if remaining.len() == 0 {
            return Err(Error::WrongArity);
        }
        options.check_conflicts::<T>()?;
        Ok(InsertArgs {
            options,
            option_arg_count: args.len() - remaining.len(),
        })
    }

    /// Returns the grammar of the layout that the options in `args` select, unless that is `self`.
    #[inline]
    fn find_layout_grammar(&self, args: &[impl AsRef<[u8]>]) -> Option<&'static Self> {
        self.valkey_grammar.filter(|_| {
            let pairs = args.array_windows();
            let mut option_pairs = pairs.take_while(|[keyword, _]| !is_keyword(keyword, ITEMS));
            option_pairs.any(|[keyword, value]| {
                BLOOM_LAYOUT.matches(keyword) && is_keyword(value, "VALKEY")
            })
        })
    }

    /// Describes the arguments that [`parse_reserve`](Self::parse_reserve) accepts.
    pub fn describe_reserve(&self) -> Vec<ArgSpec> {
        let mut specs = Vec::new();
        if self.size_syntax != SizeSyntax::Capacity {
            specs.push(ERROR.describe_positional());
        }
        specs.push(CAPACITY.describe_positional());
        specs.extend(describe_options(self.reserve_options));
        specs.extend(describe_options(self.shared_options));
        if self.size_syntax != SizeSyntax::RateOrDimensions {
            return specs;
        }
        let mut classic_specs = vec![
            ArgSpec::new(ArgType::Integer, "bits").token(BITS),
            ArgSpec::new(ArgType::Integer, "hashes").token(HASHES),
        ];
        classic_specs.extend(describe_options(CLASSIC_OPTIONS));
        let alternatives = vec![
            ArgSpec::from_sequence("rate", specs),
            ArgSpec::from_sequence("classic", classic_specs),
        ];
        vec![ArgSpec::from_alternatives("size", alternatives)]
    }

    /// Describes the arguments that [`parse_insert`](Self::parse_insert) accepts.
    pub fn describe_insert(&self) -> Vec<ArgSpec> {
        let mut specs = vec![ArgSpec::from_sequence(
            "sizing",
            describe_options(self.size_options),
        )];
        for table in [self.shared_options, INSERT_FLAGS, self.insert_options] {
            specs.extend(describe_options(table));
        }
        specs.push(
            ArgSpec::new(ArgType::String, "item")
                .multiple()
                .token(ITEMS),
        );
        specs
    }
}

impl OptionError<'_> {
    /// Converts to a command error. `tables` contains the options that were allowed.
    #[cold]
    fn into_error(self, tables: &[&[OptionDef]]) -> Error {
        match self {
            Self::UnknownKeyword(arg) => {
                let definitions = tables.iter().copied().flatten();
                let keywords: Vec<_> = definitions.map(|definition| definition.keyword).collect();
                Error::from_unknown_option(arg, format_alternatives(&keywords))
            }
            // Clients compare this text with RedisBloom's.
            Self::MissingValue(keyword) if keyword == EXPANSION.keyword => "no expansion".into(),
            Self::MissingValue(keyword) => format!("the option {keyword} needs a value").into(),
            Self::InvalidValue(error) => error,
        }
    }
}

fn find_option(tables: &[&'static [OptionDef]], arg: &[u8]) -> Option<&'static OptionDef> {
    tables
        .iter()
        .copied()
        .flatten()
        .find(|definition| definition.matches(arg))
}

/// Parses `args` into `options`. Every argument must be a keyword from `tables`, or its value.
fn parse_options<'a>(
    tables: &[&'static [OptionDef]],
    args: &'a [impl AsRef<[u8]>],
    options: &mut CreateOptions,
) -> std::result::Result<(), OptionError<'a>> {
    let mut remaining = args.iter().map(AsRef::as_ref);
    while let Some(arg) = remaining.next() {
        let definition = find_option(tables, arg).ok_or(OptionError::UnknownKeyword(arg))?;
        let value = definition
            .take_value(&mut remaining)
            .ok_or(OptionError::MissingValue(definition.keyword))?;
        (definition.apply)(options, value).map_err(OptionError::InvalidValue)?;
    }
    Ok(())
}

/// Parses `BITS m HASHES k [options]`, where `bits_arg` is `m` and `args` follows it.
fn parse_classic(bits_arg: &[u8], args: &[impl AsRef<[u8]>]) -> Result<CreateOptions> {
    const USAGE: &str = "expected BITS m HASHES k [SEED s] [NOCASE] [FILLING] [TTL seconds]";
    let (hashes_arg, option_args) = match args {
        [keyword, hash_count, rest @ ..] if is_keyword(keyword, HASHES) => {
            (hash_count.as_ref(), rest)
        }
        _ => return Err(USAGE.into()),
    };
    let mut options = CreateOptions::default();
    parse_options(&[CLASSIC_OPTIONS], option_args, &mut options).map_err(|error| match error {
        OptionError::UnknownKeyword(arg) => Error::from_invalid_value(USAGE, arg),
        error => error.into_error(&[CLASSIC_OPTIONS]),
    })?;
    // The library rejects 0, and so also every argument that is not a non-negative integer.
    let parse_count = |arg| parse_integer(arg).map_or(0, |count| count.max(0) as u64);
    let config = layouts::new_classic_config(parse_count(bits_arg), parse_count(hashes_arg))
        .map_err(|error| match error {
            FilterError::Refused(rule @ Rule::Bits) => Error::from_violated_rule(rule, bits_arg),
            FilterError::Refused(rule @ Rule::Hashes) => {
                Error::from_violated_rule(rule, hashes_arg)
            }
            error => error.into(),
        })?;
    Ok(CreateOptions {
        layout: Some(config.layout),
        dimensions: config.dimensions,
        ..options
    })
}
