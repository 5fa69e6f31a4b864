//! The options with which a command describes a new filter, and their resolution to a
//! configuration.

use bloomgate_filter::embed::{
    CuckooParams, Dimensions, Family, FilterConfig, LayoutId, MIN_FP_RATE, ValidatedConfig,
    ValkeyParams, layouts,
};
use bloomgate_filter::{Error as FilterError, Growth, Rule};

use crate::error::{Error, Result};

/// The parameters that the settings supply where a command omits them.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub fp_rate: f64,
    pub capacity: u64,
    /// 0 for a filter that does not grow.
    pub expansion: u32,
    /// `None` unless the family is the cuckoo filter.
    pub cuckoo_params: Option<CuckooParams>,
}

impl Defaults {
    /// Returns these defaults with a non-zero expansion, for a filter that must be able to grow.
    pub fn with_growth(self) -> Self {
        let expansion = if self.expansion == 0 {
            2
        } else {
            self.expansion
        };
        Self { expansion, ..self }
    }
}

/// When a new key expires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyExpiry {
    AfterSeconds(u64),
    /// The form that is propagated.
    AtUnixMs(u64),
}

impl KeyExpiry {
    pub fn to_unix_ms(self, now_ms: u64) -> u64 {
        match self {
            Self::AfterSeconds(seconds) => now_ms + seconds * 1_000,
            Self::AtUnixMs(time_ms) => time_ms,
        }
    }
}

/// The parsed options of RESERVE, PLAN or INSERT. A field is `None` or false if it was not given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CreateOptions {
    pub fp_rate: Option<f64>,
    pub capacity: Option<u64>,
    pub expansion: Option<u32>,
    pub is_nonscaling: bool,
    pub no_create: bool,
    pub seed: Option<u64>,
    pub window_seconds: Option<u64>,
    pub no_refresh: bool,
    pub ignores_case: bool,
    pub is_initializing: bool,
    pub key_expiry: Option<KeyExpiry>,
    /// True if the insert skips items that are present. It is not a parameter of the filter.
    pub is_nx: bool,
    pub layout: Option<LayoutId>,
    /// A lower bound on the default capacity.
    pub min_default_capacity: u64,
    pub dimensions: Option<Dimensions>,
    pub bucket_size: Option<u8>,
    pub max_iterations: Option<u16>,
    /// valkey-bloom's ratio between the false-positive rates of consecutive layers. Only its
    /// layout uses it.
    pub tightening_ratio: Option<f64>,
    /// The seed of valkey-bloom's layout.
    pub valkey_seed: Option<[u8; 32]>,
    /// The capacity that the filter must be able to grow to.
    pub required_scale: Option<u64>,
}

/// The parsed arguments of INSERT after the key.
#[derive(Clone, Copy)]
pub struct InsertArgs {
    pub options: CreateOptions,
    /// The number of arguments between the key and the first item, including `ITEMS`.
    pub option_arg_count: usize,
}

impl CreateOptions {
    /// Returns the configuration of the new filter. `default_seed` applies if no seed was given.
    #[inline(always)]
    pub fn resolve_config<T: Family>(
        &self,
        defaults: Defaults,
        default_seed: u64,
    ) -> Result<ValidatedConfig<T>> {
        let defaults = if self.window_seconds.is_some() {
            defaults.with_growth()
        } else {
            defaults
        };
        let growth = match self.expansion {
            Some(0) => Growth::Expansion(0),
            _ if self.is_nonscaling => Growth::Fixed,
            factor => Growth::Expansion(factor.unwrap_or(defaults.expansion)),
        };
        let cuckoo_params = defaults.cuckoo_params.map(|default_params| CuckooParams {
            bucket_size: self.bucket_size.unwrap_or(default_params.bucket_size),
            max_iterations: self.max_iterations.unwrap_or(default_params.max_iterations),
        });
        // A cuckoo filter's default rate is no higher than RedisBloom's for the same bucket size.
        let default_fp_rate = cuckoo_params.map_or(defaults.fp_rate, |params| {
            params.fp_rate().min(defaults.fp_rate)
        });
        let layout = self.layout.unwrap_or(T::DEFAULT_LAYOUT);
        // `bf-error-rate` can be lower than any native layout supports.
        let min_fp_rate = if layout == layouts::REDISBLOOM {
            0.0
        } else {
            MIN_FP_RATE
        };
        let config = FilterConfig {
            capacity: self
                .capacity
                .unwrap_or(defaults.capacity.max(self.min_default_capacity)),
            fp_rate: self.fp_rate.unwrap_or(default_fp_rate.max(min_fp_rate)),
            growth,
            seed: self.seed.unwrap_or(default_seed),
            layout,
            window_seconds: self.window_seconds,
            no_refresh: self.no_refresh,
            is_initializing: self.is_initializing,
            ignores_case: self.ignores_case,
            dimensions: self.dimensions,
            cuckoo_params,
            valkey_params: (layout == layouts::VALKEY)
                .then(|| self.resolve_valkey_params(default_seed)),
        };
        Ok(config.validate()?)
    }

    fn resolve_valkey_params(&self, default_seed: u64) -> ValkeyParams {
        let defaults = ValkeyParams::from_seed(default_seed);
        ValkeyParams {
            seed: self.valkey_seed.unwrap_or(defaults.seed),
            tightening_ratio: self.tightening_ratio.unwrap_or(defaults.tightening_ratio),
        }
    }

    /// Rejects conflicting options, whether or not the command will create a filter.
    pub fn check_conflicts<T: Family>(&self) -> Result<()> {
        if (self.seed.is_some() || self.ignores_case)
            && let Some(layout_name) = self.get_unseeded_layout_name::<T>()
        {
            let option = if self.ignores_case { "NOCASE" } else { "SEED" };
            return Err(format!(
                "{option} is not supported with LAYOUT {layout_name}; the default layout supports it"
            )
            .into());
        }
        if self.fp_rate.is_some() && self.layout == Some(layouts::CUCKOO_REDISBLOOM) {
            return Err(
                "LAYOUT REDISBLOOM takes no ERROR; BUCKETSIZE determines its false-positive rate"
                    .into(),
            );
        }
        if self.layout == Some(layouts::COMPACT) && !self.is_initializing {
            return Err(
                "LAYOUT COMPACT requires FILLING; a static filter is built from all its items at once, by `bloomgate load --compact`".into()
            );
        }
        if self.window_seconds.is_some() || self.no_refresh {
            self.check_window_options::<T>()?;
        }
        Ok(())
    }

    fn check_window_options<T: Family>(&self) -> Result<()> {
        const VALID_DEFAULTS: Defaults = Defaults {
            fp_rate: 0.01,
            capacity: 1,
            expansion: 2,
            cuckoo_params: None,
        };
        match (
            self.resolve_config::<T>(VALID_DEFAULTS, 0),
            self.window_seconds,
        ) {
            (
                Err(Error::Filter(FilterError::Refused(rule @ Rule::WindowLength))),
                Some(seconds),
            ) => Err(Error::from_violated_rule(
                rule,
                seconds.to_string().as_bytes(),
            )),
            (result, _) => result.map(drop),
        }
    }

    /// Returns the name of the requested layout if its hash takes no seed.
    fn get_unseeded_layout_name<T: Family>(&self) -> Option<&'static str> {
        let layout = T::layout(self.layout?)?;
        (!layout.is_seeded).then_some(layout.name)
    }

    /// Returns true if the options create the same filter on every server, whatever its settings,
    /// clock and random numbers.
    #[inline]
    pub fn is_deterministic<T: Family>(&self, defaults: Defaults) -> bool {
        let has_growth = self.expansion.is_some() || self.is_nonscaling;
        let has_fp_rate = self.fp_rate.is_some() || self.layout == Some(layouts::CUCKOO_REDISBLOOM);
        let has_cuckoo_params =
            defaults.cuckoo_params.is_none() || self.bucket_size.and(self.max_iterations).is_some();
        let has_size = has_fp_rate && self.capacity.is_some() && has_growth && has_cuckoo_params;
        let has_seed = match self.layout {
            Some(layouts::VALKEY) => self.valkey_seed.is_some(),
            _ => self.seed.is_some() || self.get_unseeded_layout_name::<T>().is_some(),
        };
        let needs_clock = matches!(self.key_expiry, Some(KeyExpiry::AfterSeconds(_)));
        has_seed && !needs_clock && (has_size || self.dimensions.is_some())
    }

    /// Returns true if a seed or a layout is given. Every creation that Bloomgate propagates has
    /// one, so a replayed creation with neither comes from an external module.
    #[inline]
    pub fn has_seed_or_layout(&self) -> bool {
        self.seed.is_some() || self.layout.is_some()
    }
}
