//! Tests that a marker vouches only for the files that it was written for.

use std::fs;
use std::path::{Path, PathBuf};

use bloomgate_harness::wait_until;

use super::restart::start_with_filters;
use super::{MARKER_FILE, assert_staleness};
use crate::support::AOF_ARGS;

/// Returns the path and the contents of each file in `directory` and its subdirectories.
fn read_backup(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| match fs::read(&path) {
            Ok(contents) => vec![(path, contents)],
            Err(_) => read_backup(&path),
        })
        .collect()
}

#[test]
fn missing_or_damaged_marker_means_stale() {
    let damage_functions: [fn(&Path, Vec<u8>); 6] = [
        |path, _| fs::remove_file(path).unwrap(),
        |path, _| fs::write(path, "").unwrap(),
        |path, text| fs::write(path, &text[..text.len() - 2]).unwrap(),
        |path, text| fs::write(path, [&text, &b"\xff"[..]].concat()).unwrap(),
        |path, _| fs::write(path, "appending\n00000000\n").unwrap(),
        |path, _| {
            fs::remove_file(path)
                .and_then(|()| fs::create_dir(path))
                .unwrap()
        },
    ];
    for damage_marker in damage_functions {
        let (mut server, _) = start_with_filters("");
        server.shut_down("SAVE");
        let path = server.dir().join(MARKER_FILE);
        damage_marker(&path, fs::read(&path).unwrap());
        assert_staleness(&mut server.restart(), Some("restart"));
    }
}

#[test]
fn unwritable_marker_means_stale_and_fails_no_shutdown() {
    for args in ["", AOF_ARGS] {
        let (mut server, _) = start_with_filters(args);
        // Unlike permissions, a directory at the temporary path also stops root.
        fs::create_dir(server.dir().join(format!("{MARKER_FILE}.tmp"))).unwrap();
        server.shut_down("SAVE");
        assert!(server.exit_status().unwrap().success());
        assert!(server.read_log().contains("cannot update"));
        assert_staleness(&mut server.restart(), Some("restart"));
    }
}

#[test]
fn restored_backup_is_stale_with_or_without_its_marker() {
    for args in ["--save 3600 1", "--appendonly yes", AOF_ARGS] {
        for is_marker_restored in [false, true] {
            let (mut server, _) = start_with_filters(args);
            server.shut_down("");
            let backup = read_backup(server.dir());
            server.restart().run("BF.ADD {s}bloom lost").to_int();
            server.shut_down("");
            for (path, contents) in backup {
                if is_marker_restored || !path.ends_with(MARKER_FILE) {
                    fs::write(path, contents).unwrap();
                }
            }
            assert_staleness(&mut server.restart(), Some("restart"));
        }
    }
}

#[test]
fn backup_restored_over_rdb_file_of_running_server_is_stale() {
    let (mut server, mut client) = start_with_filters("");
    client.run_ok("SAVE");
    let path = server.dir().join("dump.rdb");
    let backup = fs::read(&path).unwrap();
    client.run("BF.ADD {s}bloom lost").to_int();
    client.run_ok("SAVE");
    fs::remove_file(&path).unwrap();
    fs::write(&path, backup).unwrap();
    server.shut_down("NOSAVE");
    assert_staleness(&mut server.restart(), Some("restart"));
}

#[test]
fn backup_restored_after_crash_with_appendfsync_always_is_stale() {
    let (mut server, mut client) = start_with_filters(AOF_ARGS);
    let mut backup = read_backup(server.dir());
    backup.retain(|(path, _)| path.to_string_lossy().contains("appendonly"));
    let marker_path = server.dir().join(MARKER_FILE);
    // The second update of the marker certainly follows the first add.
    for item in ["lost", "also-lost"] {
        let marker = fs::read(&marker_path).unwrap();
        client.run(&format!("BF.ADD {{s}}bloom {item}")).to_int();
        wait_until("the marker to change", || {
            fs::read(&marker_path).unwrap() != marker
        });
    }
    server.kill();
    for (path, contents) in backup {
        fs::write(path, contents).unwrap();
    }
    assert_staleness(&mut server.restart(), Some("restart"));
}
