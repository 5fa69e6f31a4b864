//! [`FilterValue`] as a module data type: RDB, AOF rewrite, digest, COPY and defragmentation.

use bloomgate_filter::embed::{Defragmenter, LossEvent, RdbReader, Value};

use crate::epoch;
use crate::family::Family;
use crate::ffi::cluster::is_in_local_slot;
use crate::ffi::data_type::{AofCommands, ModuleType, TypeHandles};
use crate::ffi::defrag::DefragContext;
use crate::ffi::rdb::{RdbBuffer, RdbStream};
use crate::ffi::startup::Startup;
use crate::ffi::string::Arg;
use crate::memory::limit;
use crate::replication::callback_origin::CallbackOrigin;
use crate::staleness::restart;
use crate::value::FilterValue;
use crate::{expiry_schedule, names};

/// The encoding version of native values before 0.3.0. Lower versions are left to external modules
/// that have the same type name; RedisBloom has used 0 to 4, and valkey-bloom 1.
const FIRST_ENCODING_VERSION: u64 = 100;
/// Written by a release with stale detection. It adds the short form of small filters.
const ENCODING_VERSION: u64 = 101;

/// Registers the family's data type. Returns false if another module has one of its names.
pub fn register_type<F: Family>(startup: &Startup) -> bool {
    let type_names: Vec<_> = F::NAMES.list_type_names(names::get_namespace()).collect();
    startup.register_type::<FilterValue<F>>(&type_names, ENCODING_VERSION as i32)
}

impl<F: Family> FilterValue<F> {
    /// Wraps a value that was loaded or copied, and so has no entry in the expiry schedule.
    fn from_restored(value: Value<F::Table>) -> Self {
        if let Value::Ready(filter) = &value {
            expiry_schedule::schedule_immediate_scan(filter);
        }
        Self::new(value)
    }

    /// Returns the loss event that a saved form must have in place of the stored mark.
    fn find_unapplied_event(&self) -> Option<LossEvent> {
        epoch::find_event_for_read(self.filter().ok()?)
    }
}

impl<F: Family> ModuleType for FilterValue<F> {
    #[inline(always)]
    fn type_handles() -> &'static TypeHandles {
        F::type_handles()
    }

    fn load_from_rdb(
        stream: &mut RdbStream,
        name_index: usize,
        encoding_version: u64,
    ) -> Result<Self, String> {
        // `maxmemory` does not apply: a server has already accepted the value, and MIGRATE delivers
        // it as a client's RESTORE.
        let is_local_slot = stream.is_key_in_local_slot();
        let budget = |request| {
            limit::can_system_allocate(request)
                || (CallbackOrigin::detect(is_local_slot).may_be_replayed()
                    && limit::can_replay_allocate(request))
        };
        if encoding_version == ENCODING_VERSION {
            restart::record_tagged_data();
        }
        let result = match encoding_version {
            FIRST_ENCODING_VERSION | ENCODING_VERSION => {
                Value::restore(|| stream.load_string(), &budget)
            }
            ..FIRST_ENCODING_VERSION => {
                let type_name = F::NAMES
                    .list_type_names(names::get_namespace())
                    .nth(name_index);
                F::restore_external_value(stream, type_name, encoding_version, &budget)
            }
            _ => {
                return Err(format!(
                    "cannot load a filter of encoding version {encoding_version}; the maximum is {ENCODING_VERSION}, so upgrade Bloomgate"
                ));
            }
        };
        result
            .map(Self::from_restored)
            .map_err(|error| format!("cannot load a filter: {error}"))
    }

    fn handle_load_failure(stream: &RdbStream, reason: &str) {
        // A replica that loses its primary in the middle of a value retries the synchronization.
        let origin = if stream.has_io_error() {
            CallbackOrigin::LikelyClient
        } else {
            CallbackOrigin::detect(stream.is_key_in_local_slot())
        };
        origin.exit_if_replayed(reason);
    }

    fn emit_rdb_strings(&self, emit: &mut dyn FnMut(&[u8])) {
        self.inner()
            .save_compactly(self.find_unapplied_event(), emit);
    }

    fn emit_chunks(&self, emit: &mut dyn FnMut(u64, &[u8])) {
        self.inner().save(self.find_unapplied_event(), emit);
    }

    fn get_aof_commands(&self) -> AofCommands {
        let prefix = F::get_primary_prefix();
        let fence = (F::COMPAT.is_some() && names::is_drop_in()).then_some(names::FENCE_COMMAND);
        let has_window = self
            .filter()
            .is_ok_and(|filter| filter.window_seconds().is_some());
        AofCommands {
            before_chunks: fence.into_iter().chain([names::AOF_TAG_COMMAND]).collect(),
            load_chunk: prefix.load_chunk,
            // This ROTATE changes no data. It marks the inserts that follow as replayed, even if an
            // ordinary client sends the file.
            after_chunks: has_window.then_some((prefix.rotate, [c"0", c"EXPIRE"])),
        }
    }

    fn update_digest(&self, update: &mut dyn FnMut(&[u8])) {
        self.inner().digest(self.find_unapplied_event(), update);
    }

    fn memory_bytes(&self) -> u64 {
        self.inner().totals().memory_bytes
    }

    fn copy_value(&self, destination: &Arg) -> Option<Self> {
        let origin = CallbackOrigin::detect(is_in_local_slot(destination));
        let budget = |request| {
            limit::can_allocate(request)
                || (origin.may_be_replayed() && limit::can_replay_allocate(request))
        };
        match self.inner().try_clone(&budget) {
            Ok(mut copy) => {
                if let (Ok(original), Ok(filter)) = (self.filter(), copy.ready_mut())
                    && let Some(event) = epoch::find_event_for_write(original)
                {
                    filter.mark_stale(event);
                }
                Some(Self::from_restored(copy))
            }
            Err(error) => {
                origin.exit_if_replayed(&format!("cannot copy a filter: {error}"));
                None
            }
        }
    }

    fn defragment(&mut self, context: &mut DefragContext) {
        if let Some(filter) = self.untracked_filter_mut() {
            filter.relocate(context);
        }
    }
}

impl Defragmenter for DefragContext {
    fn relocate_slice<T>(&mut self, allocation: &mut Box<[T]>) {
        self.move_slice(allocation);
    }

    fn relocate_box<T>(&mut self, allocation: &mut Box<T>) {
        self.move_box(allocation);
    }
}

impl RdbReader for RdbStream {
    type Bytes = RdbBuffer;

    fn read_unsigned(&mut self) -> Option<u64> {
        self.load_unsigned()
    }

    fn read_double(&mut self) -> Option<f64> {
        self.load_double()
    }

    fn read_string(&mut self) -> Option<RdbBuffer> {
        self.load_string()
    }
}
