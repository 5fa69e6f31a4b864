//! CARD, STATS and PLAN.

use bloomgate_filter::embed::{Engine, FillEstimate, Summary, Value};
use bloomgate_protocol::stats::{FilterStats, StatValue};

use super::access::{get_filter, get_query_time_ms, open_for_read};
use super::create::apply_layout_setting;
use crate::epoch;
use crate::error::{Error, Result};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::context::is_client_connected;
use crate::ffi::key::Keyspace;
use crate::ffi::reply::Reply;
use crate::ffi::server;
use crate::settings;

pub fn handle_card<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let item_count = get_filter(&key)?.map_or(0, |filter| {
        filter.summary(get_query_time_ms(filter)).item_count
    });
    call.reply_with(Reply::Unsigned(item_count));
    Ok(())
}

pub fn handle_stats<F: Family>(call: &Call, keyspace: &mut Keyspace) -> Result<()> {
    let key = open_for_read::<F>(call, keyspace)?;
    let stats = match key.value().ok_or(Error::NotFound)?.inner() {
        Value::Ready(filter) => {
            let now_ms = get_query_time_ms(filter);
            let summary = Summary {
                // `bf-layout REDISBLOOM` turns detection off.
                is_tracked: filter.is_tracked() && !settings::prefers_compat_layout(),
                stale_event: epoch::find_stale_event(filter, now_ms),
                ..filter.summary(now_ms)
            };
            FilterStats {
                is_loader_connected: filter
                    .loader_session()
                    .is_some_and(|client_id| is_client_connected(client_id.get())),
                ..FilterStats::from_summary(&summary, filter.estimate_fill(now_ms))
            }
        }
        Value::Loading(decoder) => {
            let summary = decoder.summary(server::get_unix_time_ms());
            FilterStats {
                is_loading_chunks: true,
                ..FilterStats::from_summary(&summary, FillEstimate::default())
            }
        }
    };
    send_stats(call, &stats);
    Ok(())
}

pub fn handle_plan<F: Family>(call: &Call, _: &mut Keyspace) -> Result<()> {
    let mut options = F::GRAMMAR.parse_reserve::<F::Table>(call.args)?;
    apply_layout_setting::<F>(&mut options);
    let config = options.resolve_config::<F::Table>(F::get_defaults(), 0)?;
    // A random seed is generated only when the filter is created.
    let summary = Summary {
        seed: options.seed,
        ..Engine::plan(&config)?
    };
    send_stats(
        call,
        &FilterStats::from_summary(&summary, FillEstimate::default()),
    );
    Ok(())
}

fn send_stats(call: &Call, stats: &FilterStats) {
    let fields = stats.to_fields();
    call.reply_with_map(&fields.each_ref().map(|(name, value)| {
        let reply = match value {
            StatValue::Integer(number) => Reply::Unsigned(*number),
            StatValue::Double(number) => Reply::Double(*number),
            StatValue::Boolean(flag) => Reply::Boolean(*flag),
            StatValue::Text(text) => Reply::BulkString(text.as_bytes()),
            StatValue::Null => Reply::Null,
        };
        (*name, reply)
    }));
}
