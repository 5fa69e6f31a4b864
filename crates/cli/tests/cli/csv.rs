//! Tests of CSV and TSV input.

use crate::support::{RunOutput, start_server_and_cli};

const EMAILS: [&str; 3] = [
    "ada@example.com",
    "o\"neil, josé@example.com",
    "bob@example.com",
];
const SAMPLE_CSV: &str = "id,mail,note\n1,ada@example.com,\"x,\ny\"\n2,\"o\"\"neil, josé@example.com\",z\n3,bob@example.com,\n";

/// Returns `SAMPLE_CSV` with `delimiter` in place of each comma outside quotes.
fn replace_delimiter(delimiter: &str) -> String {
    let fragments = SAMPLE_CSV.split('"').enumerate();
    let fragments = fragments.map(|(index, fragment)| match index % 2 {
        0 => fragment.replace(',', delimiter),
        _ => fragment.to_owned(),
    });
    fragments.collect::<Vec<_>>().join("\"")
}

#[test]
fn named_column_is_found_in_every_csv_dialect() {
    let (_server, _, cli) = start_server_and_cli();
    let inputs = [
        SAMPLE_CSV.to_owned(),
        SAMPLE_CSV.trim_end().to_owned(),
        format!("\u{feff}{}", SAMPLE_CSV.replace('\n', "\r\n")),
        SAMPLE_CSV.replace('\n', "\r"),
        SAMPLE_CSV.replace("id,mail", "ID, MAIL "),
        SAMPLE_CSV.replace("\n3", "\n\n  \n,,\n3"),
        replace_delimiter(";"),
        replace_delimiter("\t"),
        replace_delimiter(" , "),
        format!("sep=;\n{}", replace_delimiter(";")),
        format!("\"Mails\" of May; all, of them\n\n{SAMPLE_CSV}"),
        format!("```csv\n{SAMPLE_CSV}```\n"),
        format!("# mail\n#\n# {SAMPLE_CSV}# 3 rows\n"),
        format!("{SAMPLE_CSV}4,,no address\n"),
    ];
    for input in inputs {
        cli.assert_loads_items("mails.txt --column mail", input, &EMAILS);
    }
    cli.assert_loads_items(
        "mails --column mail --delimiter |",
        replace_delimiter("|"),
        &EMAILS,
    );
    cli.assert_loads_items(
        "names.csv --column PRÉNOM",
        "id;Pre\u{301}nom\n1;ada\n",
        &["ada"],
    );
    cli.assert_loads_items("ids.csv --column id", "ID,id\n1,2\n", &["2"]);
}

#[test]
fn numbered_column_includes_first_row_unless_header() {
    let (_server, _, cli) = start_server_and_cli();
    cli.assert_loads_items(
        "top.csv --column 2",
        "1,a.example\n2,b.example\n",
        &["a.example", "b.example"],
    );
    cli.assert_loads_items("top.csv --column 2", "1;a\n2;b,c\n3;d", &["a", "b,c", "d"]);
    cli.assert_loads_items(
        "mails.csv --column 2",
        SAMPLE_CSV,
        &[&["mail"][..], &EMAILS].concat(),
    );
    for delimiter in [",", ";", "\t"] {
        cli.assert_loads_items(
            "mails.csv --column 2 --header",
            replace_delimiter(delimiter),
            &EMAILS,
        );
    }
    cli.assert_loads_items(
        "one.csv",
        "\"a,b\"\n c \n5\" disk\n",
        &["a,b", "c", "5\" disk"],
    );
    cli.assert_loads_items(
        "top.csv --column 2 --encoding latin1",
        b"#\n1;\xe9\n2;b\n",
        &["é", "b"],
    );
    cli.assert_loads_items("one.csv --header", "name\na\n", &["a"]);
    cli.assert_loads_items("one.csv --format lines", "a,b\n", &["a,b"]);
    cli.assert_loads_items("cells.csv --column 2 --exact", "1, a \n2,\n", &[" a ", ""]);
}

#[test]
fn tsv_accepts_unbalanced_quotes() {
    let (_server, _, cli) = start_server_and_cli();
    let titles = [
        "\"Giliap",
        "\"Weird Al\" Yankovic",
        "a, b",
        "\"unclosed",
        "last",
    ];
    let rows = titles.map(|title| format!("1\t{title}\tx\n")).concat();
    cli.assert_loads_items("titles.tsv --column 2", &rows, &titles);
    let padding_rows = "1\tlast\tx\n".repeat(200_000);
    let items = [&titles[..], &["last"; 200_000]].concat();
    cli.assert_loads_items("titles.tsv --column 2", rows + &padding_rows, &items);
    cli.assert_loads_items("excel.tsv --column 2", "1\t\"a\tb\"\"\"\n", &["a\tb\""]);
}

#[test]
fn ambiguous_csv_is_rejected_with_line_number() {
    let (_server, _, cli) = start_server_and_cli();
    let cases = [
        (
            "t.csv",
            "1,a.example\n",
            "line 1 has several columns: \"1\", \"a.example\"; choose one with --column",
        ),
        (
            "t.CSV",
            "Title\nid;mail\n\"1\";\"a\"\n",
            "line 2 has several columns: \"id\", \"mail\"",
        ),
        (
            "t.csv --column email",
            SAMPLE_CSV,
            "no column \"email\"; its columns seem to be \"id\", \"mail\", \"note\"",
        ),
        ("t.csv --column a", "a,b,a\n1,2,3\n", "the columns 1 and 3"),
        (
            "t.csv --column b",
            "a,b\n1,2\n3\n",
            "line 3 ends before the column \"b\"",
        ),
        (
            "t.csv --column b",
            "a,b\n1,2\nSmith, John,2\n",
            "line 3 has more fields than the header's 2",
        ),
        (
            "t.csv --column 2",
            "Title\n1,2\n3,4\n",
            "line 1 has no column 2",
        ),
        ("t.csv --column 1", "a;1,5\nb;2,5\n", "pass --delimiter"),
        (
            "t.csv --column 2",
            "1,a\n2,\"b\n3,c\n",
            "line 2 has a quoted field that does not end",
        ),
        (
            "t.csv --column 2",
            "1,\"a\n2,\"b\"\n",
            "line 1 has a quoted field that does not end",
        ),
        (
            "t.csv --column 2",
            "1,\"a\"b\"\n",
            "line 1 has a quoted field that does not end",
        ),
        ("t.csv --column 0", "", "the first column is 1"),
        ("t --column 1 --format json", "", "need --format csv"),
    ];
    for (name, content, expected_error) in cases {
        cli.assert_load_fails(name, content, expected_error);
    }
}

#[test]
fn dedupe_and_check_print_whole_rows_unchanged() {
    let (_server, _, cli) = start_server_and_cli();
    let files = [
        ("a.csv", "id,note\n1,\"a\nsame\"\n2,\"b\nsame\"\n"),
        ("b.tsv", "\tx\t1\nx\t1\t\n"),
    ];
    for (name, content) in files {
        cli.write_file(name, content.repeat(2));
        assert_eq!(
            cli.run(&format!("dedupe {name} {name}")).assert_success(),
            content
        );
    }

    // In a single-column file the unquoted field is the item, as it is for `load`.
    assert_eq!(
        cli.run_with_stdin("dedupe one --format csv", "\"a\"\na\n")
            .assert_success(),
        "\"a\"\n"
    );

    let (header, ada_row, empty_row, bob_row) =
        ("ID;Mail\r\n", "1; \"ada\" \r\n", "2;\r\n", "3;bob\r\n");
    cli.write_file(
        "t.csv",
        [
            "Title\r\n",
            header,
            ada_row,
            empty_row,
            "4;ada\r\n",
            bob_row,
        ]
        .concat(),
    );
    let stdout = cli
        .run("dedupe seen t.csv t.csv --column mail --shards 3")
        .assert_success();
    assert_eq!(
        stdout,
        [header, ada_row, empty_row, bob_row, empty_row].concat()
    );
    cli.run_with_stdin("load f --error 1e-9 --counting", "ada\n")
        .assert_success();
    assert_eq!(
        cli.run("check f t.csv --column mail").assert_success(),
        [header, ada_row, "4;ada\r\n"].concat()
    );
    assert_eq!(
        cli.run("check f t.csv --column mail --absent")
            .assert_success(),
        [header, empty_row, bob_row].concat()
    );
    assert!(
        cli.run("remove f t.csv --column mail")
            .assert_success()
            .starts_with("Removed 1 items")
    );
}

#[test]
fn streamed_rows_are_printed_on_arrival() {
    let (_server, _, cli) = start_server_and_cli();
    let mut dedupe = cli.spawn("dedupe f --column url");
    for row in ["id,url\r\n", "1,\"a\"\r\n", "2,b\n"] {
        dedupe.write_stdin(row);
        assert_eq!(dedupe.read_line(), row);
    }
    assert_eq!(dedupe.close_and_wait().assert_success(), "");
}

/// The files are long enough for rows of every form to cross read buffer boundaries.
#[test]
fn random_csv_fields_round_trip() {
    let (_server, _, cli) = start_server_and_cli();
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let delimiter = [",", ";", "\t"][seed as usize % 3];
        let terminator = ["\n", "\r\n"][seed as usize % 2];
        let fragments = ["a", "é", "\"", ",", ";", "\t", "\n", "\r\n", " ", "longer"];
        let (mut csv, mut items) = (
            ["a", "selected", "c"].join(delimiter) + terminator,
            Vec::new(),
        );
        for row_index in 0..25_000 {
            let fields = [(); 3].map(|()| {
                let infix: String = (0..rng.usize(..4))
                    .map(|_| fragments[rng.usize(..fragments.len())])
                    .collect();
                format!("{row_index}{infix}.")
            });
            let encoded_fields =
                fields
                    .each_ref()
                    .map(|field| match field.contains(['"', ',', ';', '\t', '\n']) {
                        true => format!(
                            "{}\"{}\"",
                            " ".repeat(usize::from(rng.u8(..) < 20)),
                            field.replace('"', "\"\"")
                        ),
                        false => field.clone(),
                    });
            csv += &(encoded_fields.join(delimiter) + terminator);
            items.push(fields[1].clone());
        }
        let items: Vec<&str> = items.iter().map(String::as_str).collect();
        cli.assert_loads_items("t.csv --column selected", &csv, &items);
        let dedupe = RunOutput::from_command(&mut cli.build_command(&format!(
            "dedupe {seed} t.csv --column selected --error 1e-12"
        )));
        assert!(dedupe.assert_success() == csv, "seed {seed}");
    }
}

#[test]
fn comment_with_delimiter_is_skipped() {
    let (_server, _, cli) = start_server_and_cli();
    let content = "# Ranks\tby day\n1\t2\ta\n# x\ty\n3\t4\tb\n";
    cli.assert_loads_items("ranks.tsv --column 3", content, &["a", "b"]);
}

#[test]
fn colon_and_spaces_delimit_columns_but_not_plain_values() {
    let (_server, _, cli) = start_server_and_cli();
    let cases = [
        ("--column 2", "ada:x\nbob:y\n", ["x", "y"]),
        ("--column 2", "      7 ada\n     12 bob\n", ["ada", "bob"]),
        (
            "--column name",
            "rank  name\n1     ada\n2     bob\n",
            ["ada", "bob"],
        ),
        (
            "--column 1 --delimiter spaces",
            "Ada Lovelace\nBob X\n",
            ["Ada", "Bob"],
        ),
        (
            "--column 1",
            "Ada Lovelace\nBob X\n",
            ["Ada Lovelace", "Bob X"],
        ),
        ("--column 1", "user:1\nuser:2\n", ["user:1", "user:2"]),
        ("--column 1", "12:30\n13:45\n", ["12:30", "13:45"]),
        (
            "--column 1",
            "2001:db8::1\nfe80::2\n",
            ["2001:db8::1", "fe80::2"],
        ),
        (
            "--column 1",
            "http://a\nhttps://b\n",
            ["http://a", "https://b"],
        ),
    ];
    for (options, content, items) in cases {
        cli.assert_loads_items(&format!("list.txt {options}"), content, &items);
    }
}
