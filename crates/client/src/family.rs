//! The commands and key types that each server module has for the filter families.

use std::ffi::CStr;

use bloomgate_protocol::family::Family;
use bloomgate_protocol::names::CommandNamespace;
use redis::{Cmd, cmd};

/// A server module that implements filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    Bloomgate(CommandNamespace),
    RedisBloom,
    ValkeyBloom,
}

impl Module {
    /// Bloomgate in drop-in mode, which excludes the external modules from the server.
    pub const DROP_IN: Self = Self::Bloomgate(CommandNamespace::DropIn);
    /// Bloomgate in coexistence mode, in which an external module may be loaded too.
    pub const COEXISTENCE: Self = Self::Bloomgate(CommandNamespace::Coexistence);

    /// Returns the namespace of the module's commands. Drop-in mode has RedisBloom's names.
    pub fn namespace(self) -> CommandNamespace {
        match self {
            Self::Bloomgate(namespace) => namespace,
            Self::RedisBloom | Self::ValkeyBloom => CommandNamespace::DropIn,
        }
    }

    /// Returns the name that messages use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bloomgate(_) => "Bloomgate",
            Self::RedisBloom => "RedisBloom",
            Self::ValkeyBloom => "valkey-bloom",
        }
    }

    /// Returns each filter type that a server with this module can have, with its `TYPE` reply.
    pub(crate) fn list_key_types(self) -> impl Iterator<Item = (&'static CStr, KeyType)> {
        let original_modules = [Self::RedisBloom, Self::ValkeyBloom, Self::COEXISTENCE];
        let all_types = original_modules.into_iter().flat_map(|module| {
            Family::ALL.into_iter().filter_map(move |family| {
                Some((module.find_type_name(family)?, KeyType::new(family, module)))
            })
        });
        all_types.filter_map(move |(type_name, key_type)| match self {
            Self::DROP_IN => Some((type_name, KeyType::new(key_type.family, self))),
            Self::COEXISTENCE => Some((type_name, key_type)),
            _ => (key_type.module == self).then_some((type_name, key_type)),
        })
    }

    /// Returns the key type that this module has introduced for `family`.
    fn find_type_name(self, family: Family) -> Option<&'static CStr> {
        let names = family.names();
        match self {
            Self::Bloomgate(_) => Some(names.native.type_name),
            Self::RedisBloom => Some(names.redisbloom?.type_name),
            Self::ValkeyBloom => names.valkey_bloom_type_name,
        }
    }
}

/// The family of a key's filter, and the module whose commands operate on the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyType {
    pub family: Family,
    pub module: Module,
}

impl KeyType {
    pub fn new(family: Family, module: Module) -> Self {
        Self { family, module }
    }

    /// Returns the command prefix, such as `BF`.
    pub fn prefix(self) -> &'static str {
        let names = self.family.names();
        names.get_primary(self.module.namespace()).prefix
    }

    /// Returns the command `<prefix>.<verb>`, with no arguments.
    pub fn build_command(self, verb: &str) -> Cmd {
        cmd(&format!("{}.{verb}", self.prefix()))
    }

    /// Returns true unless the key belongs to Bloomgate.
    pub fn is_external(self) -> bool {
        !matches!(self.module, Module::Bloomgate(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn type_names_map_to_prefixes_of_owning_module() {
        for (module, expected) in [
            (Module::DROP_IN, "BF CF BF BF CF CBF"),
            (Module::COEXISTENCE, "BF CF BF GBF GCF CBF"),
            (Module::RedisBloom, "BF CF"),
            (Module::ValkeyBloom, "BF"),
        ] {
            let key_types = module.list_key_types();
            let prefixes: Vec<_> = key_types.map(|(_, key_type)| key_type.prefix()).collect();
            assert_eq!(prefixes.join(" "), expected, "{module:?}");
        }
    }
}
