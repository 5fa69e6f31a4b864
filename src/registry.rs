//! The families of filters, and the registration of their types and commands.

use std::collections::BTreeMap;
use std::ffi::CStr;

use bloomgate_filter::embed::{self, BloomTable, Budget, CountingTable, CuckooTable, Value};
use bloomgate_protocol::names::{self as protocol_names, FamilyNames};

use crate::commands::builder::CommandDef;
use crate::commands::table;
use crate::compat::{self, redisbloom, valkey_bloom};
use crate::compat_hooks::CompatHooks;
use crate::family::Family;
use crate::ffi::data_type::TypeHandles;
use crate::ffi::rdb::RdbStream;
use crate::ffi::startup::Startup;
use crate::maintenance::scan_hooks::ScanHooks;
use crate::staleness::journal::JournalHooks;
use crate::syntax::create_options::Defaults;
use crate::syntax::grammar::{self, Grammar};
use crate::{names, persistence, settings};

const FAMILIES: [FamilyEntry; 3] = [
    FamilyEntry::new::<BloomFamily>(
        redisbloom::BLOOM_ACL_CATEGORY,
        &[
            table::list_common_commands::<BloomFamily>,
            table::list_bloom_commands::<BloomFamily>,
            table::list_standard_bloom_commands::<BloomFamily>,
            redisbloom::table::list_bloom_commands::<BloomFamily>,
            redisbloom::table::list_standard_bloom_commands::<BloomFamily>,
            valkey_bloom::commands::list_commands::<BloomFamily>,
        ],
    ),
    FamilyEntry::new::<CountingFamily>(
        redisbloom::BLOOM_ACL_CATEGORY,
        &[
            table::list_common_commands::<CountingFamily>,
            table::list_bloom_commands::<CountingFamily>,
            table::list_removal_commands::<CountingFamily>,
            table::list_counting_commands::<CountingFamily>,
            redisbloom::table::list_bloom_commands::<CountingFamily>,
        ],
    ),
    FamilyEntry::new::<CuckooFamily>(
        redisbloom::CUCKOO_ACL_CATEGORY,
        &[
            table::list_common_commands::<CuckooFamily>,
            table::list_removal_commands::<CuckooFamily>,
            redisbloom::table::list_cuckoo_commands::<CuckooFamily>,
        ],
    ),
];

/// Implements [`Family::type_handles`] with a new static.
macro_rules! define_type_handles {
    () => {
        #[inline(always)]
        fn type_handles() -> &'static TypeHandles {
            static HANDLES: TypeHandles = TypeHandles::new();
            &HANDLES
        }
    };
}

/// `BF.*` and `GBF.*`: standard Bloom filters.
struct BloomFamily;

impl Family for BloomFamily {
    type Table = BloomTable;

    const NAMES: FamilyNames = protocol_names::BLOOM;
    const DISPLAY_NAME: &'static str = "Bloom filter";
    const GRAMMAR: Grammar = grammar::BLOOM;
    const COMPAT: Option<CompatHooks> = Some(compat::BLOOM_HOOKS);

    define_type_handles!();

    fn restore_external_value(
        stream: &mut RdbStream,
        type_name: Option<&CStr>,
        encoding_version: u64,
        budget: Budget,
    ) -> bloomgate_filter::Result<Value<BloomTable>> {
        if type_name == Self::NAMES.valkey_bloom_type_name {
            embed::valkey_bloom::read_value(stream, encoding_version, budget).map(Value::Ready)
        } else {
            Value::restore_compat(stream, encoding_version, budget)
        }
    }
}

/// `CBF.*`: counting Bloom filters.
struct CountingFamily;

impl Family for CountingFamily {
    type Table = CountingTable;

    const NAMES: FamilyNames = protocol_names::COUNTING;
    const DISPLAY_NAME: &'static str = "counting Bloom filter";
    const GRAMMAR: Grammar = grammar::COUNTING;
    const COMPAT: Option<CompatHooks> = None;

    define_type_handles!();
}

/// `CF.*` and `GCF.*`: cuckoo filters.
struct CuckooFamily;

impl Family for CuckooFamily {
    type Table = CuckooTable;

    const NAMES: FamilyNames = protocol_names::CUCKOO;
    const DISPLAY_NAME: &'static str = "cuckoo filter";
    const SINCE: &'static str = "0.2.0";
    const GRAMMAR: Grammar = grammar::CUCKOO;
    const COMPAT: Option<CompatHooks> = Some(compat::CUCKOO_HOOKS);

    define_type_handles!();

    fn get_defaults() -> Defaults {
        settings::get_cuckoo_defaults()
    }
}

type CommandGroup = fn() -> Vec<CommandDef>;

/// A family with its type erased.
struct FamilyEntry {
    names: FamilyNames,
    /// An additional ACL category for its commands in drop-in mode.
    drop_in_acl_category: &'static str,
    command_groups: &'static [CommandGroup],
    register_type: fn(&Startup) -> bool,
    scan_hooks: ScanHooks,
    journal_hooks: JournalHooks,
}

impl FamilyEntry {
    const fn new<F: Family>(
        drop_in_acl_category: &'static str,
        command_groups: &'static [CommandGroup],
    ) -> Self {
        Self {
            names: F::NAMES,
            drop_in_acl_category,
            command_groups,
            register_type: persistence::register_type::<F>,
            scan_hooks: ScanHooks::new::<F>(),
            journal_hooks: JournalHooks::new::<F>(),
        }
    }

    /// Registers `commands` under each prefix. Returns false if a name is already registered.
    fn register_commands(
        &self,
        startup: &Startup,
        commands: &[CommandDef],
        acl_categories: &[&str],
    ) -> bool {
        self.names
            .list_prefixes(names::get_namespace())
            .all(|prefix| {
                commands.iter().all(|command| {
                    let name = command.format_name(prefix);
                    startup.register_command(
                        &name,
                        command.entry_point,
                        &command.info,
                        acl_categories,
                    )
                })
            })
    }
}

/// Registers every family's type and commands. Returns false if another module has one of the
/// names.
pub fn register_families(startup: &Startup) -> bool {
    // Families share ACL categories, and the server rejects a second registration of one.
    let mut category_results = BTreeMap::new();
    let mut redisbloom_writes = Vec::new();
    for family in &FAMILIES {
        let drop_in_category = names::is_drop_in().then_some(family.drop_in_acl_category);
        let mut acl_categories: Vec<_> = drop_in_category
            .into_iter()
            .chain([names::ACL_CATEGORY])
            .collect();
        acl_categories.retain(|name| {
            *category_results
                .entry(*name)
                .or_insert_with(|| startup.register_acl_category(name))
        });
        let commands: Vec<_> = family
            .command_groups
            .iter()
            .flat_map(|list_commands| list_commands())
            .collect();
        if !(family.register_type)(startup)
            || !family.register_commands(startup, &commands, &acl_categories)
        {
            return false;
        }
        if let Some(prefix) = family.names.redisbloom {
            let to_entry = |command: &CommandDef| {
                Some((command.format_name(prefix), command.compat_write_kind?))
            };
            redisbloom_writes.extend(commands.iter().filter_map(to_entry));
        }
    }
    redisbloom::writes::set_write_commands(redisbloom_writes);
    true
}

pub fn list_scan_hooks() -> Vec<ScanHooks> {
    FAMILIES.iter().map(|family| family.scan_hooks).collect()
}

pub fn list_journal_hooks() -> Vec<JournalHooks> {
    FAMILIES.iter().map(|family| family.journal_hooks).collect()
}
