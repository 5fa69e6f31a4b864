//! Starts servers in common configurations, and waits for their background work.

use std::time::{SystemTime, UNIX_EPOCH};

use bloomgate_harness::{
    Client, Server, ServerBuilder, redisbloom_path, report_skipped, wait_until,
};

use super::aof::AOF_ARGS;

/// Starts a replica of `primary` with non-default module settings, so that a propagated command
/// that depends on a setting produces a different digest.
pub fn start_replica(primary: &Server) -> Server {
    let replica = ServerBuilder::new()
        .module_args("bf-error-rate 0.2 bf-initial-size 7 bf-expansion-factor 0 cf-initial-size 9 cf-bucket-size 1 cf-max-expansions 1")
        .args(AOF_ARGS)
        .start();
    replica.replicate_from(primary);
    replica
}

/// Returns a builder for a server that loads RedisBloom instead of Bloomgate.
pub fn configure_redisbloom() -> ServerBuilder {
    let module = redisbloom_path().expect("REDISBLOOM_SO must name a RedisBloom build");
    ServerBuilder::new().module(Some(&module))
}

/// Deletes `key`, and waits until its memory is freed.
pub fn delete_key(client: &mut Client, key: &str) {
    client.run(&format!("DEL {key}"));
    wait_for_lazy_free(client);
}

/// Runs `DEBUG RELOAD`, and waits until the `INFO` totals no longer include the old values.
pub fn reload_dataset(client: &mut Client) {
    // Redis 8.12 rejects DEBUG RELOAD until it has reaped the child of a replica's full sync.
    wait_until("the background save to finish", || {
        client.read_info("persistence", "rdb_bgsave_in_progress") == "0"
    });
    client.run_ok("DEBUG RELOAD");
    wait_for_lazy_free(client);
}

/// Waits until the lazy-free queue is empty. Valkey frees values in the background by default.
fn wait_for_lazy_free(client: &mut Client) {
    wait_until("an empty lazy-free queue", || {
        client.read_info("memory", "lazyfree_pending_objects") == "0"
    });
}

/// Returns how many buffers of a large argument's size the server allocates to run a command.
pub fn get_payload_buffer_count() -> u64 {
    if Server::is_at_least(8, 0) { 1 } else { 2 }
}

/// Returns the wall-clock time, which the servers under test share.
pub fn get_unix_time_ms() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as u64
}

/// Turns active defragmentation on. If the server cannot, reports the test as skipped and returns false.
pub fn try_enable_defragmentation(client: &mut Client) -> bool {
    let is_enabled = client
        .run("CONFIG SET activedefrag yes")
        .try_error()
        .is_none();
    if !is_enabled {
        report_skipped("only a server with its own jemalloc can defragment");
    }
    is_enabled
}
