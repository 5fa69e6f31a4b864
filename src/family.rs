//! What differs between the families of filters. The command handlers are generic over [`Family`].

use std::ffi::CStr;

use bloomgate_filter::embed::{Budget, Engine, TableCodec, Value};
use bloomgate_protocol::names::{CommandPrefix, FamilyNames};

use crate::compat_hooks::CompatHooks;
use crate::ffi::data_type::TypeHandles;
use crate::ffi::rdb::RdbStream;
use crate::syntax::create_options::Defaults;
use crate::syntax::grammar::Grammar;
use crate::{names, settings};

pub trait Family: Sized + 'static {
    /// The library's table type.
    type Table: TableCodec;

    const NAMES: FamilyNames;
    /// The name of such a filter in `COMMAND DOCS`.
    const DISPLAY_NAME: &'static str;
    /// The release that added the family.
    const SINCE: &'static str = "0.1.0";
    const GRAMMAR: Grammar;
    /// `None` if no external module has this family.
    const COMPAT: Option<CompatHooks>;

    /// Returns a static that no other family uses.
    fn type_handles() -> &'static TypeHandles;

    /// Returns the parameters that the settings give a new filter.
    #[inline]
    fn get_defaults() -> Defaults {
        settings::get_bloom_defaults()
    }

    /// Decodes the RDB value that an external module has saved under `_type_name`.
    fn restore_external_value(
        stream: &mut RdbStream,
        _type_name: Option<&CStr>,
        encoding_version: u64,
        budget: Budget,
    ) -> bloomgate_filter::Result<Value<Self::Table>> {
        Value::restore_compat(stream, encoding_version, budget)
    }

    /// Returns the names of this server's new keys and propagated commands.
    #[inline]
    fn get_primary_prefix() -> CommandPrefix {
        Self::NAMES.get_primary(names::get_namespace())
    }
}

/// A filter of the family `F`.
pub type Filter<F> = Engine<<F as Family>::Table>;

/// Returns true if `filter` has the [`CompatHooks::secondary_layout`].
pub fn has_secondary_layout<F: Family>(filter: &Filter<F>) -> bool {
    F::COMPAT.is_some_and(|compat| compat.secondary_layout == Some(filter.layout()))
}
