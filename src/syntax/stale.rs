//! The arguments of SETSTALE after the key, and those of MARKSTALE.

use bloomgate_filter::embed::{LossCause, LossEvent};

use super::values::{is_keyword, parse_in_range};
use crate::arg_spec::{ArgSpec, ArgType};
use crate::error::{Error, Result, format_alternatives};

pub const YES: &str = "YES";
const NO: &str = "NO";

pub enum StaleAction {
    /// The event is present in a propagated command.
    Mark(Option<LossEvent>),
    Clear,
}

impl StaleAction {
    /// Parses `YES [cause unix-ms]` or `NO`.
    pub fn parse(args: &[impl AsRef<[u8]>]) -> Result<Self> {
        match args {
            [state] if is_keyword(state, NO) => Ok(Self::Clear),
            [state] if is_keyword(state, YES) => Ok(Self::Mark(None)),
            [state, cause, time] if is_keyword(state, YES) => {
                let event = parse_loss_event(cause.as_ref(), time.as_ref())?;
                Ok(Self::Mark(Some(event)))
            }
            [state] => Err(Error::from_unknown_option(state.as_ref(), "YES or NO")),
            _ => Err(Error::WrongArity),
        }
    }
}

/// Parses `cause unix-ms`.
pub fn parse_loss_event(cause_arg: &[u8], time_arg: &[u8]) -> Result<LossEvent> {
    let mut causes = LossCause::ALL.into_iter();
    let Some(cause) = causes.find(|cause| is_keyword(cause_arg, cause.name())) else {
        let expected = format_alternatives(&LossCause::ALL.map(LossCause::name));
        return Err(Error::from_unknown_option(cause_arg, expected));
    };
    Ok(LossEvent::new(cause, parse_time_ms(time_arg)?))
}

fn parse_time_ms(arg: &[u8]) -> Result<u64> {
    let requirement = "the time must be in Unix milliseconds, and below 2^56";
    parse_in_range(arg, 0, LossEvent::MAX_TIME_MS as i64, requirement)
}

pub fn describe_setstale_args() -> Vec<ArgSpec> {
    let states = [YES, NO].map(ArgSpec::from_token);
    vec![ArgSpec::from_alternatives("state", states.into())]
}

pub fn describe_markstale_args() -> Vec<ArgSpec> {
    vec![
        ArgSpec::new(ArgType::String, "cause"),
        ArgSpec::new(ArgType::Integer, "unix-ms"),
    ]
}
