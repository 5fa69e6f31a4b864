//! An event in which a filter may have lost acknowledged inserts.

use std::num::NonZeroU64;

const CAUSE_BITS: u32 = 8;

/// The kind of a [`LossEvent`]. The discriminants are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    /// A server started from files that may lack its last writes.
    Restart = 1,
    /// A replica became a primary, and may lack the last writes of the previous one.
    Promotion = 2,
    /// A client declared the filter stale, for example after restoring it from a file.
    Command = 3,
}

impl LossCause {
    /// Every cause.
    pub const ALL: [Self; 3] = [Self::Restart, Self::Promotion, Self::Command];

    /// Returns the name that commands and statistics use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Restart => "restart",
            Self::Promotion => "promotion",
            Self::Command => "command",
        }
    }
}

/// A cause and a Unix time, encoded as `time_ms << 8 | cause`. Events are ordered by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LossEvent(NonZeroU64);

impl LossEvent {
    /// The latest time that an event can have.
    pub const MAX_TIME_MS: u64 = u64::MAX >> CAUSE_BITS;

    /// Creates an event. `time_ms` is clamped to [`Self::MAX_TIME_MS`].
    pub fn new(cause: LossCause, time_ms: u64) -> Self {
        let bits = time_ms.min(Self::MAX_TIME_MS) << CAUSE_BITS | cause as u64;
        Self(NonZeroU64::new(bits).expect("no cause has the discriminant 0"))
    }

    /// Decodes the result of [`to_bits`](Self::to_bits). Returns `None` if `bits` has no valid
    /// cause, as for 0.
    pub fn from_bits(bits: u64) -> Option<Self> {
        decode_cause(bits).and(NonZeroU64::new(bits)).map(Self)
    }

    /// Returns the stored form, which is never 0.
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// Returns the kind of the event.
    pub fn cause(self) -> LossCause {
        decode_cause(self.to_bits()).expect("the constructors validate the cause")
    }

    /// Returns the Unix time of the event, in milliseconds.
    pub fn time_ms(self) -> u64 {
        self.to_bits() >> CAUSE_BITS
    }
}

fn decode_cause(bits: u64) -> Option<LossCause> {
    let mut causes = LossCause::ALL.into_iter();
    causes.find(|cause| *cause as u8 == bits as u8)
}
