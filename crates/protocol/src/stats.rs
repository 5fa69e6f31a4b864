//! The reply of `STATS` and `PLAN`. The module encodes it and clients decode it, from one table.

use std::ffi::CStr;

use bloomgate_filter::embed::{FillEstimate, LossCause, LossEvent, Summary};

/// The value of one field. In RESP2 a boolean arrives as an integer, and a double as text.
#[derive(Clone, Debug, PartialEq)]
pub enum StatValue {
    Integer(u64),
    Double(f64),
    Boolean(bool),
    Text(String),
    Null,
}

/// A field of a reply has a value of an unexpected type.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the STATS field {name} has the unexpected value {value:?}")]
pub struct StatsFieldError {
    pub name: String,
    pub value: StatValue,
}

/// Declares [`FilterStats`] from its fields, each with its name in the reply, in the reply's order.
macro_rules! filter_stats {
    ($($(#[$doc:meta])* $name:literal => $field:ident: $type:ty,)*) => {
        /// A filter's parameters, counts and state.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct FilterStats {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl FilterStats {
            /// Returns each field's name and value, in the order of the reply.
            pub fn to_fields(&self) -> [(&'static CStr, StatValue); [$($name),*].len()] {
                [$(($name, self.$field.to_value())),*]
            }

            /// Decodes a reply. A field that an earlier release lacks keeps its default, and one
            /// that a later release adds is ignored.
            pub fn from_fields(
                fields: impl IntoIterator<Item = (String, StatValue)>,
            ) -> Result<Self, StatsFieldError> {
                let mut stats = Self::default();
                for (name, value) in fields {
                    $(if name.as_bytes() == $name.to_bytes() {
                        stats.$field =
                            StatField::from_value(&value).ok_or(StatsFieldError { name, value })?;
                        continue;
                    })*
                }
                Ok(stats)
            }
        }
    };
}

filter_stats! {
    /// The name of the layout that inserts go to.
    c"layout" => layout: String,
    /// True if a duplicate insert is counted.
    c"counting" => is_multiset: bool,
    /// The target false-positive rate.
    c"error" => fp_rate: f64,
    c"capacity" => capacity: u64,
    c"items" => item_count: u64,
    c"layers" => layer_count: u64,
    c"bytes" => memory_bytes: u64,
    /// The fraction of bits that are set, or of slots that are occupied.
    c"fill" => fill_ratio: f64,
    c"current_error" => estimated_fp_rate: f64,
    /// 0 if the filter does not grow.
    c"expansion" => expansion: u64,
    /// Decimal digits, since not every client has 64-bit integers.
    c"seed" => seed: Option<String>,
    /// 0 if the filter has no window.
    c"window" => window_seconds: u64,
    /// A window's steady-state memory at its capacity.
    c"window_bytes" => window_bytes: u64,
    c"rebuilding" => is_rebuilding: bool,
    /// True until the last chunk of a dump has arrived.
    c"loading" => is_loading_chunks: bool,
    /// True until the initial load is finished.
    c"filling" => is_initializing: bool,
    /// True if a client other than a loader may have inserted since the last load began, and
    /// for a stale filter.
    c"touched" => is_dirty: bool,
    /// True if a duplicate insert does not extend an item's lifetime in a window.
    c"norenew" => no_refresh: bool,
    c"distinct" => distinct_count: u64,
    /// True for the placeholder that a failed replay leaves. Its parameters are meaningless.
    c"diverged" => is_diverged: bool,
    /// True if the filter may have lost items, so that a negative result may be false.
    c"stale" => is_stale: bool,
    /// The [name](LossCause::name) of the event that made the filter stale.
    c"stale_cause" => stale_cause: Option<String>,
    /// The Unix time of that event.
    c"stale_since_ms" => stale_since_ms: Option<u64>,
    /// True if a crash or a failover makes the filter stale.
    c"tracked" => is_tracked: bool,
    /// True while the loader of the unfinished rebuild is connected to this server.
    c"loader_connected" => is_loader_connected: bool,
    /// True if the case of ASCII letters does not distinguish items.
    c"nocase" => ignores_case: bool,
}

impl FilterStats {
    pub fn from_summary(summary: &Summary, estimate: FillEstimate) -> Self {
        Self {
            layout: summary.layout.to_owned(),
            is_multiset: summary.is_multiset,
            fp_rate: summary.fp_rate,
            capacity: summary.capacity,
            item_count: summary.item_count,
            layer_count: summary.layer_count as u64,
            memory_bytes: summary.memory_bytes,
            fill_ratio: estimate.fill_ratio,
            estimated_fp_rate: estimate.fp_rate,
            expansion: summary.expansion.unwrap_or(0).into(),
            seed: summary.seed.map(|seed| seed.to_string()),
            window_seconds: summary.window_seconds.unwrap_or(0),
            window_bytes: summary.window_bytes.unwrap_or(0),
            is_rebuilding: summary.is_rebuilding,
            is_loading_chunks: false,
            is_initializing: summary.is_initializing,
            is_dirty: summary.is_dirty || summary.stale_event.is_some(),
            no_refresh: summary.no_refresh,
            distinct_count: summary.distinct_count,
            is_diverged: summary.is_diverged,
            is_stale: summary.stale_event.is_some(),
            stale_cause: (summary.stale_event).map(|event| event.cause().name().to_owned()),
            stale_since_ms: summary.stale_event.map(LossEvent::time_ms),
            is_tracked: summary.is_tracked,
            is_loader_connected: false,
            ignores_case: summary.ignores_case,
        }
    }

    /// Returns the Unix time of the promotion that made the filter stale, if one did.
    pub fn get_promotion_time_ms(&self) -> Option<u64> {
        let is_promotion = self.stale_cause.as_deref() == Some(LossCause::Promotion.name());
        self.stale_since_ms.filter(|_| is_promotion)
    }

    /// Returns true if the filter has a sliding window.
    pub fn has_window(&self) -> bool {
        self.window_seconds > 0
    }

    /// Returns true if the initial load or a rebuild is unfinished.
    pub fn is_load_in_progress(&self) -> bool {
        self.is_initializing || self.is_rebuilding
    }

    /// Returns true for a compact (ribbon) filter.
    pub fn is_compact(&self) -> bool {
        self.layout == "COMPACT"
    }

    /// Returns the name of the external system whose layout the filter has, or `None` for a native
    /// layout.
    pub fn get_external_system(&self) -> Option<&'static str> {
        match self.layout.as_str() {
            "GUAVA" => Some("Guava"),
            "VALKEY" => Some("valkey-bloom"),
            "REDISBLOOM" => Some("RedisBloom"),
            _ => None,
        }
    }

    /// Returns true for a cuckoo filter in RedisBloom's layout, whose `distinct_count` includes
    /// duplicates.
    pub fn is_redisbloom_cuckoo(&self) -> bool {
        self.is_multiset && self.layout == "REDISBLOOM"
    }
}

/// The conversion between a field of [`FilterStats`] and its [`StatValue`].
trait StatField: Sized {
    fn to_value(&self) -> StatValue;
    fn from_value(value: &StatValue) -> Option<Self>;
}

impl StatField for u64 {
    fn to_value(&self) -> StatValue {
        StatValue::Integer(*self)
    }

    fn from_value(value: &StatValue) -> Option<Self> {
        match value {
            StatValue::Integer(number) => Some(*number),
            _ => None,
        }
    }
}

impl StatField for f64 {
    fn to_value(&self) -> StatValue {
        StatValue::Double(*self)
    }

    fn from_value(value: &StatValue) -> Option<Self> {
        match value {
            StatValue::Double(number) => Some(*number),
            StatValue::Text(text) => text.parse().ok(),
            _ => None,
        }
    }
}

impl StatField for bool {
    fn to_value(&self) -> StatValue {
        StatValue::Boolean(*self)
    }

    fn from_value(value: &StatValue) -> Option<Self> {
        match value {
            StatValue::Boolean(flag) => Some(*flag),
            StatValue::Integer(number @ (0 | 1)) => Some(*number == 1),
            _ => None,
        }
    }
}

impl StatField for String {
    fn to_value(&self) -> StatValue {
        StatValue::Text(self.clone())
    }

    fn from_value(value: &StatValue) -> Option<Self> {
        match value {
            StatValue::Text(text) => Some(text.clone()),
            _ => None,
        }
    }
}

impl<T: StatField> StatField for Option<T> {
    fn to_value(&self) -> StatValue {
        self.as_ref().map_or(StatValue::Null, T::to_value)
    }

    fn from_value(value: &StatValue) -> Option<Self> {
        match value {
            StatValue::Null => Some(None),
            _ => T::from_value(value).map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use bloomgate_filter::embed::{BloomTable, Engine, FilterConfig, layouts};

    use super::*;

    fn decode<const N: usize>(
        fields: [(&str, StatValue); N],
    ) -> Result<FilterStats, StatsFieldError> {
        FilterStats::from_fields(fields.map(|(name, value)| (name.to_owned(), value)))
    }

    #[test]
    fn encoded_fields_decode_to_equal_stats() {
        let config = FilterConfig::new(layouts::BLOCKED, 1_000, 0.001).seed(u64::MAX);
        let summary = Engine::<BloomTable>::plan(&config.validate().unwrap()).unwrap();
        let stats = FilterStats::from_summary(&summary, FillEstimate::default());
        let fields = stats.to_fields();
        let decoded = decode(fields.map(|(name, value)| (name.to_str().unwrap(), value)));
        assert_eq!(decoded.as_ref(), Ok(&stats));
        assert_eq!(stats.seed.as_deref(), Some("18446744073709551615"));
    }

    #[test]
    fn resp2_values_and_unknown_fields_are_accepted() {
        let stats = decode([
            ("error", StatValue::Text("0.01".into())),
            ("filling", StatValue::Integer(1)),
            ("added_by_a_later_release", StatValue::Integer(7)),
        ]);
        let expected = FilterStats {
            fp_rate: 0.01,
            is_initializing: true,
            ..FilterStats::default()
        };
        assert_eq!(stats, Ok(expected));
    }

    #[test]
    fn value_of_wrong_type_is_rejected_with_its_name() {
        let error = decode([("items", StatValue::Null)]).unwrap_err();
        assert_eq!(error.name, "items");
    }
}
