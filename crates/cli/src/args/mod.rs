//! The subcommands and their arguments. The doc comments on fields and variants are the help text.

mod examples;
mod groups;
mod values;

use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use bloomgate_client::load::Risk;
use clap::{Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

use self::groups::{ConnectionArgs, InputArgs, KindArgs, SizeArgs, WindowArgs};

/// Loads, queries and moves Bloom filters in a Redis or Valkey server that has the Bloomgate
/// module.
#[derive(Parser)]
#[command(name = "bloomgate", version, after_help = examples::OVERVIEW)]
pub struct Args {
    /// Shard a new filter across N keys [default: the count of the existing filter or file]
    #[arg(long = "shards", global = true, value_name = "N")]
    pub shard_count: Option<NonZeroU16>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Insert items from text, CSV or JSON; a new filter is sized from the files
    #[command(after_help = examples::LOAD)]
    Load(LoadArgs),
    /// Print the records whose item may be present
    #[command(after_help = examples::CHECK)]
    Check(CheckArgs),
    /// Print only the records whose item is new, and insert those items
    #[command(after_help = examples::DEDUPE)]
    Dedupe(DedupeArgs),
    /// Remove items from a cuckoo or counting filter
    #[command(after_help = examples::REMOVE)]
    Remove(RemoveArgs),
    /// Show a filter's size, fill ratio and false-positive rate
    #[command(after_help = examples::STATS)]
    Stats(StatsArgs),
    /// List the filters of a server or cluster, largest first, with their health
    #[command(after_help = examples::LIST)]
    List(ListArgs),
    /// Show the size that a filter would have, without creating it
    #[command(after_help = examples::PLAN)]
    Plan(PlanArgs),
    /// Save a filter to a file
    #[command(after_help = examples::EXPORT)]
    Export(ExportArgs),
    /// Create a filter from a file that `export` wrote
    #[command(after_help = examples::IMPORT)]
    Import(ImportArgs),
    /// Copy filters with their TTLs, between servers that have Bloomgate or RedisBloom
    #[command(after_help = examples::COPY)]
    Copy(CopyArgs),
    /// Clear the stale state of filters that have no source to reload from
    #[command(after_help = examples::ASSUME_CURRENT)]
    AssumeCurrent {
        /// A glob pattern that selects the keys, as in SCAN
        pattern: String,
    },
    /// Delete a filter, with all its shards
    #[command(after_help = examples::DELETE)]
    Delete {
        /// The filter's key
        key: String,
    },
    /// Print a shell completion script
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell to generate the script for
        shell: Shell,
    },
    /// Write the manual pages to a directory
    #[command(hide = true)]
    Man {
        /// The directory for the pages, which is created if necessary
        output_directory: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct LoadArgs {
    /// The filter's key, or with --local its file. A missing filter is created
    pub key: String,
    #[command(flatten)]
    pub size: SizeArgs,
    #[command(flatten)]
    pub kind: KindArgs,
    /// Treat KEY as a filter file, in the format of `export`, and use no server
    #[arg(long, conflicts_with_all = ["window", "ttl"])]
    pub local: bool,
    /// Drop the items that are not in the input; the filter serves queries meanwhile
    #[arg(long, conflicts_with = "window")]
    pub replace: bool,
    /// Do nothing unless the filter is stale, missing or filling, and no other load is running
    #[arg(long, requires = "replace", conflicts_with = "local")]
    pub if_stale: bool,
    /// With --if-stale, wait until a replica's promotion is this old [default: 60s]
    #[arg(long, value_name = "DURATION", requires = "if_stale", value_parser = values::parse_delay)]
    pub promotion_delay: Option<Duration>,
    /// Load the output of this shell command. It runs after the load has started, and must exit
    /// with 0
    #[arg(long, value_name = "COMMAND", conflicts_with = "files")]
    pub from_command: Option<String>,
    /// Skip these safety checks against false negatives
    #[arg(long, value_name = "RISKS", value_delimiter = ',')]
    pub allow: Vec<RiskArg>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RiskArg {
    /// The input has no items
    Empty,
    /// The input has under 80% of the filter's distinct items
    Shrink,
    /// The input is a stream, whose producer may have failed
    Pipe,
    /// An application or an incremental load has inserted items since the last full load, or the
    /// filter is stale
    Adds,
    /// Guava or RedisBloom can no longer read the filter afterwards
    Layout,
}

impl From<RiskArg> for Risk {
    fn from(arg: RiskArg) -> Self {
        match arg {
            RiskArg::Empty => Self::EmptyInput,
            RiskArg::Shrink => Self::Shrink,
            RiskArg::Pipe => Self::Stream,
            RiskArg::Adds => Self::Dirty,
            RiskArg::Layout => Self::LayoutChange,
        }
    }
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The filter's key, or with --local its file
    pub key: String,
    /// Treat KEY as a filter file, in the format of `export`, and use no server
    #[arg(long)]
    pub local: bool,
    /// Print the records whose item is definitely absent instead
    #[arg(long)]
    pub absent: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(clap::Args)]
pub struct DedupeArgs {
    /// The filter's key. A missing filter is created
    pub key: String,
    #[command(flatten)]
    pub size: SizeArgs,
    #[command(flatten)]
    pub window_args: WindowArgs,
    /// Create a filter that ignores the case of ASCII letters, for every client
    #[arg(long)]
    pub ignore_case: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// The filter's key
    pub key: String,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(clap::Args)]
pub struct StatsArgs {
    /// The filter's key, or with --local its file
    pub key: String,
    /// Treat KEY as a filter file, in the format of `export`, and use no server
    #[arg(long)]
    pub local: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// A glob pattern that selects the keys, as in SCAN
    #[arg(default_value = "*")]
    pub pattern: String,
    /// Print one JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The false-positive rate, such as 0.001 or 0.1%
    #[arg(value_parser = values::parse_fp_rate)]
    pub error: f64,
    /// The number of items, such as 1e6 or 10M
    #[arg(value_parser = values::parse_count)]
    pub capacity: NonZeroU64,
    #[command(flatten)]
    pub kind: KindArgs,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The filter's key
    pub key: String,
    /// The file to write
    pub file: PathBuf,
    /// Overwrite an existing file
    #[arg(long)]
    pub force: bool,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// The key of the new filter
    pub key: String,
    /// The filter file to read
    pub file: PathBuf,
    /// Overwrite an existing filter
    #[arg(long)]
    pub force: bool,
    /// Do not mark the filter stale: no item has been added since the file was written
    #[arg(long)]
    pub assume_current: bool,
}

#[derive(clap::Args)]
pub struct CopyArgs {
    /// A glob pattern that selects the keys, as in SCAN
    pub pattern: String,
    /// The target server, in the syntax of --url. If it is the source server, the filters are
    /// converted for its other module
    #[arg(long, value_name = "URL", env = "REDIS_TO_URL", hide_env_values = true)]
    pub to: String,
    /// If the target has both modules, create RedisBloom filters
    #[arg(long)]
    pub as_redisbloom: bool,
    /// If the target has both modules, create valkey-bloom filters
    #[arg(long, conflicts_with = "as_redisbloom")]
    pub as_valkey_bloom: bool,
    /// Overwrite existing filters
    #[arg(long)]
    pub force: bool,
}
