//! Starts a cluster on loopback, and migrates its slots.

use std::process::{Command, Stdio};

use crate::{Server, ServerBuilder, redis_cli_path, wait_until};

/// A running cluster. `nodes` has the three primaries first, followed by any replicas.
pub struct Cluster {
    pub nodes: Vec<Server>,
}

impl Cluster {
    pub fn start(replicas_per_primary: usize) -> Self {
        Self::start_with(replicas_per_primary, "--cluster-node-timeout 2000")
    }

    /// Starts a cluster whose nodes receive the server arguments `args`, and waits until every node
    /// knows the topology and every replica is connected.
    pub fn start_with(replicas_per_primary: usize, args: &str) -> Self {
        // Redis 8.12 rejects a cluster bus without TLS by default. These nodes bind only loopback.
        let bus_args = if Server::is_at_least(8, 12) {
            "--cluster-bus-port-protected-mode no"
        } else {
            ""
        };
        let args = format!("--cluster-enabled yes {bus_args} {args}");
        let new_builder = || ServerBuilder::new().args(&args);
        let nodes: Vec<Server> = (0..3 * (1 + replicas_per_primary))
            .map(|_| new_builder().start())
            .collect();
        let mut create_command = Command::new(redis_cli_path());
        create_command
            .args(["--cluster", "create"])
            .args(nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)));
        create_command
            .args([
                "--cluster-replicas",
                &replicas_per_primary.to_string(),
                "--cluster-yes",
            ])
            .stdout(Stdio::null());
        assert!(
            create_command.status().is_ok_and(|status| status.success()),
            "`redis-cli --cluster create` failed"
        );
        for node in &nodes {
            let mut client = node.connect();
            wait_until("cluster_state:ok", || {
                client
                    .run("CLUSTER INFO")
                    .to_text()
                    .contains("cluster_state:ok")
            });
            wait_until("the replicas to be known", || {
                let node_list = client.run("CLUSTER NODES").to_text();
                node_list.matches("slave").count() == 3 * replicas_per_primary
            });
            wait_until("the replication link", || {
                client.read_info("replication", "master_link_status") != "down"
            });
        }
        Self { nodes }
    }

    /// Returns true if the server program supports atomic slot migration.
    pub fn has_atomic_migration() -> bool {
        Server::is_at_least(8, 4) || Server::is_valkey_at_least(9)
    }

    /// Migrates the slot of `key` from the primary `from` to the primary `to`, key by key. Returns
    /// the first error reply of `MIGRATE`, after which the call may be repeated.
    pub fn migrate_keys(&self, key: &str, from: &Server, to: &Server) -> Result<(), String> {
        let (mut source, mut target) = (from.connect(), to.connect());
        let slot = source.run_with("CLUSTER KEYSLOT", [key]).to_int();
        let (source_id, target_id) = (
            source.run("CLUSTER MYID").to_text(),
            target.run("CLUSTER MYID").to_text(),
        );
        target.run_ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}"));
        source.run_ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}"));
        for name in source
            .run(&format!("CLUSTER GETKEYSINSLOT {slot} 1000"))
            .to_list()
        {
            let migrate_args = [name.to_text(), "0".to_owned(), "60000".to_owned()];
            source
                .run_with(&format!("MIGRATE 127.0.0.1 {}", to.port), migrate_args)
                .try_error()
                .map_or(Ok(()), Err)?;
        }
        for client in [&mut target, &mut source] {
            client.run_ok(&format!("CLUSTER SETSLOT {slot} NODE {target_id}"));
        }
        Ok(())
    }

    /// Starts an atomic migration of the slot of `key` from the primary `from` to the primary `to`,
    /// and returns without waiting for it.
    pub fn start_atomic_migration(&self, key: &str, from: &Server, to: &Server) {
        let (mut source, mut target) = (from.connect(), to.connect());
        let slot = source.run_with("CLUSTER KEYSLOT", [key]).to_int();
        if Server::is_valkey() {
            let target_id = target.run("CLUSTER MYID").to_text();
            source.run_ok(&format!(
                "CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {target_id}"
            ));
        } else {
            target
                .run(&format!("CLUSTER MIGRATION IMPORT {slot} {slot}"))
                .to_text();
        }
    }

    /// Waits until only `owner` serves `key`, and every node has the same current epoch. A node that
    /// imports a slot before it knows the latest epoch loses that slot to the previous owner again.
    pub fn wait_for_owner(&self, key: &str, owner: &Server) {
        let read_epoch = |node: &Server| {
            let info = node.connect().run("CLUSTER INFO").to_text();
            let mut lines = info.lines();
            let epoch = lines.find_map(|line| line.strip_prefix("cluster_current_epoch:"));
            epoch.expect("CLUSTER INFO has the epoch").to_owned()
        };
        wait_until("every node to agree on the slot's owner", || {
            self.nodes.iter().all(|node| {
                Self::serves_key(node, key) == (node.port == owner.port)
                    && read_epoch(node) == read_epoch(owner)
            })
        });
    }

    /// Returns true if `node` currently accepts commands for `key`.
    pub fn serves_key(node: &Server, key: &str) -> bool {
        let reply = crate::Client::connect(node.port, 2)
            .and_then(|mut client| client.try_run_with("EXISTS", [key]));
        reply.is_ok_and(|reply| reply.try_error().is_none())
    }

    /// Returns the first node other than `node`.
    pub fn find_other_node(&self, node: &Server) -> &Server {
        let mut other_nodes = self.nodes.iter().filter(|other| other.port != node.port);
        other_nodes
            .next()
            .expect("the cluster should have at least three nodes")
    }

    /// Returns the indices in `nodes` of the primary that serves `key`, and of its replica.
    pub fn find_shard_indices(&self, key: &str) -> (usize, usize) {
        let primary_port = self.find_owner(key).port;
        let find_index = |is_match: &dyn Fn(&Server) -> bool| {
            let index = self.nodes.iter().position(is_match);
            index.unwrap_or_else(|| panic!("the primary of {key:?} has no replica"))
        };
        let is_replica = |node: &Server| {
            node.connect().read_info("replication", "master_port") == primary_port.to_string()
        };
        (
            find_index(&|node| node.port == primary_port),
            find_index(&is_replica),
        )
    }

    /// Returns the node that currently accepts commands for `key`.
    pub fn find_owner(&self, key: &str) -> &Server {
        self.nodes
            .iter()
            .find(|node| Self::serves_key(node, key))
            .unwrap_or_else(|| panic!("no node serves the key {key:?}"))
    }
}
