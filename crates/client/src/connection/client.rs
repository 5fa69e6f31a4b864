//! Routes each command to the node that serves its key, and detects when writes may have been lost.
//!
//! The `redis` crate's cluster client is not used. It resends a command whose reply was lost, which
//! would count an item twice, and it hides the failovers that a loader must detect.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{mem, thread};

use ahash::HashMap;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use bloomgate_input::escape_bytes;
use bloomgate_protocol::family::Family;
use redis::{Cmd, FromRedisValue, RedisError, ServerError, ToRedisArgs, Value, cmd};

use super::error_reply::{
    MISSING_MODULE_MESSAGE, classify_error_reply, convert_error_reply, is_redirect, is_transient,
};
use super::node_connection::RETRY_DELAY;
use super::nodes::{NodeId, Nodes, SEED_NODE};
use super::options::ConnectionOptions;
use super::url::SENTINEL_URL_SYNTAX;
use crate::error::{ClientError, ErrorExt, RejectionReason};
use crate::family::{KeyType, Module};
use crate::hooks::Hooks;

/// The arguments of a command that takes only a key.
pub const NO_ARGS: Option<&str> = None;

/// The events after which a command is still sent. Each policy includes the events of those before
/// it. Any other event fails the command with [`ClientError::Interrupted`].
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum RetryPolicy {
    /// The command runs on the server that last served its key, or not at all.
    SameConnection,
    /// The command follows its key to another primary, if the move lost no write.
    FollowRedirects,
    /// The command is sent after any earlier failure, but never again once it may have run.
    AtMostOnce,
    /// The command is also resent after its reply was lost.
    Idempotent,
}

/// The destination of a key's commands.
#[derive(Clone, Copy)]
struct Route {
    node: NodeId,
    /// True if the key has migrated to `node` and its slot has not, so commands need `ASKING`.
    needs_asking: bool,
}

impl Route {
    fn from_node(node: NodeId) -> Self {
        Self {
            node,
            needs_asking: false,
        }
    }
}

/// The result of one attempt to execute a command.
pub(super) enum Attempt {
    Reply(Value),
    /// The command must be sent again. The error is reported if the timeout expires.
    Retry(Error),
}

/// A client of one server, a cluster, or the primary of a Sentinel deployment.
pub struct Client {
    /// Bloomgate if the server has it, and otherwise the external module.
    pub(crate) module: Module,
    pub(crate) hooks: Hooks,
    pub(super) nodes: Nodes,
    pub(super) timeout: Duration,
    /// True if the URL names a replica outside a cluster. Writes are then not redirected.
    pub(super) is_seed_replica: bool,
    /// The route of every key that is not in `routes`.
    default_route: Route,
    routes: HashMap<Vec<u8>, Route>,
}

impl Client {
    /// Connects to a server that has Bloomgate.
    pub fn connect(options: &ConnectionOptions, hooks: &Hooks) -> Result<Self> {
        let client = Self::connect_to_any_module(options, hooks)?;
        ensure!(
            matches!(client.module, Module::Bloomgate(_)),
            MISSING_MODULE_MESSAGE
        );
        Ok(client)
    }

    /// Connects to a server that has Bloomgate, RedisBloom or valkey-bloom.
    pub fn connect_to_any_module(options: &ConnectionOptions, hooks: &Hooks) -> Result<Self> {
        let mut client = Self {
            module: Module::DROP_IN,
            hooks: hooks.clone(),
            nodes: Nodes::new(options)?,
            timeout: options.timeout,
            is_seed_replica: false,
            default_route: Route::from_node(SEED_NODE),
            routes: HashMap::default(),
        };
        client.module = client.detect_module()?;
        let nodes = &mut client.nodes;
        nodes.refresh_topology(SEED_NODE)?;
        client.is_seed_replica =
            !nodes.has_sentinels() && !nodes.is_cluster() && nodes.is_replica(SEED_NODE)?;
        Ok(client)
    }

    /// Identifies the module by the commands that exist, whether or not the user may run them.
    fn detect_module(&mut self) -> Result<Module> {
        for module in [
            Module::DROP_IN,
            Module::COEXISTENCE,
            Module::ValkeyBloom,
            Module::RedisBloom,
        ] {
            let key_type = KeyType::new(Family::Bloom, module);
            let probe = match module {
                Module::Bloomgate(_) => key_type.build_command("PLAN").arg((0.01, 1)).take(),
                Module::ValkeyBloom => key_type.build_command("LOAD"),
                Module::RedisBloom => key_type.build_command("EXISTS"),
            };
            match self.retry_until_deadline(|client| client.attempt_probe(&probe))? {
                Value::ServerError(reply)
                    if classify_error_reply(&reply) == RejectionReason::UnknownCommand => {}
                _ => return Ok(module),
            }
        }
        ensure!(
            self.read_server_mode()?.as_deref() != Some("sentinel"),
            "{} is a Sentinel; write the URL as {SENTINEL_URL_SYNTAX}",
            self.nodes.address(SEED_NODE)
        );
        bail!(MISSING_MODULE_MESSAGE)
    }

    /// Sends a command during the handshake. An unreachable server is an immediate error, unless
    /// Sentinels can promote another.
    fn attempt_probe(&mut self, command: &Cmd) -> Result<Attempt> {
        let error = match self.nodes.send_command(SEED_NODE, command) {
            Ok(reply) => return Ok(Attempt::Reply(reply)),
            Err(error) => error,
        };
        let cause = error.downcast_ref::<RedisError>();
        let is_busy = cause.is_some_and(|cause| cause.code() == Some("BUSY"));
        let is_unreachable = error.is_interruption() && cause.is_none_or(RedisError::is_io_error);
        // The outermost message already includes the cause.
        let error = anyhow!("{error}");
        if is_busy || (is_unreachable && self.nodes.has_sentinels()) {
            Ok(Attempt::Retry(error))
        } else {
            Err(error)
        }
    }

    /// Returns the seed node's mode: `standalone`, `cluster` or `sentinel`.
    fn read_server_mode(&mut self) -> Result<Option<String>> {
        self.nodes
            .with_connection(SEED_NODE, |connection| connection.read_hello_field("mode"))
    }

    /// Returns the type of a new key with a filter of `family`.
    pub(crate) fn get_key_type(&self, family: Family) -> KeyType {
        KeyType::new(family, self.module)
    }

    /// Executes `command` on the node of `routing_key`, whose slot must contain the command's keys.
    pub(crate) fn execute_routed<T: FromRedisValue>(
        &mut self,
        routing_key: &[u8],
        command: &Cmd,
        policy: RetryPolicy,
    ) -> Result<T> {
        let reply = self
            .retry_until_deadline(|client| client.attempt_command(routing_key, command, policy))?;
        Ok(T::from_redis_value(reply)?)
    }

    /// Appends `key` and `args` to `command`, and executes it on the node of `key`.
    pub(crate) fn execute_on_key<T: FromRedisValue>(
        &mut self,
        mut command: Cmd,
        key: &[u8],
        args: impl ToRedisArgs,
        policy: RetryPolicy,
    ) -> Result<T> {
        command.arg(key).arg(args);
        self.execute_routed(key, &command, policy)
    }

    /// Returns the `TYPE` of `key`, which is `none` if the key does not exist.
    pub(crate) fn read_type_name(&mut self, key: &[u8]) -> Result<String> {
        self.execute_on_key(cmd("TYPE"), key, NO_ARGS, RetryPolicy::Idempotent)
    }

    pub(crate) fn unlink_key(&mut self, key: &[u8]) -> Result<()> {
        self.execute_on_key(cmd("UNLINK"), key, NO_ARGS, RetryPolicy::Idempotent)
    }

    /// Executes `build_command(index)` on the node of each `routing_keys[index]`, and returns the
    /// replies by index. The commands for one node are pipelined. Commands may run out of order,
    /// and may run after another has failed.
    pub(crate) fn execute_pipelined<T: FromRedisValue>(
        &mut self,
        routing_keys: &[&[u8]],
        build_command: impl Fn(usize) -> Cmd,
        policy: RetryPolicy,
    ) -> Result<Vec<T>> {
        let mut replies = vec![None; routing_keys.len()];
        let mut indices_by_node = BTreeMap::<NodeId, Vec<usize>>::new();
        for (index, key) in routing_keys.iter().enumerate() {
            let route = self.get_route(key);
            if !route.needs_asking {
                indices_by_node.entry(route.node).or_default().push(index);
            }
        }
        for (node, indices) in indices_by_node {
            let commands = indices.iter().map(|&index| build_command(index));
            let reconnect_result = self.nodes.reconnect_if_closed(node);
            match reconnect_result.and_then(|()| self.nodes.send_pipeline(node, commands)) {
                Ok(node_replies) => {
                    for (index, reply) in indices.into_iter().zip(node_replies) {
                        replies[index] = Some(reply);
                    }
                }
                Err(_) if policy == RetryPolicy::Idempotent => {}
                Err(error) => return Err(error),
            }
        }
        let decode_or_retry = |(index, reply): (usize, Option<Value>)| {
            let key = routing_keys[index];
            match reply {
                Some(Value::ServerError(reply))
                    if !is_transient(&reply) && !is_redirect(&reply) =>
                {
                    Err(convert_error_reply(&reply).context(escape_bytes(key)))
                }
                None | Some(Value::ServerError(_)) => self
                    .execute_routed(key, &build_command(index), policy)
                    .with_context(|| escape_bytes(key)),
                Some(reply) => Ok(T::from_redis_value(reply)?),
            }
        };
        let indexed_replies = replies.into_iter().enumerate();
        indexed_replies.map(decode_or_retry).collect()
    }

    /// Executes `command` on `node`, and retries it after transient errors.
    pub(crate) fn execute_on_node<T: FromRedisValue>(
        &mut self,
        node: NodeId,
        command: &Cmd,
    ) -> Result<T> {
        let run_attempt = |client: &mut Self| match client.nodes.send_command(node, command)? {
            Value::ServerError(reply) if is_transient(&reply) => {
                Ok(Attempt::Retry(convert_error_reply(&reply)))
            }
            Value::ServerError(reply) => Err(convert_error_reply(&reply)),
            reply => Ok(Attempt::Reply(reply)),
        };
        let reply = self.retry_until_deadline(run_attempt)?;
        Ok(T::from_redis_value(reply)?)
    }

    /// Sends `commands` to `node` in one round trip, without retries. An error reply is returned as
    /// a value.
    pub(crate) fn send_pipeline_to_node(
        &mut self,
        node: NodeId,
        commands: impl Iterator<Item = Cmd>,
    ) -> Result<Vec<Value>> {
        self.nodes.send_pipeline(node, commands)
    }

    /// Calls `run_attempt` until it returns a reply or an error, or the timeout expires.
    pub(super) fn retry_until_deadline(
        &mut self,
        mut run_attempt: impl FnMut(&mut Self) -> Result<Attempt>,
    ) -> Result<Value> {
        let deadline = Instant::now() + self.timeout;
        // The first retry has no delay, so that a redirect is followed immediately.
        let mut delay = Duration::ZERO;
        loop {
            match run_attempt(self)? {
                Attempt::Reply(reply) => return Ok(reply),
                Attempt::Retry(last_error) if Instant::now() >= deadline => bail!(
                    "gave up after {} s (--timeout): {last_error}",
                    self.timeout.as_secs()
                ),
                Attempt::Retry(_) => thread::sleep(mem::replace(&mut delay, RETRY_DELAY)),
            }
        }
    }

    fn attempt_command(
        &mut self,
        key: &[u8],
        command: &Cmd,
        policy: RetryPolicy,
    ) -> Result<Attempt> {
        let Route { node, needs_asking } = self.get_route(key);
        if let Err(error) = self.nodes.ensure_connected(node) {
            return self.retry_on_next_node(key, error, policy >= RetryPolicy::AtMostOnce);
        }
        let send_result = self.nodes.with_connection(node, |connection| {
            if needs_asking {
                connection.send_command(&cmd("ASKING"))?;
            }
            connection.send_command(command)
        });
        let error_reply = match send_result {
            Ok(Value::ServerError(error_reply)) => error_reply,
            Ok(reply) => return Ok(Attempt::Reply(reply)),
            Err(error) => {
                return self.retry_on_next_node(key, error, policy == RetryPolicy::Idempotent);
            }
        };
        match error_reply.code() {
            "MOVED" | "ASK" => self.follow_redirect(key, node, &error_reply, policy)?,
            "READONLY" => self.follow_failover(key, node, policy)?,
            _ if is_transient(&error_reply) => {}
            _ => return Err(convert_error_reply(&error_reply)),
        }
        Ok(Attempt::Retry(convert_error_reply(&error_reply)))
    }

    fn get_route(&self, key: &[u8]) -> Route {
        self.routes.get(key).copied().unwrap_or(self.default_route)
    }

    /// Returns the node that `key` is currently routed to.
    pub(super) fn get_node(&self, key: &[u8]) -> NodeId {
        self.get_route(key).node
    }

    /// Returns the distinct nodes that `keys` are currently routed to.
    pub(super) fn collect_nodes(&self, keys: &[impl AsRef<[u8]>]) -> BTreeSet<NodeId> {
        keys.iter().map(|key| self.get_node(key.as_ref())).collect()
    }

    /// Routes `key` to `node`. Outside a cluster, this applies to every key.
    pub(super) fn reroute_key(&mut self, key: &[u8], node: NodeId) {
        if self.nodes.is_cluster() {
            self.routes.insert(key.to_owned(), Route::from_node(node));
        } else {
            self.default_route = Route::from_node(node);
        }
    }

    /// Handles the connection failure `error`, which is final unless `can_retry` is set.
    fn retry_on_next_node(&mut self, key: &[u8], error: Error, can_retry: bool) -> Result<Attempt> {
        if !can_retry {
            return Err(error);
        }
        self.reroute_key(key, self.nodes.get_next_node(self.get_node(key)));
        Ok(Attempt::Retry(error))
    }

    /// Updates the route of `key` from the `MOVED` or `ASK` reply of `old_node`.
    fn follow_redirect(
        &mut self,
        key: &[u8],
        old_node: NodeId,
        redirect: &ServerError,
        policy: RetryPolicy,
    ) -> Result<()> {
        let details = redirect.details().unwrap_or_default();
        let endpoint = details
            .split(' ')
            .nth(1)
            .with_context(|| format!("the redirect {details:?} has no HOST:PORT"))?;
        let route = Route {
            node: self.nodes.resolve_endpoint(endpoint, old_node)?,
            needs_asking: redirect.code() == "ASK",
        };
        self.routes.insert(key.to_owned(), route);
        match policy {
            RetryPolicy::SameConnection => bail!(ClientError::Interrupted(format!(
                "{} moved to {endpoint}",
                escape_bytes(key)
            ))),
            RetryPolicy::FollowRedirects => self.ensure_no_lost_writes(old_node),
            RetryPolicy::AtMostOnce | RetryPolicy::Idempotent => Ok(()),
        }
    }

    /// Returns the cluster's nodes that own slots, or the seed node outside a cluster.
    pub(crate) fn list_primaries(&mut self) -> Result<Vec<NodeId>> {
        let topology = self.nodes.refresh_topology(SEED_NODE)?;
        if topology.is_empty() {
            ensure!(
                self.read_server_mode()?.as_deref() != Some("cluster"),
                "the user may not run CLUSTER NODES, so the cluster's other nodes cannot be found; \
                 grant +cluster|nodes"
            );
            return Ok(vec![SEED_NODE]);
        }
        let primaries = topology.into_iter().filter(|(_, entry)| entry.has_slots);
        Ok(primaries.map(|(node, _)| node).collect())
    }
}
