//! The groups of options that several subcommands share, and their conversion to library options.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use bloomgate_client::{ConnectionOptions, SizeOptions};
use bloomgate_input::{Column, Delimiter, Format, ReadOptions, TextEncoding};
use bloomgate_local::{KindOptions, WindowOptions};
use bloomgate_protocol::family::Family;
use clap::{Args, ValueEnum};

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ConnectionArgs {
    /// The server, or any node of a cluster: redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss://
    /// for TLS, unix://PATH, or
    /// redis+sentinel://[USER:PASSWORD@]HOST:PORT[,HOST:PORT...]/SERVICE[/DB]
    #[arg(
        long,
        global = true,
        env = "REDIS_URL",
        hide_env_values = true,
        default_value = "redis://127.0.0.1:6379"
    )]
    url: String,
    /// The timeout for a reply, or for a failover to complete
    #[arg(long, global = true, value_name = "TIME", default_value = "60s", value_parser = values::parse_seconds)]
    timeout: NonZeroU64,
    /// The TLS client certificate, in PEM format
    #[arg(long, global = true, value_name = "FILE", requires = "private_key")]
    cert: Option<PathBuf>,
    /// The private key of the client certificate, in PEM format
    #[arg(long = "key", global = true, value_name = "FILE", requires = "cert")]
    private_key: Option<PathBuf>,
    /// The CA certificates to trust instead of the system's, in PEM format
    #[arg(long, global = true, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The Sentinels' password, if it differs from the password in the URL
    #[arg(
        long,
        global = true,
        value_name = "PASSWORD",
        env = "REDIS_SENTINEL_PASSWORD",
        hide_env_values = true
    )]
    sentinel_password: Option<String>,
}

impl From<ConnectionArgs> for ConnectionOptions {
    fn from(args: ConnectionArgs) -> Self {
        Self {
            url: args.url,
            // The upper bound keeps a deadline from overflowing.
            timeout: Duration::from_secs(args.timeout.get().min(u32::MAX.into())),
            certificate_path: args.cert,
            private_key_path: args.private_key,
            ca_certificates_path: args.cacert,
            sentinel_password: args.sentinel_password,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The input files, decompressed if named *.gz, *.zst, *.xz or *.bz2. With none, or with -,
    /// standard input is read
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The input format [default: inferred from the file name, otherwise lines]
    #[arg(long, ignore_case = true)]
    format: Option<FormatArg>,
    /// The CSV column that contains the items, by name or by 1-based number. For dedupe, several
    /// form a composite key
    #[arg(long, value_name = "NAME|N", value_parser = values::parse_column)]
    column: Vec<Column>,
    /// Treat the first CSV row as a header. A --column name implies this
    #[arg(long)]
    header: bool,
    /// The CSV field delimiter [default: detected: a comma, a semicolon, a tab, a colon or spaces]
    #[arg(long, value_name = "CHARACTER", value_parser = values::parse_delimiter)]
    delimiter: Option<Delimiter>,
    /// The JSON field that contains the item, such as user.id or tags.0. For dedupe, several form a
    /// composite key
    #[arg(long, value_name = "PATH", conflicts_with_all = ["column", "header", "delimiter"])]
    field: Vec<String>,
    /// The array of records within a JSON document, such as features
    #[arg(long, value_name = "PATH", conflicts_with_all = ["column", "header", "delimiter"])]
    records: Option<String>,
    /// The character encoding, such as windows-1252 [default: UTF-8, or UTF-16 with a byte-order
    /// mark]
    #[arg(long, value_name = "LABEL", value_parser = values::parse_encoding)]
    encoding: Option<TextEncoding>,
    /// Use every byte of a line or field: keep whitespace, byte-order marks and empty items
    #[arg(long)]
    exact: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatArg {
    /// One item per line
    Lines,
    /// Delimited fields (*.csv)
    Csv,
    /// Fields delimited by tabs (*.tsv)
    Tsv,
    /// JSON records, concatenated or in an array (*.json, *.jsonl, *.ndjson, *.geojson)
    Json,
    /// A blocklist of hostnames or addresses, in hosts-file, Adblock or dnsmasq syntax (hosts)
    Hosts,
}

impl From<InputArgs> for ReadOptions {
    fn from(args: InputArgs) -> Self {
        Self {
            paths: args.files,
            format: args.format.map(|format| match format {
                FormatArg::Lines => Format::Lines,
                FormatArg::Csv => Format::Csv,
                FormatArg::Tsv => Format::Tsv,
                FormatArg::Json => Format::Json,
                FormatArg::Hosts => Format::Hosts,
            }),
            columns: args.column,
            has_header: args.header,
            delimiter: args.delimiter,
            field_paths: args.field,
            records_path: args.records,
            encoding: args.encoding,
            is_exact: args.exact,
        }
    }
}

#[derive(Args)]
pub struct SizeArgs {
    /// The false-positive rate of a new filter [default: 0.01 for load, 0.000001 for dedupe, none
    /// with --replace]
    #[arg(long, value_name = "RATE", value_parser = values::parse_fp_rate)]
    error: Option<f64>,
    /// The number of items that a new filter stores before it grows [default: load counts its
    /// files; otherwise 1000000]
    #[arg(long, value_name = "ITEMS", value_parser = values::parse_count)]
    capacity: Option<NonZeroU64>,
    /// The time to live of a new filter, such as 3600 or 1h
    #[arg(long, value_name = "TIME", value_parser = values::parse_seconds)]
    ttl: Option<NonZeroU64>,
}

impl From<SizeArgs> for SizeOptions {
    fn from(args: SizeArgs) -> Self {
        Self {
            fp_rate: args.error,
            capacity: args.capacity,
            ttl_seconds: args.ttl,
        }
    }
}

#[derive(Args)]
pub struct KindArgs {
    /// Use a compact (ribbon) filter: two thirds of the size, built by the CLI from all items at
    /// once
    #[arg(long, conflicts_with_all = ["window", "counting", "cuckoo"])]
    compact: bool,
    /// Use a cuckoo filter, which supports removal
    #[arg(long, conflicts_with_all = ["window", "counting"])]
    cuckoo: bool,
    /// Use a counting filter, which supports removal: twice the size, and better for duplicate items
    #[arg(long, conflicts_with = "window")]
    counting: bool,
    #[command(flatten)]
    window_args: WindowArgs,
    /// Create a filter that ignores the case of ASCII letters, for every client
    #[arg(long)]
    ignore_case: bool,
}

impl From<KindArgs> for KindOptions {
    fn from(args: KindArgs) -> Self {
        let family = if args.cuckoo {
            Family::Cuckoo
        } else if args.counting {
            Family::Counting
        } else {
            Family::Bloom
        };
        Self {
            family,
            is_compact: args.compact,
            window: args.window_args.into(),
            ignores_case: args.ignore_case,
        }
    }
}

#[derive(Args)]
pub struct WindowArgs {
    /// Expire each item this long after its last insert, such as 3600 or 1h
    #[arg(long, value_name = "TIME", value_parser = values::parse_seconds)]
    window: Option<NonZeroU64>,
    /// Do not refresh an item's expiry on a duplicate insert, so that a recurring item is new once
    /// per window
    #[arg(long, requires = "window")]
    no_renew: bool,
}

impl From<WindowArgs> for WindowOptions {
    fn from(args: WindowArgs) -> Self {
        Self {
            seconds: args.window,
            no_refresh: args.no_renew,
        }
    }
}
