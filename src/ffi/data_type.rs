//! A module data type: the callbacks through which the server saves, loads, copies, defragments and
//! frees its values.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use redis_module::raw;

use super::defrag::DefragContext;
use super::panic::catch_panic;
use super::rdb::RdbStream;
use super::startup::Startup;
use super::string::Arg;

/// The maximum number of names under which a type is registered.
const MAX_NAME_COUNT: usize = 3;

/// The value of a key. It may be dropped on any thread. Valkey's forkless save reads it on another
/// thread, during which it is locked against writes.
pub trait ModuleType: Send + Sync + Sized + 'static {
    /// Returns a static that no other type uses, since only the handles distinguish the types.
    fn type_handles() -> &'static TypeHandles;
    /// Reads what [`emit_rdb_strings`](Self::emit_rdb_strings) wrote, or a value of another
    /// `encoding_version`. `name_index` selects the type name under which the value was stored.
    fn load_from_rdb(
        stream: &mut RdbStream,
        name_index: usize,
        encoding_version: u64,
    ) -> Result<Self, String>;
    /// Runs when `load_from_rdb` has failed or panicked, before the server sees the failure.
    fn handle_load_failure(stream: &RdbStream, reason: &str);
    /// Calls `emit` with each string of the value's RDB encoding.
    fn emit_rdb_strings(&self, emit: &mut dyn FnMut(&[u8]));
    /// Calls `emit` with each chunk of the serialized value, and the cursor for loading it.
    fn emit_chunks(&self, emit: &mut dyn FnMut(u64, &[u8]));
    /// Returns the commands that recreate the value in a rewritten AOF.
    fn get_aof_commands(&self) -> AofCommands;
    /// Calls `update` with bytes that are equal if and only if the values are.
    fn update_digest(&self, update: &mut dyn FnMut(&[u8]));
    fn memory_bytes(&self) -> u64;
    /// Returns a copy for the key `destination`, or `None` if the copy fails.
    fn copy_value(&self, destination: &Arg) -> Option<Self>;
    fn defragment(&mut self, context: &mut DefragContext);
}

/// The commands that recreate a value in a rewritten AOF. Each has the key as its first argument.
pub struct AofCommands {
    /// The commands that precede the chunks. They have no further arguments.
    pub before_chunks: Vec<&'static CStr>,
    /// The command that takes `key cursor chunk`.
    pub load_chunk: &'static CStr,
    /// A command that follows the chunks, with its two further arguments.
    pub after_chunks: Option<(&'static CStr, [&'static CStr; 2])>,
}

/// The server's handles for the names of one type of value. The first is the primary one, and a key
/// has another only if it was stored under that name. Unused entries repeat the last handle.
pub struct TypeHandles([AtomicPtr<raw::RedisModuleType>; MAX_NAME_COUNT]);

impl TypeHandles {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(null_mut()) }; _])
    }

    /// Returns the handle for new keys.
    #[inline]
    pub(super) fn primary(&self) -> *mut raw::RedisModuleType {
        self.0[0].load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn contains(&self, handle: *mut raw::RedisModuleType) -> bool {
        self.0.iter().any(|entry| entry.load(Relaxed) == handle)
    }
}

impl Startup {
    /// Registers `T` under up to three `names`, the primary one first. Returns false if another
    /// module has registered one of them.
    #[must_use]
    pub fn register_type<T: ModuleType>(&self, names: &[&CStr], encoding_version: c_int) -> bool {
        // Redis 6.2 supports only the first version of each callback, such as `copy` and not
        // `copy2`.
        let mut methods = raw::RedisModuleTypeMethods {
            version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
            rdb_save: Some(rdb_save::<T>),
            aof_rewrite: Some(aof_rewrite::<T>),
            mem_usage: Some(mem_usage::<T>),
            digest: Some(digest::<T>),
            free: Some(free::<T>),
            free_effort: Some(free_effort::<T>),
            copy: Some(copy::<T>),
            defrag: Some(defrag::<T>),
            // SAFETY: the other fields are optional function pointers and an integer, for which
            // zero means none.
            ..unsafe { std::mem::zeroed() }
        };
        let handles = &T::type_handles().0;
        assert!(
            T::type_handles().primary().is_null(),
            "{:?} shares its TypeHandles with another type",
            names[0]
        );
        let load_callbacks: [_; MAX_NAME_COUNT] =
            [rdb_load::<T, 0>, rdb_load::<T, 1>, rdb_load::<T, 2>];
        names.iter().enumerate().all(|(index, name)| {
            methods.rdb_load = Some(load_callbacks[index]);
            // SAFETY: the context is valid, and the server copies the name and the methods.
            let handle = unsafe {
                api!(RedisModule_CreateDataType)(
                    self.0,
                    name.as_ptr(),
                    encoding_version,
                    &mut methods,
                )
            };
            for entry in &handles[index..] {
                entry.store(handle, Relaxed);
            }
            !handle.is_null()
        })
    }
}

/// Borrows the value that the server has passed to a callback.
///
/// # Safety
/// The caller is a callback of `T`'s type, and the result does not outlive it. The server passes
/// only values that a `WriteKey`, `rdb_load` or `copy` has boxed as a `T`, and keeps them valid and
/// unchanged until the callback returns.
unsafe fn borrow_value<'a, T>(value: *const c_void) -> &'a T {
    // SAFETY: the caller guarantees that `value` points to a valid `T`.
    unsafe { &*value.cast() }
}

// Each callback has the name of its field in `RedisModuleTypeMethods`.

unsafe extern "C" fn rdb_load<T: ModuleType, const NAME_INDEX: usize>(
    io: *mut raw::RedisModuleIO,
    encoding_version: c_int,
) -> *mut c_void {
    let mut stream = RdbStream(io);
    let reason =
        match catch_panic(|| T::load_from_rdb(&mut stream, NAME_INDEX, encoding_version as u64)) {
            Some(Ok(value)) => return Box::into_raw(Box::new(value)).cast(),
            Some(Err(reason)) => reason,
            None => "internal error".into(),
        };
    stream.log_error(&reason);
    catch_panic(|| T::handle_load_failure(&stream, &reason));
    null_mut()
}

/// A panic here deliberately aborts the process, even in a forkless save. The API cannot report a
/// failed save, and a file with a partial value must not replace a valid one.
unsafe extern "C" fn rdb_save<T: ModuleType>(io: *mut raw::RedisModuleIO, value: *mut c_void) {
    // SAFETY: this is a callback of `T`'s type.
    let value = unsafe { borrow_value::<T>(value) };
    value.emit_rdb_strings(&mut |chunk| {
        // SAFETY: the stream is valid during the callback, and the server only reads the chunk.
        unsafe { api!(RedisModule_SaveStringBuffer)(io, chunk.as_ptr().cast(), chunk.len()) }
    });
}

unsafe extern "C" fn aof_rewrite<T: ModuleType>(
    io: *mut raw::RedisModuleIO,
    key: *mut raw::RedisModuleString,
    value: *mut c_void,
) {
    // SAFETY: this is a callback of `T`'s type.
    let (value, emit) = unsafe { (borrow_value::<T>(value), api!(RedisModule_EmitAOF)) };
    let commands = value.get_aof_commands();
    for command in commands.before_chunks {
        // SAFETY: the stream and the key are valid. The format takes a server string.
        unsafe { emit(io, command.as_ptr(), c"s".as_ptr(), key) };
    }
    value.emit_chunks(&mut |cursor, chunk| {
        let (command, format) = (commands.load_chunk.as_ptr(), c"slb".as_ptr());
        // SAFETY: the stream and the key are valid. The format takes a server string, a long long,
        // and a buffer with its length.
        unsafe {
            emit(
                io,
                command,
                format,
                key,
                cursor as i64,
                chunk.as_ptr(),
                chunk.len(),
            )
        }
    });
    if let Some((command, args)) = commands.after_chunks {
        let [first_arg, second_arg] = args.map(CStr::as_ptr);
        // SAFETY: the stream and the key are valid. The format takes a server string and two C
        // strings.
        unsafe {
            emit(
                io,
                command.as_ptr(),
                c"scc".as_ptr(),
                key,
                first_arg,
                second_arg,
            )
        };
    }
}

unsafe extern "C" fn digest<T: ModuleType>(
    digest: *mut raw::RedisModuleDigest,
    value: *mut c_void,
) {
    // SAFETY: this is a callback of `T`'s type, during which `digest` is valid. The server only
    // reads the bytes.
    unsafe {
        let add_bytes = api!(RedisModule_DigestAddStringBuffer);
        borrow_value::<T>(value)
            .update_digest(&mut |bytes| add_bytes(digest, bytes.as_ptr().cast(), bytes.len()));
        api!(RedisModule_DigestEndSequence)(digest);
    }
}

unsafe extern "C" fn mem_usage<T: ModuleType>(value: *const c_void) -> usize {
    // SAFETY: this is a callback of `T`'s type.
    unsafe { borrow_value::<T>(value) }.memory_bytes() as usize
}

unsafe extern "C" fn free_effort<T: ModuleType>(
    _: *mut raw::RedisModuleString,
    value: *const c_void,
) -> usize {
    /// The server frees a value in the background above an effort of 64, which this makes 1 MiB.
    const BYTES_PER_EFFORT_UNIT: u64 = 16 << 10;
    // SAFETY: this is a callback of `T`'s type.
    let memory_bytes = unsafe { borrow_value::<T>(value) }.memory_bytes();
    // An effort of 0 would always select background freeing.
    (1 + memory_bytes / BYTES_PER_EFFORT_UNIT) as usize
}

unsafe extern "C" fn free<T: ModuleType>(value: *mut c_void) {
    // SAFETY: the value was boxed as a `T`, and the server does not use it again.
    drop(unsafe { Box::from_raw(value.cast::<T>()) });
}

unsafe extern "C" fn copy<T: ModuleType>(
    _: *mut raw::RedisModuleString,
    destination: *mut raw::RedisModuleString,
    value: *const c_void,
) -> *mut c_void {
    // SAFETY: this is a callback of `T`'s type.
    let value = unsafe { borrow_value::<T>(value) };
    match catch_panic(|| value.copy_value(&Arg(destination))) {
        Some(Some(copy)) => Box::into_raw(Box::new(copy)).cast(),
        _ => null_mut(),
    }
}

unsafe extern "C" fn defrag<T: ModuleType>(
    ctx: *mut raw::RedisModuleDefragCtx,
    _: *mut raw::RedisModuleString,
    value: *mut *mut c_void,
) -> c_int {
    // SAFETY: `value` points to the address of a boxed `T` that nothing else accesses now, and the
    // server reads that address again afterwards.
    unsafe {
        let mut context = DefragContext(ctx);
        *value = context.move_allocation(*value);
        (*(*value).cast::<T>()).defragment(&mut context);
    }
    0
}
