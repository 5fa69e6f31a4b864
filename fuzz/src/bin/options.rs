//! Fuzzes the parsers of command options. Every valid configuration must be propagated as arguments
//! that parse back to the same configuration.
#![no_main]

#[path = "../../../src/arg_spec.rs"]
#[allow(dead_code, reason = "only the module uses the remaining items")]
mod arg_spec;
#[path = "../../../src/compat"]
#[allow(dead_code, reason = "only the module uses the remaining items")]
mod compat {
    pub mod redisbloom {
        pub mod lenient;
        pub mod limits;
    }
    pub mod valkey_bloom {
        pub mod creation;
    }
}
#[path = "../../../src/error.rs"]
#[allow(dead_code, reason = "only the module uses the remaining items")]
mod error;
#[path = "../../../src/syntax/mod.rs"]
#[allow(dead_code, reason = "only the module uses the remaining items")]
mod syntax;

use arbitrary::Arbitrary;
use bloomgate_filter::embed::{
    BloomTable, CountingTable, CuckooParams, CuckooTable, Engine, Family,
};
use compat::redisbloom::{lenient, limits};
use compat::valkey_bloom::creation::parse_creation;
use syntax::bulk::{BASIC_FLAGS, BulkArgs, INSERT_FLAGS};
use syntax::create_options::{CreateOptions, Defaults};
use syntax::grammar::{self, Grammar};
use syntax::rebuild::RebuildAction;
use syntax::reserve_args::format_reserve_args;
use syntax::rotate::RotateAction;
use syntax::stale::StaleAction;

const TOKENS: &str = "EXPANSION NONSCALING SEED WINDOW LAYOUT BLOCKED REDISBLOOM GUAVA BITS HASHES CAPACITY ERROR NOCREATE \
                      NORENEW FILLING TTL PXAT NX START TAKEOVER FINISH LOADER UNTOUCHED FROM COMPACT TIGHTENING VALIDATESCALETO \
                      BUCKETSIZE MAXITERATIONS PACKED VALKEY 0123456789abcdef0123456789abcdef TEXT ITEMS LINES FIXED PREFIXED BITMAP PARTIAL 0 1 64 0.01 1e-20 EXPIRE";

#[derive(Arbitrary, Debug)]
enum FuzzArg {
    /// An index into [`TOKENS`].
    Token(u8),
    /// A number, and a right shift that makes small values likely.
    Integer(i64, u8),
    Float(f64),
    Bytes(Vec<u8>),
}

impl FuzzArg {
    fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Token(index) => TOKENS.split(' ').cycle().nth(index.into()).unwrap().into(),
            Self::Integer(number, shift) => (number >> (shift % 64)).to_string().into(),
            Self::Float(number) => format!("{number:e}").into(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<FuzzArg>)| {
    let (is_counting, fuzz_args) = input;
    let args: Vec<Vec<u8>> = fuzz_args.into_iter().map(FuzzArg::into_bytes).collect();
    let bulk_flags = if is_counting {
        INSERT_FLAGS
    } else {
        BASIC_FLAGS
    };
    _ = BulkArgs::parse(&args, bulk_flags);
    _ = RebuildAction::parse(&args);
    _ = RotateAction::parse(&args);
    _ = StaleAction::parse(&args);
    let insert_args = lenient::parse_bloom_insert(&args);
    assert!(insert_args.option_arg_count <= args.len());
    let insert_args = parse_creation(&args).unwrap_or(insert_args);

    let bloom_options = [insert_args.options, lenient::parse_bloom_reserve(&args)];
    if is_counting {
        check_round_trip::<CountingTable>(&grammar::COUNTING, &args, bloom_options, None);
    } else {
        check_round_trip::<BloomTable>(&grammar::BLOOM, &args, bloom_options, None);
    }
    let cuckoo_options = [
        lenient::parse_cuckoo_insert(&args).options,
        lenient::parse_cuckoo_reserve(&args),
    ];
    check_round_trip::<CuckooTable>(
        &grammar::CUCKOO,
        &args,
        cuckoo_options,
        Some(CuckooParams::DEFAULT),
    );
});

/// Checks `lenient_options`, and the options that `grammar` parses from `args`. Each must give
/// either a printable error, or a configuration that a replica with other defaults reproduces.
fn check_round_trip<F: Family>(
    grammar: &Grammar,
    args: &[Vec<u8>],
    lenient_options: [CreateOptions; 2],
    cuckoo_params: Option<CuckooParams>,
) {
    let primary_defaults = Defaults {
        fp_rate: 0.01,
        capacity: 100,
        expansion: 2,
        cuckoo_params,
    };
    let replica_defaults = Defaults {
        fp_rate: 0.2,
        capacity: 7,
        expansion: 0,
        cuckoo_params: cuckoo_params.map(|_| CuckooParams {
            bucket_size: 9,
            max_iterations: 3,
        }),
    };
    let insert_options = grammar.parse_insert::<F>(args).map(|insert_args| {
        assert!(insert_args.option_arg_count < args.len());
        insert_args.options
    });
    let native_options = [grammar.parse_reserve::<F>(args), insert_options];
    for result in native_options.into_iter().chain(lenient_options.map(Ok)) {
        let config =
            match result.and_then(|options| options.resolve_config::<F>(primary_defaults, 5)) {
                Ok(config) => config,
                Err(error) => {
                    let reply = error.format_reply("bf.reserve");
                    assert!(reply.bytes().all(|byte| matches!(byte, b' '..=b'~')));
                    continue;
                }
            };
        _ = Engine::plan(&config);
        let capacity = limits::get_propagated_capacity(&config);
        let mut propagated_args = Vec::new();
        format_reserve_args(&config, capacity, Some(1), |arg| {
            propagated_args.push(arg.to_owned())
        });
        let replayed = grammar.parse_reserve::<F>(&propagated_args).unwrap();
        assert!(replayed.has_seed_or_layout() && replayed.is_deterministic::<F>(replica_defaults));
        assert_eq!(
            *replayed.resolve_config::<F>(replica_defaults, 6).unwrap(),
            *config
        );
    }
}
