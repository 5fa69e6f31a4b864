//! The arguments of the RESERVE that is propagated for a new filter.
//!
//! Consecutive filters usually differ only in their seeds, so the other arguments' strings are
//! reused. Creating them takes a tenth of the time of creating a small filter.

use std::cell::RefCell;

use bloomgate_filter::embed::{Family, FilterConfig, ValidatedConfig};

use super::propagation::ArgList;
use crate::ffi::string::OwnedString;
use crate::syntax::reserve_args::format_reserve_args;

thread_local! {
    /// The last configuration with a seed of 0, and its arguments before the seed's value.
    static LAST_ARGS: RefCell<Option<(FilterConfig, ArgList)>> = const { RefCell::new(None) };
}

/// Fills the empty list `args`; see [`format_reserve_args`].
pub fn push_reserve_args<T: Family>(
    args: &mut ArgList,
    config: &ValidatedConfig<T>,
    capacity: u64,
    expires_at_ms: Option<u64>,
) {
    // Only then is the seed the last argument, and the others depend on nothing but `config`.
    let is_reusable = config.layout == T::DEFAULT_LAYOUT
        && capacity == config.capacity
        && expires_at_ms.is_none();
    LAST_ARGS.with_borrow_mut(|last_args| match last_args {
        Some((last_config, leading_args)) if is_reusable && *last_config == config.seed(0) => {
            args.clone_from(leading_args);
            args.push(OwnedString::new(itoa::Buffer::new().format(config.seed)));
        }
        _ => {
            format_reserve_args(config, capacity, expires_at_ms, |arg| {
                args.push(OwnedString::new(arg))
            });
            if is_reusable {
                *last_args = Some((
                    config.seed(0),
                    args[..args.len() - 1].iter().cloned().collect(),
                ));
            }
        }
    });
}
