//! The arguments of REBUILD after the key, as clients send them and as they are propagated.

use bloomgate_filter::Growth;
use bloomgate_filter::embed::{
    BitRange, CuckooParams, GenerationSize, InheritedParams, RebuildId, RebuildParams, layouts,
    parse_seed,
};

use super::option_table::{BUCKETSIZE, CAPACITY, ERROR, EXPANSION, MAXITERATIONS, NOCASE};
use super::values::{
    is_keyword, parse_bucket_size, parse_capacity, parse_expansion, parse_fp_rate,
    parse_max_iterations, parse_unsigned,
};
use crate::arg_spec::{ArgSpec, ArgType};
use crate::error::Result;

const START: &str = "START";
const TAKEOVER: &str = "TAKEOVER";
const FINISH: &str = "FINISH";
const BITS: &str = "BITS";
const FROM: &str = "FROM";
const COMPACT: &str = "COMPACT";
const UNTOUCHED: &str = "UNTOUCHED";
const TRACKED: &str = "TRACKED";
pub(super) const LOADER: &str = "LOADER";

const USAGE: &str = "expected START [error capacity [COMPACT]] or FINISH id [FROM source]";
/// The number of arguments in `error capacity id seed`. A seed can be any string, even a keyword.
const POSITIONAL_ARG_COUNT: usize = 4;

pub enum RebuildAction<'a> {
    Start(StartOptions),
    /// The propagated form of a START that took over an unfinished rebuild.
    TakeOver(RebuildId, Option<GenerationSize>, LoadFlags),
    /// The id is `None` if the argument is 0, which no rebuild has.
    Finish(Option<RebuildId>),
    /// Like `Finish`, with the items of the key that the last argument names.
    FinishFrom(Option<RebuildId>),
    /// `BITS id shape-id item-count first-block bits`, which a loader sends instead of items.
    MergeBits(RebuildId, BitRange<'a>),
}

/// The arguments of START. An omitted parameter is taken from the current filter, or is random.
#[derive(Default)]
pub struct StartOptions {
    pub size: Option<GenerationSize>,
    /// Present in a propagated command.
    pub id_and_seed: Option<(RebuildId, u64)>,
    /// Present in a propagated command since 0.3.0.
    pub inherited_params: Option<InheritedParams>,
    pub flags: LoadFlags,
}

/// The keywords that follow the size in START and TAKEOVER.
#[derive(Clone, Copy, Default)]
pub struct LoadFlags {
    /// True if the filter must record, from now on, whether a client other than a loader inserts.
    pub is_loader: bool,
    /// True if the filter is not a static list, because other clients write to it.
    pub is_tracked: bool,
    /// True if the command must fail on a dirty filter, because the loader's input may lack those
    /// items. It is not propagated.
    pub rejects_dirty: bool,
}

impl<'a> RebuildAction<'a> {
    pub fn parse(args: &'a [impl AsRef<[u8]>]) -> Result<Self> {
        match args {
            [action, rest @ ..] if is_keyword(action, START) => parse_start(rest).map(Self::Start),
            [action, id, rest @ ..] if is_keyword(action, TAKEOVER) => {
                let (rest, flags) = strip_load_flags(rest);
                let (rest, is_compact) = strip_compact_flag(rest);
                Ok(Self::TakeOver(
                    parse_nonzero_id(id.as_ref())?,
                    parse_size(rest, is_compact)?,
                    flags,
                ))
            }
            [action, id] if is_keyword(action, FINISH) => parse_id(id.as_ref()).map(Self::Finish),
            [action, id, keyword, _] if is_keyword(action, FINISH) && is_keyword(keyword, FROM) => {
                parse_id(id.as_ref()).map(Self::FinishFrom)
            }
            [action, id, shape_id, item_count, first_block, bits] if is_keyword(action, BITS) => {
                let requirement = "the shape id, item count and block index of BITS must be non-negative integers";
                let range = BitRange {
                    shape_id: parse_unsigned(shape_id.as_ref(), requirement)?,
                    item_count: parse_unsigned(item_count.as_ref(), requirement)?,
                    first_block: parse_unsigned(first_block.as_ref(), requirement)?,
                    bits: bits.as_ref(),
                };
                Ok(Self::MergeBits(parse_nonzero_id(id.as_ref())?, range))
            }
            _ => Err(USAGE.into()),
        }
    }
}

/// Describes the arguments that clients send. `supports_source` adds `COMPACT` and `FROM source`.
pub fn describe_rebuild_args(supports_source: bool) -> Vec<ArgSpec> {
    let mut size = vec![ERROR.describe_positional(), CAPACITY.describe_positional()];
    let mut finish = ArgSpec::new(ArgType::Integer, "id").token(FINISH);
    if supports_source {
        size.push(ArgSpec::from_token(COMPACT).optional());
        let source = ArgSpec::new(ArgType::Key, "source").token(FROM).optional();
        finish = ArgSpec::from_sequence("finish", vec![finish, source]);
    }
    let start = vec![
        ArgSpec::from_token(START),
        ArgSpec::from_sequence("size", size).optional(),
        ArgSpec::from_token(LOADER).optional(),
        ArgSpec::from_token(TRACKED).optional(),
        ArgSpec::from_token(UNTOUCHED).optional(),
    ];
    vec![ArgSpec::from_alternatives(
        "step",
        vec![ArgSpec::from_sequence("start", start), finish],
    )]
}

/// Parses `[error capacity [id seed] [COMPACT]] [LOADER] [TRACKED] [UNTOUCHED]`, and after a
/// seed also `[EXPANSION n [BUCKETSIZE b MAXITERATIONS m] [NOCASE]]`.
fn parse_start(mut args: &[impl AsRef<[u8]>]) -> Result<StartOptions> {
    let mut options = StartOptions::default();
    if let Some(index) =
        (POSITIONAL_ARG_COUNT..args.len()).find(|index| EXPANSION.matches(&args[*index]))
    {
        options.inherited_params = Some(parse_inherited_params(&args[index + 1..])?);
        args = &args[..index];
    }
    (args, options.flags) = strip_load_flags(args);
    let (mut args, is_compact) = strip_compact_flag(args);
    if let [_, _, id, seed] = args {
        options.id_and_seed = Some((parse_nonzero_id(id.as_ref())?, parse_seed(seed.as_ref())));
        args = &args[..2];
    }
    options.size = parse_size(args, is_compact)?;
    Ok(options)
}

/// Parses `n [BUCKETSIZE b MAXITERATIONS m] [NOCASE]`, which follows `EXPANSION`.
fn parse_inherited_params(args: &[impl AsRef<[u8]>]) -> Result<InheritedParams> {
    let ignores_case = args.last().is_some_and(|last| NOCASE.matches(last));
    let (factor, cuckoo_params) = match &args[..args.len() - usize::from(ignores_case)] {
        [factor] => (factor, None),
        [
            factor,
            first_keyword,
            bucket_size,
            second_keyword,
            max_iterations,
        ] if BUCKETSIZE.matches(first_keyword) && MAXITERATIONS.matches(second_keyword) => {
            let cuckoo_params = CuckooParams {
                bucket_size: parse_bucket_size(bucket_size.as_ref())?,
                max_iterations: parse_max_iterations(max_iterations.as_ref())?,
            };
            (factor, Some(cuckoo_params))
        }
        _ => return Err(USAGE.into()),
    };
    Ok(InheritedParams {
        growth: Growth::Expansion(parse_expansion(factor.as_ref())?),
        cuckoo_params,
        ignores_case,
    })
}

/// Returns `args` without the final keywords of [`LoadFlags`], and those flags.
fn strip_load_flags<T: AsRef<[u8]>>(mut args: &[T]) -> (&[T], LoadFlags) {
    let mut flags = LoadFlags::default();
    while let [leading @ .., last] = args {
        if is_keyword(last, LOADER) {
            flags.is_loader = true;
        } else if is_keyword(last, TRACKED) {
            flags.is_tracked = true;
        } else if is_keyword(last, UNTOUCHED) {
            flags.rejects_dirty = true;
        } else {
            break;
        }
        args = leading;
    }
    (args, flags)
}

/// Returns `args` without a final `COMPACT`, and whether there was one. In the seed's position,
/// `COMPACT` is a seed.
fn strip_compact_flag<T: AsRef<[u8]>>(args: &[T]) -> (&[T], bool) {
    match args {
        [leading @ .., last] if is_keyword(last, COMPACT) && args.len() != POSITIONAL_ARG_COUNT => {
            (leading, true)
        }
        _ => (args, false),
    }
}

fn parse_size(args: &[impl AsRef<[u8]>], is_compact: bool) -> Result<Option<GenerationSize>> {
    match args {
        [] if !is_compact => Ok(None),
        [fp_rate, capacity] => Ok(Some(GenerationSize {
            fp_rate: parse_fp_rate(fp_rate.as_ref())?,
            capacity: parse_capacity(capacity.as_ref())?,
            layout: is_compact.then_some(layouts::COMPACT),
        })),
        _ => Err(USAGE.into()),
    }
}

fn parse_id(arg: &[u8]) -> Result<Option<RebuildId>> {
    parse_unsigned(arg, "the rebuild id must be the number that START returned").map(RebuildId::new)
}

fn parse_nonzero_id(arg: &[u8]) -> Result<RebuildId> {
    Ok(parse_id(arg)?.ok_or("the rebuild id must not be 0")?)
}

/// Calls `emit` with each argument of the START that is propagated for `rebuild`.
pub fn format_start_args(rebuild: &RebuildParams, flags: LoadFlags, emit: &mut dyn FnMut(&str)) {
    emit(START);
    format_size(rebuild.size, &[rebuild.id.get(), rebuild.seed], emit);
    format_flags(flags, emit);
    let Some(InheritedParams {
        growth,
        cuckoo_params,
        ignores_case,
    }) = rebuild.inherited
    else {
        return;
    };
    emit(EXPANSION.keyword);
    emit(&growth.factor().unwrap_or(0).to_string());
    if let Some(cuckoo_params) = cuckoo_params {
        emit(BUCKETSIZE.keyword);
        emit(&cuckoo_params.bucket_size.to_string());
        emit(MAXITERATIONS.keyword);
        emit(&cuckoo_params.max_iterations.to_string());
    }
    if ignores_case {
        emit(NOCASE.keyword);
    }
}

/// Calls `emit` with each argument of a propagated TAKEOVER.
pub fn format_takeover_args(
    id: RebuildId,
    size: Option<GenerationSize>,
    flags: LoadFlags,
    emit: &mut dyn FnMut(&str),
) {
    emit(TAKEOVER);
    emit(&id.get().to_string());
    if let Some(size) = size {
        format_size(size, &[], emit);
    }
    format_flags(flags, emit);
}

fn format_flags(flags: LoadFlags, emit: &mut dyn FnMut(&str)) {
    if flags.is_loader {
        emit(LOADER);
    }
    if flags.is_tracked {
        emit(TRACKED);
    }
}

/// Emits `error capacity`, then `id_and_seed`, then `COMPACT` if `size` has that layout.
fn format_size(size: GenerationSize, id_and_seed: &[u64], emit: &mut dyn FnMut(&str)) {
    emit(&format!("{:e}", size.fp_rate));
    emit(&size.capacity.to_string());
    for number in id_and_seed {
        emit(&number.to_string());
    }
    if size.layout.is_some() {
        emit(COMPACT);
    }
}
