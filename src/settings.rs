//! The module's settings and load arguments. The settings have RedisBloom's names and defaults,
//! which its users' configurations and programs depend on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bloomgate_filter::embed::{CuckooParams, Kernel, MIN_FP_RATE};
use bloomgate_protocol::names::CommandNamespace;

use crate::error::{Error, format_alternatives, quote_arg};
use crate::ffi::config::{Setter, Setting};
use crate::ffi::string::Arg;
use crate::names;
use crate::syntax::create_options::Defaults;
use crate::syntax::values::{
    is_keyword, parse_bucket_size, parse_capacity, parse_expansion, parse_fp_rate, parse_in_range,
    parse_max_iterations, parse_probability,
};

static BLOOM_FP_RATE_BITS: AtomicU64 = AtomicU64::new(0.01f64.to_bits());
static BLOOM_CAPACITY: AtomicU64 = AtomicU64::new(100);
static BLOOM_EXPANSION: AtomicU64 = AtomicU64::new(2);
const CUCKOO_FP_RATE: f64 = 0.01;
static CUCKOO_CAPACITY: AtomicU64 = AtomicU64::new(1_024);
static CUCKOO_BUCKET_SIZE: AtomicU64 = AtomicU64::new(CuckooParams::DEFAULT.bucket_size as u64);
static CUCKOO_MAX_ITERATIONS: AtomicU64 =
    AtomicU64::new(CuckooParams::DEFAULT.max_iterations as u64);
static CUCKOO_EXPANSION: AtomicU64 = AtomicU64::new(1);
static CUCKOO_MAX_LAYER_COUNT: AtomicU64 = AtomicU64::new(32);
static PREFERS_COMPAT_LAYOUT: AtomicBool = AtomicBool::new(false);
static ASSUMES_DURABILITY: AtomicBool = AtomicBool::new(false);
static KERNEL: OnceLock<Kernel> = OnceLock::new();

/// The values of `bf-layout`, indexed by [`PREFERS_COMPAT_LAYOUT`].
const LAYOUT_NAMES: [&str; 2] = ["BLOCKED", "REDISBLOOM"];
const BOOLEAN_NAMES: [&str; 2] = ["no", "yes"];

/// Declares the setting `$name`, which stores the integer from `$parse` in `$variable`.
macro_rules! integer_setting {
    ($name:literal, $variable:ident, $parse:expr) => {
        Setting {
            name: $name,
            get: || $variable.load(Relaxed).to_string(),
            set: |arg| store_parsed(&$variable, $parse(arg).map(u64::from)),
        }
    };
}

pub const FP_RATE_SETTING: Setting = Setting {
    name: "bf-error-rate",
    get: || get_bloom_defaults().fp_rate.to_string(),
    set: |arg| {
        store_parsed(
            &BLOOM_FP_RATE_BITS,
            parse_default_fp_rate(arg).map(f64::to_bits),
        )
    },
};
pub const CAPACITY_SETTING: Setting =
    integer_setting!("bf-initial-size", BLOOM_CAPACITY, parse_capacity);
pub const EXPANSION_SETTING: Setting =
    integer_setting!("bf-expansion-factor", BLOOM_EXPANSION, parse_expansion);

pub static SETTINGS: [Setting; 10] = [
    FP_RATE_SETTING,
    CAPACITY_SETTING,
    EXPANSION_SETTING,
    integer_setting!("cf-initial-size", CUCKOO_CAPACITY, parse_capacity),
    integer_setting!("cf-bucket-size", CUCKOO_BUCKET_SIZE, parse_bucket_size),
    integer_setting!(
        "cf-max-iterations",
        CUCKOO_MAX_ITERATIONS,
        parse_max_iterations
    ),
    integer_setting!("cf-expansion-factor", CUCKOO_EXPANSION, parse_expansion),
    integer_setting!(
        "cf-max-expansions",
        CUCKOO_MAX_LAYER_COUNT,
        parse_max_layer_count
    ),
    Setting {
        name: "bf-layout",
        get: || LAYOUT_NAMES[usize::from(prefers_compat_layout())].to_owned(),
        set: |arg| {
            parse_choice(arg, &LAYOUT_NAMES)
                .map(|index| PREFERS_COMPAT_LAYOUT.store(index == 1, Relaxed))
        },
    },
    Setting {
        name: "bf-assume-durable",
        get: || BOOLEAN_NAMES[usize::from(assumes_durability())].to_owned(),
        set: |arg| {
            parse_choice(arg, &BOOLEAN_NAMES)
                .map(|index| ASSUMES_DURABILITY.store(index == 1, Relaxed))
        },
    },
];

/// The load arguments that are not also settings.
const LOAD_ONLY_ARGUMENTS: [(&str, Setter); 2] = [
    ("bf-kernel", select_kernel),
    ("bf-beside", select_namespace),
];

/// The load arguments of older RedisBloom releases, each with the setting that replaces it.
const LEGACY_ARGUMENTS: [(&str, &str); 3] = [
    ("ERROR_RATE", "bf-error-rate"),
    ("INITIAL_SIZE", "bf-initial-size"),
    ("CF_MAX_EXPANSIONS", "cf-max-expansions"),
];

#[inline]
pub fn get_bloom_defaults() -> Defaults {
    Defaults {
        fp_rate: f64::from_bits(BLOOM_FP_RATE_BITS.load(Relaxed)),
        capacity: BLOOM_CAPACITY.load(Relaxed),
        expansion: BLOOM_EXPANSION.load(Relaxed) as u32,
        cuckoo_params: None,
    }
}

pub fn get_cuckoo_defaults() -> Defaults {
    Defaults {
        fp_rate: CUCKOO_FP_RATE,
        capacity: CUCKOO_CAPACITY.load(Relaxed),
        expansion: CUCKOO_EXPANSION.load(Relaxed) as u32,
        cuckoo_params: Some(CuckooParams {
            bucket_size: CUCKOO_BUCKET_SIZE.load(Relaxed) as u8,
            max_iterations: CUCKOO_MAX_ITERATIONS.load(Relaxed) as u16,
        }),
    }
}

/// Returns the value of `cf-max-expansions`.
pub fn get_cuckoo_max_layer_count() -> usize {
    CUCKOO_MAX_LAYER_COUNT.load(Relaxed) as usize
}

/// Returns true under `bf-layout REDISBLOOM`.
#[inline]
pub fn prefers_compat_layout() -> bool {
    PREFERS_COMPAT_LAYOUT.load(Relaxed)
}

/// Returns true under `bf-assume-durable yes`.
pub fn assumes_durability() -> bool {
    ASSUMES_DURABILITY.load(Relaxed)
}

#[inline]
pub fn get_kernel() -> Kernel {
    *KERNEL.get_or_init(Kernel::best)
}

/// Applies the `name value` pairs that follow the module's path. A name can also be one of
/// `external_settings`.
pub fn apply_load_arguments(args: &[Arg], external_settings: &[Setting]) -> Result<(), String> {
    for pair in args.chunks(2) {
        let name = pair[0].as_bytes();
        let result = match (find_setter(name, external_settings), pair.get(1)) {
            (Some(set), Some(value)) => set(value.as_bytes()),
            (Some(_), None) => Err("it needs a value".to_owned()),
            (None, _) => {
                let known_names: Vec<_> = list_setters().map(|(name, _)| name).collect();
                Err(format!("expected one of {}", known_names.join(", ")))
            }
        };
        result.map_err(|reason| format!("invalid load argument {}: {reason}", quote_arg(name)))?;
    }
    Ok(())
}

fn list_setters() -> impl Iterator<Item = (&'static str, Setter)> {
    let setters = SETTINGS.iter().map(|setting| (setting.name, setting.set));
    setters.chain(LOAD_ONLY_ARGUMENTS)
}

fn find_setter(arg: &[u8], external_settings: &[Setting]) -> Option<Setter> {
    let legacy_entry = LEGACY_ARGUMENTS
        .iter()
        .find(|(legacy_name, _)| is_keyword(arg, legacy_name));
    let requested_name = legacy_entry.map_or(arg, |(_, name)| name.as_bytes());
    let external_setters = external_settings
        .iter()
        .map(|setting| (setting.name, setting.set));
    let (_, setter) = list_setters()
        .chain(external_setters)
        .find(|(name, _)| is_keyword(requested_name, name))?;
    Some(setter)
}

fn store_parsed(variable: &AtomicU64, parsed: Result<u64, Error>) -> Result<(), String> {
    variable.store(parsed.map_err(|error| error.to_string())?, Relaxed);
    Ok(())
}

/// Returns the index of `arg` in `choices`.
fn parse_choice(arg: &[u8], choices: &[&str]) -> Result<usize, String> {
    let index = choices.iter().position(|choice| is_keyword(arg, choice));
    index.ok_or_else(|| {
        format!(
            "expected {}; got {}",
            format_alternatives(choices),
            quote_arg(arg)
        )
    })
}

/// Also accepts a rate below [`MIN_FP_RATE`]: RedisBloom's setting has no lower limit, and a server
/// must start with any configuration that RedisBloom accepts.
fn parse_default_fp_rate(arg: &[u8]) -> Result<f64, Error> {
    match parse_probability(arg) {
        Some(fp_rate) if fp_rate < MIN_FP_RATE => Ok(fp_rate),
        _ => parse_fp_rate(arg),
    }
}

fn parse_max_layer_count(arg: &[u8]) -> Result<u64, Error> {
    parse_in_range(arg, 1, 65_536, "cf-max-expansions must be from 1 to 65536")
}

fn select_namespace(arg: &[u8]) -> Result<(), String> {
    let index = parse_choice(arg, &BOOLEAN_NAMES)?;
    names::set_namespace([CommandNamespace::DropIn, CommandNamespace::Coexistence][index]);
    Ok(())
}

fn select_kernel(arg: &[u8]) -> Result<(), String> {
    let kernels = Kernel::available();
    let Some(kernel) = kernels.iter().find(|kernel| is_keyword(arg, kernel.name())) else {
        let kernel_names: Vec<_> = kernels.iter().map(|kernel| kernel.name()).collect();
        return Err(format!(
            "this CPU supports the kernels {}; got {}",
            kernel_names.join(", "),
            quote_arg(arg)
        ));
    };
    KERNEL
        .set(*kernel)
        .map_err(|_| "it is given twice".to_owned())
}
