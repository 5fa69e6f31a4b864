//! The effects of a write that its handler records: the commands to propagate, the keyspace events
//! and the reply.

use std::borrow::Cow;
use std::ffi::CStr;

use arrayvec::ArrayVec;
use bloomgate_filter::embed::{LossEvent, Value};

use crate::error::{Error, Result};
use crate::family::Family;
use crate::ffi::call::Call;
use crate::ffi::key::{Keyspace, WriteKey};
use crate::ffi::string::{Arg, OwnedString};
use crate::names::event;
use crate::response::Response;
use crate::syntax::grammar::ITEMS;
use crate::syntax::option_table::{NOCREATE, NX};
use crate::syntax::rotate::RotateAction;
use crate::syntax::stale::YES;
use crate::value::FilterValue;

/// The number of arguments of the longest propagated RESERVE, after its key.
const MAX_EXTRA_ARG_COUNT: usize = 15;
/// An insert can propagate a RESERVE, a SETSTALE, a ROTATE and a truncated form of itself.
const MAX_REWRITTEN_COMMAND_COUNT: usize = 4;

pub type ArgList = ArrayVec<OwnedString, MAX_EXTRA_ARG_COUNT>;

/// The key and the effects of a running write. Every recorded effect is committed, even if the
/// handler then fails or panics.
///
/// A handler borrows it instead of returning it, since a move would cost a single-item insert 5% of
/// its time.
pub struct WriteContext<'a, F: Family> {
    pub key: WriteKey<'a, FilterValue<F>>,
    pub(super) rewritten_commands: ArrayVec<RewrittenCommand, MAX_REWRITTEN_COMMAND_COUNT>,
    pub propagation: Propagation,
    /// True if a rewritten command has arguments that the compatibility target would reject or
    /// misread.
    pub has_native_args: bool,
    pub response: Response,
}

/// A propagated command that differs from the client's. It either states every parameter that this
/// server has chosen, or contains only the items that were applied.
pub(super) struct RewrittenCommand {
    pub name: Cow<'static, CStr>,
    /// The number of the call's leading arguments that precede `extra_args`.
    pub prefix_len: usize,
    pub extra_args: ArgList,
    /// The indices of the call's arguments that follow `extra_args`.
    pub item_indices: Vec<usize>,
    pub event: Option<&'static CStr>,
}

/// How the client's own command is propagated, after any rewritten commands.
#[derive(Clone, Copy)]
pub enum Propagation {
    None,
    /// Unchanged, with its keyspace event if it modified the key.
    Verbatim(Option<&'static CStr>),
    /// As `EXISTS key`, for an insert whose items were all present. Those items may not have
    /// reached the replicas yet, and WAIT covers only the commands that its own client has
    /// propagated. A command without a key would abort Valkey's slot migration.
    WaitMarker,
}

impl<'a, F: Family> WriteContext<'a, F> {
    /// Returns a context for the key `key_name`, with no effects and the reply `OK`.
    #[inline(always)]
    pub fn new(keyspace: &'a mut Keyspace, key_name: &'a Arg) -> Self {
        Self {
            key: WriteKey::new(keyspace, key_name),
            rewritten_commands: ArrayVec::new(),
            propagation: Propagation::None,
            has_native_args: false,
            response: Response::Ok,
        }
    }

    /// Returns the open key's value, or [`Error::NotFound`] if it is empty.
    #[inline(always)]
    pub fn require_value(&mut self) -> Result<&mut FilterValue<F>> {
        match self.key.value() {
            Some(value) => Ok(value),
            None => Err(Error::NotFound),
        }
    }

    /// Gives the open key `new_value`. If the key already has a value, it keeps its TTL.
    pub fn set_value(&mut self, new_value: Value<F::Table>) {
        match self.key.value() {
            Some(value) => value.modify_value(|value| value.replace(new_value)),
            None => self.key.create_value(FilterValue::new(new_value)),
        }
    }

    /// Returns true if the write propagates one of the module's commands.
    #[inline]
    pub fn propagates_filter_command(&self) -> bool {
        !self.rewritten_commands.is_empty() || matches!(self.propagation, Propagation::Verbatim(_))
    }

    /// Propagates the command `name` with the key, and returns the list for its other arguments.
    #[inline]
    pub fn propagate_as(&mut self, name: &'static CStr, event: &'static CStr) -> &mut ArgList {
        &mut self.push_command(name.into(), 1, Some(event)).extra_args
    }

    /// Propagates `call` with only its first `prefix_len` arguments, and returns the list for any
    /// further ones.
    pub fn propagate_prefix(
        &mut self,
        call: &Call,
        prefix_len: usize,
        event: &'static CStr,
    ) -> &mut ArgList {
        &mut self
            .push_command(call.copy_name().into(), prefix_len, Some(event))
            .extra_args
    }

    /// Propagates an insert as `INSERT key NOCREATE ITEMS`, with the call's arguments at
    /// `item_indices`. A replica then sees neither an unused option nor a rejected item.
    pub fn propagate_as_insert(
        &mut self,
        item_indices: Vec<usize>,
        is_nx: bool,
        event: Option<&'static CStr>,
    ) {
        let prefix = F::get_primary_prefix();
        let (name, nx_option) = if is_nx && F::COMPAT.is_some_and(|compat| compat.has_insert_nx) {
            (prefix.insert_nx, None)
        } else {
            (prefix.insert, is_nx.then_some(NX.keyword))
        };
        self.propagation = Propagation::None;
        let command = self.push_command(name.into(), 1, event);
        let keywords = nx_option.into_iter().chain([NOCREATE.keyword, ITEMS]);
        command.extra_args.extend(keywords.map(OwnedString::new));
        command.item_indices = item_indices;
    }

    /// Propagates a change of the key's window as ROTATE.
    pub fn propagate_as_rotate(&mut self, action: RotateAction) {
        let args = self.propagate_as(F::get_primary_prefix().rotate, event::ROTATE);
        action.format_args(&mut |arg| args.push(OwnedString::new(arg)));
    }

    /// Propagates that the key's filter is marked stale with `loss_event`.
    pub fn propagate_as_setstale(&mut self, loss_event: LossEvent) {
        let args = self.propagate_as(F::get_primary_prefix().set_stale, event::SET_STALE);
        let time_text = loss_event.time_ms().to_string();
        args.extend([YES, loss_event.cause().name(), &time_text].map(OwnedString::new));
    }

    /// Discards the rewritten commands, and propagates the client's command unchanged.
    pub(super) fn propagate_only_verbatim(&mut self, event: &'static CStr) {
        self.rewritten_commands.clear();
        self.propagation = Propagation::Verbatim(Some(event));
    }

    #[inline]
    fn push_command(
        &mut self,
        name: Cow<'static, CStr>,
        prefix_len: usize,
        event: Option<&'static CStr>,
    ) -> &mut RewrittenCommand {
        let index = self.rewritten_commands.len();
        self.rewritten_commands.push(RewrittenCommand {
            name,
            prefix_len,
            extra_args: ArgList::new(),
            item_indices: Vec::new(),
            event,
        });
        &mut self.rewritten_commands[index]
    }
}
