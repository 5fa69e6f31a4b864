//! The names of the module, its commands and its key types.

use std::ffi::CStr;

/// The set of names that the module registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandNamespace {
    /// RedisBloom's names and Bloomgate's. This is the default.
    DropIn,
    /// Only Bloomgate's, so that RedisBloom can be loaded too (`bf-beside yes`).
    Coexistence,
}

impl CommandNamespace {
    /// Returns the module's name, which is also the name of its `INFO` section.
    pub const fn module_name(self) -> &'static CStr {
        match self {
            Self::DropIn => c"bf",
            Self::Coexistence => c"bloomgate",
        }
    }
}

/// A command prefix such as `BF`, with the key type that belongs to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommandPrefix {
    /// The part of a command's name before the dot.
    pub prefix: &'static str,
    /// The reply of `TYPE`, and the type's name in an RDB file. It has exactly nine characters.
    pub type_name: &'static CStr,
    // The commands that the module itself propagates.
    pub reserve: &'static CStr,
    pub insert: &'static CStr,
    pub insert_nx: &'static CStr,
    pub load: &'static CStr,
    pub load_chunk: &'static CStr,
    pub rebuild: &'static CStr,
    pub rotate: &'static CStr,
    pub set_stale: &'static CStr,
}

macro_rules! command_prefix {
    ($prefix:literal, $type_name:literal) => {
        CommandPrefix {
            prefix: $prefix,
            type_name: $type_name,
            reserve: to_c_str(concat!($prefix, ".RESERVE\0")),
            insert: to_c_str(concat!($prefix, ".INSERT\0")),
            insert_nx: to_c_str(concat!($prefix, ".INSERTNX\0")),
            load: to_c_str(concat!($prefix, ".LOAD\0")),
            load_chunk: to_c_str(concat!($prefix, ".LOADCHUNK\0")),
            rebuild: to_c_str(concat!($prefix, ".REBUILD\0")),
            rotate: to_c_str(concat!($prefix, ".ROTATE\0")),
            set_stale: to_c_str(concat!($prefix, ".SETSTALE\0")),
        }
    };
}

const fn to_c_str(text: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("a command name must end with its only NUL byte"),
    }
}

/// The command prefixes of one family of filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FamilyNames {
    /// Registered in both namespaces.
    pub native: CommandPrefix,
    /// RedisBloom's, if it has the family. Registered only in [`CommandNamespace::DropIn`].
    pub redisbloom: Option<CommandPrefix>,
    /// valkey-bloom's key type, if it has the family. Its commands have RedisBloom's prefix.
    pub valkey_bloom_type_name: Option<&'static CStr>,
}

pub const BLOOM: FamilyNames = FamilyNames {
    native: command_prefix!("GBF", c"bloomgate"),
    redisbloom: Some(command_prefix!("BF", c"MBbloom--")),
    valkey_bloom_type_name: Some(c"bloomfltr"),
};
pub const COUNTING: FamilyNames = FamilyNames {
    native: command_prefix!("CBF", c"cntbloom-"),
    redisbloom: None,
    valkey_bloom_type_name: None,
};
pub const CUCKOO: FamilyNames = FamilyNames {
    native: command_prefix!("GCF", c"cuckoo-bg"),
    redisbloom: Some(command_prefix!("CF", c"MBbloomCF")),
    valkey_bloom_type_name: None,
};

impl FamilyNames {
    /// Returns the prefix that new keys and propagated commands have in `namespace`.
    #[inline]
    pub const fn get_primary(&self, namespace: CommandNamespace) -> CommandPrefix {
        match (self.redisbloom, namespace) {
            (Some(prefix), CommandNamespace::DropIn) => prefix,
            _ => self.native,
        }
    }

    /// Returns every prefix that `namespace` registers, the primary one first.
    pub fn list_prefixes(
        &self,
        namespace: CommandNamespace,
    ) -> impl Iterator<Item = CommandPrefix> + use<> {
        let redisbloom = self
            .redisbloom
            .filter(|_| namespace == CommandNamespace::DropIn);
        redisbloom.into_iter().chain([self.native])
    }

    /// Returns every key type that `namespace` registers, the primary one first.
    pub fn list_type_names(
        &self,
        namespace: CommandNamespace,
    ) -> impl Iterator<Item = &'static CStr> + use<> {
        let valkey_bloom = self
            .valkey_bloom_type_name
            .filter(|_| namespace == CommandNamespace::DropIn);
        let prefixes = self.list_prefixes(namespace);
        prefixes.map(|prefix| prefix.type_name).chain(valkey_bloom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coexistence_registers_no_redisbloom_prefix() {
        let list = |names: FamilyNames, namespace| -> Vec<&str> {
            let prefixes = names.list_prefixes(namespace);
            prefixes.map(|entry| entry.prefix).collect()
        };
        assert_eq!(list(BLOOM, CommandNamespace::DropIn), ["BF", "GBF"]);
        assert_eq!(list(CUCKOO, CommandNamespace::Coexistence), ["GCF"]);
        assert_eq!(list(COUNTING, CommandNamespace::DropIn), ["CBF"]);
        let primary = CUCKOO.get_primary(CommandNamespace::DropIn);
        assert_eq!(primary.insert_nx, c"CF.INSERTNX");
    }
}
