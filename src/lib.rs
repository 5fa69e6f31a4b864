//! Bloomgate: Bloom, counting Bloom and cuckoo filters as a module for Redis and Valkey.
//!
//! The filters themselves are in `bloomgate-filter`. `ARCHITECTURE.md` describes the structure.

mod arg_spec;
mod commands;
mod compat;
mod compat_hooks;
mod epoch;
mod error;
mod expiry_schedule;
mod family;
mod ffi;
mod maintenance;
mod memory;
mod metrics;
mod names;
mod persistence;
mod registry;
mod replication;
mod response;
mod settings;
mod staleness;
mod syntax;
mod value;

use bloomgate_filter::embed::background;

use crate::compat::valkey_bloom;
use crate::ffi::events::ServerEvent;
use crate::ffi::server;
use crate::ffi::startup::{Startup, define_on_load};
use crate::ffi::string::Arg;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const NAME_CONFLICT_ERROR: &str = "Bloomgate cannot load: another module, such as RedisBloom or valkey-bloom, has \
    already registered the name 'bf' or the BF commands. To load both, put `bf-beside yes` after Bloomgate's path. To \
    replace that module, remove its loadmodule line; the official Redis 8 image loads RedisBloom by default. See \
    docs/guides/switching.md.";
const ALREADY_LOADED_ERROR: &str = "Bloomgate cannot load: it is already loaded";
const DROP_IN_NOTICE: &str = "Drop-in mode: it registers the BF and CF commands, so RedisBloom or valkey-bloom will \
    fail to load unless `bf-beside yes` follows Bloomgate's path.";
const COEXISTENCE_NOTICE: &str = "Coexistence mode: its commands start with GBF, GCF and CBF.";

define_on_load!(initialize_module, start_background_tasks);

fn initialize_module(startup: &Startup, args: &[Arg]) -> Result<(), String> {
    // A second load of the same file shares the first one's statics, and must not change them.
    if server::is_module_loaded() {
        return Err(ALREADY_LOADED_ERROR.to_owned());
    }
    settings::apply_load_arguments(args, &valkey_bloom::settings::SETTINGS)?;
    let (conflict_error, mode_notice) = if names::is_drop_in() {
        (NAME_CONFLICT_ERROR, DROP_IN_NOTICE)
    } else {
        (ALREADY_LOADED_ERROR, COEXISTENCE_NOTICE)
    };
    let module_name = names::get_namespace().module_name();
    if !startup.register_module(module_name, encode_version())
        || !registry::register_families(startup)
    {
        return Err(conflict_error.to_owned());
    }
    startup.register_settings(
        &module_name.to_string_lossy(),
        names::is_drop_in(),
        &settings::SETTINGS,
        if names::is_drop_in() {
            &valkey_bloom::settings::SETTINGS
        } else {
            &[]
        },
    )?;
    startup.register_info_section(metrics::report_info_fields);
    replication::fence::arm_fence();
    replication::aof_tag::initialize_tag();
    startup.subscribe_to_events(handle_server_event);
    let kernel_name = settings::get_kernel().name();
    let message = format!("Bloomgate {VERSION}, {kernel_name} kernel. {mode_notice}");
    startup.log_message(c"notice", &message);
    Ok(())
}

fn handle_server_event(event: ServerEvent) {
    replication::fence::handle_server_event(event);
    replication::aof_tag::handle_server_event(event);
    staleness::handle_server_event(event);
}

fn start_background_tasks() {
    staleness::start_detection(registry::list_journal_hooks());
    maintenance::cron::start_cron(registry::list_scan_hooks());
    if let Err(error) = background::start() {
        server::log_warning(&format!(
            "Bloomgate cannot start its background thread ({error}), so allocating or freeing a large filter will block the server"
        ));
    }
}

/// Returns [`VERSION`] in the encoding that modules use: 1.2.3 is 10203.
fn encode_version() -> i32 {
    let components = VERSION
        .split('.')
        .take(3)
        .map(|component| component.parse().unwrap_or(0));
    components.fold(0, |version, component| version * 100 + component)
}
