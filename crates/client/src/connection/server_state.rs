//! Reads a node's clock and the module's `INFO` fields, where the user's ACL permits that.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use redis::{InfoDict, cmd};

use super::client::Client;
use super::nodes::NodeId;

/// Long enough for a server to prefault several gigabytes.
const PREFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const PREFAULT_POLL_INTERVAL: Duration = Duration::from_millis(2);

impl Client {
    /// Waits up to [`PREFAULT_TIMEOUT`] for the nodes of `keys` to prefault the pages of their new
    /// filters. Until then, page faults make a bulk insert block the server 100 times as long.
    pub(crate) fn wait_for_prefault(&mut self, keys: &[String]) -> Result<()> {
        let deadline = Instant::now() + PREFAULT_TIMEOUT;
        for node in self.collect_nodes(keys) {
            while self.read_module_field(node, "warming")? > Some(0) && Instant::now() < deadline {
                thread::sleep(PREFAULT_POLL_INTERVAL);
            }
        }
        Ok(())
    }

    /// Returns the Unix time of the last promotion that may have lost writes, on the nodes of `keys`.
    pub(crate) fn read_promotion_time_ms(&mut self, keys: &[String]) -> Result<Option<u64>> {
        let mut latest_time_ms = None;
        for node in self.collect_nodes(keys) {
            latest_time_ms = latest_time_ms.max(self.read_module_field(node, "promoted_at_ms")?);
        }
        Ok(latest_time_ms.filter(|time_ms| *time_ms > 0))
    }

    /// Returns the Unix time on the node of `key`.
    pub(crate) fn read_server_time_ms(&mut self, key: &str) -> Result<Option<u64>> {
        let node = self.get_node(key.as_bytes());
        let time: Option<(u64, u64)> = self.nodes.with_connection(node, |connection| {
            connection.query_if_permitted(&cmd("TIME"))
        })?;
        Ok(time.map(|(seconds, microseconds)| seconds * 1_000 + microseconds / 1_000))
    }

    /// Returns the module's `INFO` field `name`, which excludes the prefix.
    fn read_module_field(&mut self, node: NodeId, name: &str) -> Result<Option<u64>> {
        let section = self.module.namespace().module_name().to_string_lossy();
        let info_command = cmd("INFO").arg(&*section).take();
        let info: Option<InfoDict> = self.nodes.with_connection(node, |connection| {
            connection.query_if_permitted(&info_command)
        })?;
        Ok(info.and_then(|info| info.get(&format!("{section}_{name}"))))
    }
}
