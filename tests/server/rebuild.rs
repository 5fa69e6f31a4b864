//! `REBUILD`: under concurrent traffic, across a restart and a failover, with takeovers and
//! deletes, and its tracking of non-loader writes.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};

use bloomgate_harness::{Client, Server, generate_items, wait_until};

use crate::support::{
    AOF_ARGS, add_items, assert_fp_rate, assert_same_data, count_present, get_digest, start_replica,
};

/// Ids below this value were deleted from the database, so the rebuild must drop them.
const FIRST_LIVE_ID: u64 = 20_000;

/// A simulated application whose database contains the ids in `FIRST_LIVE_ID..next_id`.
struct Application {
    primary_port: AtomicU16,
    /// The port of the initial replica. After its promotion, that server has no replica to `WAIT`
    /// for.
    standby_port: u16,
    next_id: AtomicU64,
    is_stopping: AtomicBool,
}

impl Application {
    /// Inserts and queries ids until `is_stopping` is set, and reconnects after each failure. An id
    /// is live once both servers have acknowledged its add.
    fn generate_traffic(&self) {
        while !self.is_stopping.load(SeqCst) {
            let port = self.primary_port.load(SeqCst);
            let Ok(mut client) = Client::connect(port, 2) else {
                continue;
            };
            while self.query_and_add_batch(&mut client, port).is_some() {
                if self.is_stopping.load(SeqCst) {
                    return;
                }
            }
        }
    }

    /// Queries a sample of the live ids, and adds 10 new ids. Returns `None` if a command fails or
    /// the replica does not acknowledge the add.
    fn query_and_add_batch(&self, client: &mut Client, port: u16) -> Option<()> {
        let mut try_run = |command: &str, items: Vec<String>| {
            client
                .try_run_with(command, items)
                .ok()
                .filter(|reply| reply.try_error().is_none())
        };
        let next_id = self.next_id.load(SeqCst);
        let sample = (0..50)
            .map(|_| fastrand::u64(FIRST_LIVE_ID..next_id))
            .chain([next_id - 1])
            .map(|id| format!("item:{id}"));
        assert_eq!(
            try_run("BF.MEXISTS k", sample.collect())?.to_ints(),
            [1; 51],
            "false negative for a live id"
        );
        try_run(
            "BF.INSERT k NOCREATE ITEMS",
            generate_items("item", next_id..next_id + 10).collect(),
        )?;
        (port == self.standby_port || try_run("WAIT 1 100", vec![])?.to_int() == 1)
            .then(|| self.next_id.store(next_id + 10, SeqCst))
    }

    fn wait_for_traffic(&self) {
        let next_id = self.next_id.load(SeqCst);
        wait_until("more than 100 new ids", || {
            self.next_id.load(SeqCst) > next_id + 100
        });
    }

    /// Starts or takes over the rebuild, reinserts `percent` percent of the database, and returns
    /// the rebuild id.
    fn start_rebuild_and_load(&self, client: &mut Client, percent: u64) -> i64 {
        let rebuild_id = client.run("BF.REBUILD k START 0.001 100000").to_int();
        // After more traffic, the database includes every id that was added just before START.
        self.wait_for_traffic();
        add_items(
            client,
            "BF",
            "k",
            FIRST_LIVE_ID
                ..FIRST_LIVE_ID + (self.next_id.load(SeqCst) - FIRST_LIVE_ID) * percent / 100,
        );
        rebuild_id
    }
}

#[test]
fn rebuild_keeps_live_items_and_drops_obsolete_items() {
    let (mut initial_primary, mut client) = Server::start(AOF_ARGS);
    let initial_replica = start_replica(&initial_primary);
    client.run_ok("BF.RESERVE k 0.01 1000");
    add_items(&mut client, "BF", "k", 0..60_000);
    initial_replica.wait_for_sync_with(&initial_primary);
    let application = Application {
        primary_port: initial_primary.port.into(),
        standby_port: initial_replica.port,
        next_id: 60_000.into(),
        is_stopping: false.into(),
    };
    std::thread::scope(|scope| {
        scope.spawn(|| application.generate_traffic());
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let superseded_id = application.start_rebuild_and_load(&mut client, 40);
            assert_ne!(
                application.start_rebuild_and_load(&mut initial_primary.restart(), 70),
                superseded_id
            );

            initial_primary.kill();
            let mut client = initial_replica.connect();
            client.run_ok("REPLICAOF NO ONE");
            application.primary_port.store(initial_replica.port, SeqCst);
            let final_rebuild_id = application.start_rebuild_and_load(&mut client, 100);
            client
                .run(&format!("BF.REBUILD k FINISH {superseded_id}"))
                .assert_error_contains("no rebuild has that id");
            client.run_ok(&format!("BF.REBUILD k FINISH {final_rebuild_id}"));
            application.wait_for_traffic();
        }));
        application.is_stopping.store(true, SeqCst);
        result.unwrap();
    });
    let (mut client, next_id) = (initial_replica.connect(), application.next_id.into_inner());
    assert_eq!(
        count_present(&mut client, "BF", "k", FIRST_LIVE_ID..next_id),
        next_id - FIRST_LIVE_ID
    );
    assert_fp_rate(
        count_present(&mut client, "BF", "k", 0..FIRST_LIVE_ID) as usize,
        FIRST_LIVE_ID,
        0.001,
    );
    initial_primary.restart();
    initial_primary.replicate_from(&initial_replica);
    assert_same_data(&initial_replica, &initial_primary);
}

#[test]
fn full_nonscaling_filter_rebuilds_with_larger_capacity() {
    let (_server, mut client) = Server::start("");
    client
        .run("BF.REBUILD k START")
        .assert_error_contains("ERR not found");
    client.run("BF.INSERT k CAPACITY 2 ERROR 1e-9 NONSCALING ITEMS live obsolete");
    client.run("BF.ADD k new").assert_error_contains("full");
    let rebuild_id = client.run("BF.REBUILD k START 1e-8 10").to_int();
    assert!(
        (1..1 << 53).contains(&rebuild_id)
            && client.run("BF.STATS k").get_field("rebuilding").to_int() == 1
    );
    assert_eq!(client.run("BF.MADD k live new").to_ints(), [0, 1]);
    client
        .run(&format!("BF.REBUILD k FINISH {}", rebuild_id + 1))
        .assert_error_contains("no rebuild has that id");
    (0..2).for_each(|_| client.run_ok(&format!("BF.REBUILD k FINISH {rebuild_id}")));
    assert_eq!(
        client.run("BF.MEXISTS k live new obsolete").to_ints(),
        [1, 1, 0]
    );
    let info = client.run("BF.INFO k");
    assert!(info.get_field("Capacity").to_int() == 10 && info.get_field("Expansion rate").is_nil());
    client.run_ok("BF.RESERVE window 0.01 10 WINDOW 5");
    client
        .run("BF.REBUILD window START")
        .assert_error_contains("WINDOW");
}

#[test]
fn takeover_keeps_items_and_applies_or_rejects_new_size() {
    let (_server, mut client) = Server::start("");
    for family in ["BF", "CBF"] {
        let mut run_command = |command: &str| client.run(&format!("{family}.{command}"));
        run_command(&format!("INSERT {family} ERROR 1e-9 ITEMS old")).to_ints();
        let first_id = run_command(&format!("REBUILD {family} START 1e-8 500")).to_int();
        run_command(&format!("REBUILD {family} START 1e-10 700")).to_int();
        run_command(&format!("ADD {family} live")).to_int();
        for size_args in ["1e-11 700", "1e-10 701", "1e-10 699"] {
            run_command(&format!("REBUILD {family} START {size_args}"))
                .assert_error_contains("another size");
        }
        let same_size_id = run_command(&format!("REBUILD {family} START 1e-10 700")).to_int();
        let final_id = run_command(&format!("REBUILD {family} START")).to_int();
        for superseded_id in [first_id, same_size_id] {
            run_command(&format!("REBUILD {family} FINISH {superseded_id}"))
                .assert_error_contains("no rebuild has that id");
        }
        assert_eq!(
            run_command(&format!("MCHECK {family} old live")).to_ints(),
            [1, 1]
        );
        assert_eq!(
            run_command(&format!("REBUILD {family} FINISH {final_id}")).to_text(),
            "OK"
        );
        assert_eq!(
            run_command(&format!("MCHECK {family} old live")).to_ints(),
            [0, 1]
        );
        let stats = run_command(&format!("STATS {family}"));
        assert_eq!(
            (
                stats.get_field("error").to_float(),
                stats.get_field("capacity").to_int()
            ),
            (1e-10, 700)
        );
        run_command("MCHECK missing a").assert_error_contains("ERR not found");
    }
}

#[test]
fn delete_during_rebuild_replies_but_removes_nothing() {
    let (_server, mut client) = Server::start("");
    client
        .run("CBF.INSERT k ERROR 1e-9 ITEMS a a b obsolete")
        .to_ints();
    let rebuild_id = client.run("CBF.REBUILD k START").to_int();
    client.run("CBF.MADD k a b").to_ints();
    let expected_digest = get_digest(&mut client);
    assert_eq!(client.run("CBF.DEL k a").to_int(), 1);
    assert_eq!(
        client.run("CBF.MDEL k b obsolete never").to_ints(),
        [1, 1, 0]
    );
    assert_eq!(
        client
            .run_with("CBF.BULKDEL k LINES", ["a\nnever"])
            .to_int(),
        1
    );
    assert_eq!(get_digest(&mut client), expected_digest);
    assert_eq!(client.run("CBF.COUNT k a").to_int(), 3);
    client.run_ok(&format!("CBF.REBUILD k FINISH {rebuild_id}"));
    assert_eq!(client.run("CBF.MDEL k a a obsolete").to_ints(), [1, 0, 0]);
    assert_eq!(client.run("CBF.MEXISTS k a b").to_ints(), [0, 1]);
}

#[test]
fn non_loader_add_marks_filter_dirty_and_replicates() {
    let (primary, mut client) = Server::start("");
    let replica = start_replica(&primary);
    let is_dirty =
        |client: &mut Client| client.run("BF.STATS k").get_field("touched").to_int() == 1;
    client.run("BF.INSERT same SEED 1 ITEMS a").to_ints();
    // None of these commands sets a bit, because the filter already contains `a`.
    for write_command in [
        "BF.ADD k a",
        "BF.MADD k a",
        "BF.BULKADD k LINES a",
        "BF.MERGE k same",
    ] {
        client.run("DEL k");
        client.run_ok("BF.RESERVE k 0.01 100 SEED 1");
        client.run("BF.BULKADD k LINES LOADER a").to_int();
        assert!(!is_dirty(&mut client));
        assert_eq!(client.run(write_command).try_error(), None);
        client.run("BF.BULKADD k LINES LOADER b").to_int();
        assert!(is_dirty(&mut client), "{write_command}");
        assert_same_data(&primary, &replica);
        client
            .run("BF.REBUILD k START LOADER UNTOUCHED")
            .assert_error_contains("others have added");
        client.run("BF.REBUILD k START LOADER").to_int();
        assert!(!is_dirty(&mut client));
        assert_same_data(&primary, &replica);
    }
}
