//! Tests of the check that rejects structured input with no stated format.

use crate::support::{RunOutput, start_server_and_cli};

const DIGESTS: [&str; 2] = [
    "5BAA61E4C9B93F3F0682250B6CF8331B7EE68FD8",
    "7C4A8D09CA3762AF61E59520943DC26494F8941B",
];
const ADDRESSES: [&str; 2] = ["192.0.2.1", "192.0.2.2"];
const HOSTNAMES: [&str; 2] = ["a.example", "b.example"];
const WORDS: [&str; 2] = ["ada", "bob"];

/// Each line's template, the values for its `{}`, and the option that loads those values.
const STRUCTURED_LINES: [(&str, [&str; 2], &str); 17] = [
    ("{}\t9", ADDRESSES, "--column 1"),
    ("{} 9", ADDRESSES, "--column 1"),
    ("{} ; ref7", ADDRESSES, "--format hosts"),
    ("{} # name", ADDRESSES, "--format hosts"),
    ("# Feed\n{}", ADDRESSES, "--format hosts"),
    ("{} # ad", HOSTNAMES, "--format hosts"),
    ("0.0.0.0 {}", HOSTNAMES, "--format hosts"),
    ("||{}^", HOSTNAMES, "--format hosts"),
    ("address=/{}/0.0.0.0", HOSTNAMES, "--format hosts"),
    ("*.{}", HOSTNAMES, "--format hosts"),
    ("{}:12", DIGESTS, "--column 1"),
    ("{}  file.txt", DIGESTS, "--column 1"),
    ("{}   123", WORDS, "--column 1"),
    ("{},1,x", WORDS, "--column 1"),
    ("{};1", WORDS, "--column 1"),
    ("{}\tx y", WORDS, "--column 1"),
    ("\"{}\"", WORDS, "--format csv"),
];

#[test]
fn structured_input_is_rejected_with_option_that_loads_it() {
    let (_server, _, cli) = start_server_and_cli();
    for (template, values, option) in STRUCTURED_LINES {
        let content = values
            .map(|value| template.replace("{}", value) + "\n")
            .concat();
        cli.assert_load_fails("list.txt", &content, option);
        cli.run_with_stdin("load piped", &content)
            .assert_error_contains(option);
        RunOutput::from_command(&mut cli.build_load_from_command("printed", "cat list.txt"))
            .assert_error_contains(option);
        cli.assert_loads_items(&format!("list.txt {option}"), &content, &values);
        cli.run_with_stdin(&format!("load piped {option}"), &content)
            .assert_success();
        assert_eq!(cli.count_absent("piped", &values.join("\n")), 0);
        cli.run("delete piped").assert_success();

        let lines: Vec<&str> = content.lines().collect();
        cli.assert_loads_items("list.txt --format lines", &content, &lines);
    }
}

#[test]
fn check_and_remove_reject_structured_input_and_dedupe_accepts_it() {
    let (_server, mut client, cli) = start_server_and_cli();
    client.run("CBF.ADD f ada");
    let table = "ada,1\nbob,2\n";
    for command in ["check f", "remove f"] {
        cli.run_with_stdin(command, table)
            .assert_error_contains("as in the line \"ada,1\"; select one");
    }
    assert_eq!(
        cli.run_with_stdin("dedupe g", table).assert_success(),
        table
    );
}

#[test]
fn sql_client_table_is_rejected_with_flags_for_plain_output() {
    let (_server, _, cli) = start_server_and_cli();
    for table in [
        " id \n----\n  1\n  2\n(2 rows)\n\n",
        " id | name \n----+------\n  1 | ada\n(1 row)\n\n",
        "+----+\n| id |\n+----+\n|  1 |\n+----+\n",
    ] {
        cli.assert_load_fails("rows.txt", table, "psql -At or mysql -BN");
    }
}

/// Each template is a line in which `{}` is a number.
#[test]
fn plain_lists_are_not_rejected() {
    let (_server, _, cli) = start_server_and_cli();
    let lists: [&[&str]; 16] = [
        &["https://maps.example/@48.{},2.35,12z"],
        &[
            "https://a.example/?ids={},2;x#top",
            "http://b.example:80/{}",
        ],
        &["2001:db8::{}", "fe80::{}:1", "::{}"],
        &["[2001:db8::{}]:443", "192.0.2.{}:80"],
        &["2027-01-08T12:30:{}Z"],
        &["2027-01-08 12:30:{},123"],
        &["12:{}"],
        &["Lovelace, Ada {}", "Hopper, Grace {}"],
        &["Ada Lovelace{}", "Jean-Luc de la Cruz{}", "Henry {}"],
        &[
            "It rained on day {}, so we stayed; nobody minded.",
            "\"No,\" she said {} times.",
        ],
        &[
            "pass,word{}",
            "#hash{}",
            "qwerty{}",
            "a;b{}",
            "{}:abc",
            "!bang{}",
            "p w{}",
            "\"q{}\"",
        ],
        &["/var/log/app,{}.log", "/home/ada/My Files/{}.txt"],
        &["C:\\Program Files\\{}\\a.exe"],
        &["user:{}", "ada{}@example.com", "00:1a:2b:3c:4d:{}"],
        &["cpu,host=a{},region=eu", "CN=Ada{},OU=Staff,DC=example"],
        &["{},000", "Room {}"],
    ];
    let single_templates = lists.iter().flat_map(|list| list.chunks(1));
    // Alone, these are rows of a table.
    let ambiguous_list = lists[10];
    let templates = single_templates.filter(|template| !ambiguous_list.contains(&template[0]));
    for list in lists.into_iter().chain(templates) {
        let lines: Vec<String> = (10..40)
            .map(|number| list[number % list.len()].replace("{}", &number.to_string()))
            .collect();
        let items: Vec<&str> = lines.iter().map(String::as_str).collect();
        cli.assert_loads_items("list.txt", lines.join("\n"), &items);
    }
}

#[test]
fn json_and_hosts_input_is_rejected_as_plain_lines() {
    let (_server, _, cli) = start_server_and_cli();
    let long_array = format!("[{}1]", "1,".repeat(1 << 20));
    for json in [
        "{\"url\":\"a\"}\n{\"url\":\"b\"}\n",
        "[\"a\",\"b\"]",
        "\n[\n  \"a\"\n]\n",
        &long_array,
    ] {
        cli.assert_load_fails("list.txt --capacity 100", json, "--field");
        cli.run_with_stdin("load piped", json)
            .assert_error_contains("--format json");
    }
    cli.assert_load_fails(
        "ads.txt",
        "# Ads\n0.0.0.0 a.example # ads\n",
        "--format hosts",
    );
    cli.assert_loads_items("list.txt --format lines", "{\"a\":1}\n", &["{\"a\":1}"]);
    for item in [
        "[::1]:80",
        "{6B29FC40-CA47}",
        "[1] one",
        "[a",
        "{",
        "127.0.0.1 80",
        "127.0.0.1 GET /",
        "192.0.2.7 a",
    ] {
        cli.assert_loads_items("list.txt", format!("{item}\n"), &[item]);
    }
}
