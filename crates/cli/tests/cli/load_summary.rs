//! Tests of the warnings and the summary that `load` prints about its items.

use crate::support::{RunOutput, start_server_and_cli};

#[test]
fn floats_and_nfd_items_produce_warnings() {
    let (_server, _, cli) = start_server_and_cli();
    let load_and_get_stderr = |text: &str| {
        let load = cli.run_with_stdin("load f --column 1", text);
        load.assert_success();
        load.stderr()
    };
    assert!(load_and_get_stderr("12.0,a\n13.0,b\n").contains("such as \"12.0\""));
    assert!(load_and_get_stderr("ada\njose\u{301}\n").contains("NFD"));
    assert_eq!(load_and_get_stderr("1.0\n1.1\njosé\n"), "");
}

#[test]
fn terminal_summary_shows_first_item() {
    let (_server, _, cli) = start_server_and_cli();
    cli.write_file("list", "1,a\u{1b}[0m\nb\n");
    let load_command = format!("{} load f list", cli.executable);
    let terminal_output = RunOutput::from_command(cli.build_external_command("script").args([
        "-qec",
        &load_command,
        "/dev/null",
    ]))
    .assert_success();
    assert!(
        terminal_output.contains("The first item is \"1,a\\u{1b}[0m\""),
        "{terminal_output}"
    );
    assert_eq!(cli.run("load f list").assert_success().lines().count(), 1);
}
