//! The examples at the end of each `--help`. A test runs every line.

pub const OVERVIEW: &str = "Examples:
  bloomgate load spam addresses.txt --error 0.1%
  bloomgate check spam senders.txt --absent
  bloomgate list";

pub const LOAD: &str = "Examples:
  bloomgate load spam addresses.txt --error 0.1%
  bloomgate load customers export.csv --column email --capacity 10M --ignore-case
  bloomgate load users events.jsonl --field user.id --cuckoo
  bloomgate load senders addresses.txt --compact
  bloomgate load senders.bloom addresses.txt --compact --local
  bloomgate load ads ads.txt --format hosts
  bloomgate load ids --replace --error 0.1% --from-command 'seq 1000'
  bloomgate load ids --replace --error 0.1% --from-command 'seq 1000' --if-stale";

pub const CHECK: &str = "Examples:
  bloomgate check spam senders.txt --absent
  bloomgate check spam export.csv --column email
  bloomgate check senders.bloom senders.txt --local";

pub const DEDUPE: &str = "Examples:
  cat urls.txt | bloomgate dedupe seen --window 1d
  bloomgate dedupe events events.jsonl --field id --capacity 1e6
  bloomgate dedupe actions events.jsonl --field id --field user.id";

pub const REMOVE: &str = "Examples:
  bloomgate remove users events.jsonl --field user.id";

pub const STATS: &str = "Examples:
  bloomgate stats spam
  bloomgate stats spam --json";

pub const LIST: &str = "Exits with 3 if a filter is unhealthy.

Examples:
  bloomgate list
  bloomgate list 'user:*' --json";

pub const PLAN: &str = "Examples:
  bloomgate plan 1% 100M
  bloomgate plan 1% 100M --compact
  bloomgate plan 1e-6 5M --window 1d";

pub const EXPORT: &str = "Examples:
  bloomgate export spam spam.bloom";

pub const IMPORT: &str = "Examples:
  bloomgate import spam-copy spam.bloom";

pub const COPY: &str = "Examples:
  bloomgate copy 'spam*' --to redis://new-server:6379";

pub const ASSUME_CURRENT: &str = "Examples:
  bloomgate assume-current 'spam*'";

pub const DELETE: &str = "Examples:
  bloomgate delete spam-copy";

pub const COMPLETIONS: &str = "Examples:
  bloomgate completions bash > bloomgate.bash
  bloomgate completions zsh > _bloomgate";
