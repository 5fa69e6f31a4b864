//! The body of a header chunk: the whole filter except the contents of its tables.
//!
//! ```text
//! u64 stream bytes saved with this header | u8 1 if the remaining chunks are in RedisBloom's format
//! u8 mode: 0 none
//!          1 window:  u64 length in seconds | f64 fp_rate | u64 capacity
//!          2 rebuild: u64 id of the rebuild in progress | u64 id of the last finished rebuild
//! the header state: the flags, and a stale filter's loss event
//! u8 generation count; for each generation, oldest first:
//!     u64 expiry time | u64 reinserted count | u8 layout | u8 grows | u32 expansion
//!     u16 opened layer count | u64 seed | f64 fp_rate | u64 capacity
//!     u16 layer count; for each layer, oldest first:
//!         u64 capacity | u64 item count | f64 fp_rate | table shape, encoded by the layout
//! ```
//!
//! The current generation has its reserved item count in place of a reinserted count.

use bytes::{Buf, BufMut};

use super::frame::FormatVersion;
use super::header_state::{HeaderState, flag};
use super::table_codec::{TableCodec, is_compat};
use crate::engine::config::{FilterConfig, Growth, LayoutId};
use crate::engine::filter::Engine;
use crate::engine::generation::Generation;
use crate::engine::generation_set::{GenerationSet, Mode, NEVER_EXPIRES, OldGeneration};
use crate::engine::layer::Layer;
use crate::engine::layout::LayoutDef;
use crate::engine::rebuild_state::{ActiveRebuild, RebuildId, RebuildRecord, RebuildState};
use crate::engine::window_state::{MAX_GENERATIONS, WindowState};
use crate::error::{Error, Result, Rule, ensure_valid_data};

const MODE_NONE: u8 = 0;
const MODE_WINDOW: u8 = 1;
const MODE_REBUILD: u8 = 2;

/// How much of the stream is saved with a header, and the format of the remainder.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Less than the stream's length if the filter was saved during a restore.
    pub saved_bytes: u64,
    /// True if the missing chunks will arrive in RedisBloom's format.
    pub is_compat: bool,
}

impl Extent {
    /// Returns the extent of a complete filter whose stream has `stream_bytes` bytes.
    pub fn complete(stream_bytes: u64) -> Self {
        Self {
            saved_bytes: stream_bytes,
            is_compat: false,
        }
    }
}

/// Appends the header body of `filter` to `output`.
pub fn encode_header<F: TableCodec>(
    filter: &Engine<F>,
    state: HeaderState,
    extent: Extent,
    output: &mut Vec<u8>,
) {
    output.put_u64_le(extent.saved_bytes);
    output.put_u8(extent.is_compat.into());
    encode_mode(filter.mode(), output);
    state.encode(output);
    output.put_u8(filter.old_generations().len() as u8 + 1);
    for old in filter.old_generations() {
        encode_generation(
            &old.generation,
            old.expires_at_ms,
            old.reinserted_count,
            output,
        );
    }
    encode_generation(
        &filter.current,
        filter.expires_at_ms(),
        filter.reserved_item_count(),
        output,
    );
}

fn encode_mode(mode: Option<&Mode>, output: &mut Vec<u8>) {
    match mode {
        None => output.put_u8(MODE_NONE),
        Some(Mode::Window(window)) => {
            output.put_u8(MODE_WINDOW);
            output.put_u64_le(window.length_seconds);
            output.put_f64_le(window.fp_rate);
            output.put_u64_le(window.capacity);
        }
        Some(Mode::Rebuild(record)) => {
            output.put_u8(MODE_REBUILD);
            output.put_u64_le(
                record
                    .state
                    .active_rebuild()
                    .map_or(0, |rebuild| rebuild.id.get()),
            );
            output.put_u64_le(record.last_finished_id.map_or(0, RebuildId::get));
        }
    }
}

fn encode_generation<F: TableCodec>(
    generation: &Generation<F>,
    expires_at_ms: u64,
    reinserted_count: u64,
    output: &mut Vec<u8>,
) {
    output.put_u64_le(expires_at_ms);
    output.put_u64_le(reinserted_count);
    output.put_u8(generation.layout_id.0);
    output.put_u8(generation.flags.grows().into());
    output.put_u32_le(generation.expansion);
    output.put_u16_le(generation.opened_layer_count);
    output.put_u64_le(generation.seed);
    output.put_f64_le(generation.fp_rate());
    output.put_u64_le(generation.capacity());
    output.put_u16_le(generation.layers.len() as u16);
    for layer in generation.layers.iter() {
        output.put_u64_le(layer.capacity);
        output.put_u64_le(layer.item_count);
        output.put_f64_le(layer.fp_rate);
        (generation.layout().write_shape)(&layer.table, output);
    }
}

/// Decodes and validates a header body into an unallocated filter. The memory that this allocates
/// is proportional to the length of `body`, not to the sizes that it declares.
pub fn decode_header<F: TableCodec>(
    version: FormatVersion,
    mut body: &[u8],
) -> Result<(Engine<F>, Extent)> {
    let body = &mut body;
    let extent = Extent {
        saved_bytes: body.try_get_u64_le()?,
        is_compat: decode_bool(body, "is_compat")?,
    };
    let (mode, state) = decode_mode_and_state::<F>(version, body)?;
    let generation_count = usize::from(body.try_get_u8()?);
    ensure_valid_data!(
        (1..=MAX_GENERATIONS).contains(&generation_count),
        "generation_count={generation_count} is out of range; expected 1 to {MAX_GENERATIONS}",
    )?;
    let mut generations: Vec<OldGeneration<F>> = (0..generation_count)
        .map(|index| decode_generation(body, index, state.has_flag(flag::IGNORES_CASE)))
        .collect::<Result<_>>()?;
    ensure_valid_data!(
        body.is_empty(),
        "the header has {} trailing bytes; expected none",
        body.len()
    )?;
    for (index, decoded) in generations.iter().enumerate() {
        validate_generation(index, decoded, &generations[0].generation, mode, extent)?;
    }
    let max_count = max_generation_count::<F>(mode, state);
    ensure_valid_data!(
        generation_count <= max_count,
        "generation_count={generation_count} exceeds the limit of {max_count} for the filter's rebuild state",
    )?;

    let current = generations.pop().expect("generation_count is at least 1");
    let generation_set = (mode.is_some() || state.stale_event.is_some()).then(|| {
        Box::new(GenerationSet {
            old_generations: generations,
            current_expires_at_ms: current.expires_at_ms,
            reserved_item_count: current.reinserted_count,
            mode,
            stale_event: state.stale_event,
        })
    });
    let filter = Engine::from_parts(current.generation, generation_set);
    // Encoding again rejects unknown flags, and flags that contradict the other fields.
    let expected = HeaderState::from_filter(&filter, None);
    ensure_valid_data!(
        state == expected,
        "the header has {state}; expected {expected}"
    )?;
    Ok((filter, extent))
}

/// Checks that generation `index` is consistent with `mode`, `extent` and the `oldest` generation.
fn validate_generation<F: TableCodec>(
    index: usize,
    decoded: &OldGeneration<F>,
    oldest: &Generation<F>,
    mode: Option<Mode>,
    extent: Extent,
) -> Result<()> {
    let OldGeneration {
        generation,
        expires_at_ms,
        ..
    } = decoded;
    let layout = generation.layout();
    if let Some(Mode::Window(window)) = mode {
        ensure_valid_data!(
            layout.supports_window,
            "generation {index} has layout {}, which does not support a window",
            layout.name,
        )?;
        ensure_valid_data!(
            !window.no_refresh || generation.has_same_hash(oldest),
            "generation {index} differs from generation 0 in seed or layout; \
             a window with no_refresh needs one hash function",
        )?;
    } else {
        ensure_valid_data!(
            *expires_at_ms == NEVER_EXPIRES,
            "generation {index} has expires_at_ms={expires_at_ms}; expected {NEVER_EXPIRES} without a window",
        )?;
    }
    ensure_valid_data!(
        !extent.is_compat || is_compat(generation),
        "generation {index} has layout {}, which cannot be restored from RedisBloom's chunks",
        layout.name,
    )
}

/// Returns the number of generations that a filter with `mode` and `state` may have.
fn max_generation_count<F: TableCodec>(mode: Option<Mode>, state: HeaderState) -> usize {
    match mode {
        None => 1,
        Some(Mode::Window(_)) => MAX_GENERATIONS,
        Some(Mode::Rebuild(record)) => match record.state {
            RebuildState::Initializing(_) | RebuildState::Rebuilding(_) => MAX_GENERATIONS,
            RebuildState::Idle if state.has_flag(flag::DELTA_GENERATION) && !F::IS_MULTISET => 2,
            RebuildState::Idle | RebuildState::Uninitialized | RebuildState::Diverged => 1,
        },
    }
}

/// Decodes the mode and the header state that follows it. Flags that do not apply to the mode are
/// ignored here, and rejected by [`decode_header`].
fn decode_mode_and_state<F: TableCodec>(
    version: FormatVersion,
    body: &mut &[u8],
) -> Result<(Option<Mode>, HeaderState)> {
    match body.try_get_u8()? {
        MODE_NONE => Ok((None, HeaderState::decode(version, body)?)),
        MODE_WINDOW => {
            let mut window = decode_window::<F>(body)?;
            let state = HeaderState::decode(version, body)?;
            window.no_refresh = state.has_flag(flag::NO_REFRESH);
            Ok((Some(Mode::Window(window)), state))
        }
        MODE_REBUILD => {
            let active_id = RebuildId::new(body.try_get_u64_le()?);
            let last_finished_id = RebuildId::new(body.try_get_u64_le()?);
            let state = HeaderState::decode(version, body)?;
            let record = RebuildRecord {
                state: decode_rebuild_state(active_id, state),
                last_finished_id,
                is_clean: state.has_flag(flag::CLEAN),
                is_tracked: state.has_flag(flag::TRACKED),
                is_rebuild_after_event: state.has_flag(flag::REBUILD_AFTER_EVENT)
                    && state.stale_event.and(active_id).is_some(),
                loader_session: None,
            };
            Ok((Some(Mode::Rebuild(record)), state))
        }
        mode => Err(Error::Corrupt(
            format!("mode={mode} is out of range; expected 0 (none), 1 (window) or 2 (rebuild)")
                .into(),
        )),
    }
}

fn decode_rebuild_state(active_id: Option<RebuildId>, state: HeaderState) -> RebuildState {
    let active_rebuild = active_id.map(|id| ActiveRebuild {
        id,
        started_dirty: state.has_flag(flag::STARTED_DIRTY),
    });
    let is_initializing = state.has_flag(flag::INITIALIZING);
    match (active_rebuild, is_initializing) {
        (Some(rebuild), true) => RebuildState::Initializing(rebuild),
        (Some(rebuild), false) => RebuildState::Rebuilding(rebuild),
        (None, true) if state.has_flag(flag::DIVERGED) => RebuildState::Diverged,
        (None, true) => RebuildState::Uninitialized,
        (None, false) => RebuildState::Idle,
    }
}

fn decode_window<F: TableCodec>(body: &mut &[u8]) -> Result<WindowState> {
    let length_seconds = body.try_get_u64_le()?;
    let fp_rate = body.try_get_f64_le()?;
    let capacity = body.try_get_u64_le()?;
    let config = FilterConfig::new(F::DEFAULT_LAYOUT, capacity, fp_rate).window(length_seconds);
    match config.validate::<F>() {
        Ok(_) => Ok(WindowState::with_first_generation::<F>(&config, length_seconds)?.0),
        Err(Error::Refused(Rule::WindowLayout)) => Err(Rule::OtherKind.into()),
        Err(cause) => Err(Error::Corrupt(
            format!("the window of {length_seconds} seconds is out of range: {cause}").into(),
        )),
    }
}

/// Decodes generation `index`. The current generation is encoded like an old one.
fn decode_generation<F: TableCodec>(
    body: &mut &[u8],
    index: usize,
    ignores_case: bool,
) -> Result<OldGeneration<F>> {
    let expires_at_ms = body.try_get_u64_le()?;
    let reinserted_count = body.try_get_u64_le()?;
    let layout = F::layout(LayoutId(body.try_get_u8()?)).ok_or(Rule::OtherKind)?;
    let grows = decode_bool(body, "grows")?;
    let expansion = body.try_get_u32_le()?;
    let opened_layer_count = body.try_get_u16_le()?;
    let seed = body.try_get_u64_le()?;
    let fp_rate = body.try_get_f64_le()?;
    let capacity = body.try_get_u64_le()?;
    let layer_count = body.try_get_u16_le()?;

    let max_layer_count = opened_layer_count.min(F::MAX_LAYERS);
    ensure_valid_data!(
        (1..=max_layer_count).contains(&layer_count),
        "the number of layers in generation {index} is {layer_count}; expected 1 to {max_layer_count}",
    )?;
    ensure_valid_data!(
        layout.stored_fp_rates.contains(&fp_rate),
        "generation {index} has fp_rate={fp_rate:?}; expected {:?} for layout {}",
        layout.stored_fp_rates,
        layout.name,
    )?;
    ensure_valid_data!(
        capacity > 0,
        "generation {index} has capacity=0; expected at least 1"
    )?;
    ensure_valid_data!(
        !grows || (expansion > 0 && layout.next_layer.is_some()),
        "generation {index} has grows=1, but cannot grow with expansion={expansion} and layout {}",
        layout.name,
    )?;

    ensure_valid_data!(
        layout.is_seeded || !ignores_case,
        "generation {index} has layout {}, which cannot ignore case",
        layout.name,
    )?;

    let layers: Vec<_> = (0..layer_count)
        .map(|_| decode_layer(body, layout))
        .collect::<Result<_>>()?;
    let config = FilterConfig {
        seed,
        growth: Growth::new(grows, expansion),
        ignores_case,
        ..FilterConfig::new(layout.id, capacity, fp_rate)
    };
    let generation = Generation {
        expansion,
        opened_layer_count,
        ..Generation::from_layers(&config, layers)
    };
    Ok(OldGeneration {
        generation,
        expires_at_ms,
        reinserted_count,
    })
}

fn decode_layer<F: TableCodec>(body: &mut &[u8], layout: &LayoutDef<F>) -> Result<Layer<F>> {
    let capacity = body.try_get_u64_le()?;
    let item_count = body.try_get_u64_le()?;
    let fp_rate = body.try_get_f64_le()?;
    let layer = Layer::from_decoded(capacity, item_count, fp_rate, (layout.read_shape)(body)?)?;
    validate_item_count(&layer, item_count)?;
    Ok(layer)
}

/// Checks a decoded `item_count` against the capacity of `layer`.
pub fn validate_item_count<F: TableCodec>(layer: &Layer<F>, item_count: u64) -> Result<()> {
    ensure_valid_data!(
        item_count <= layer.capacity || layer.table.may_exceed_capacity(),
        "a layer has item_count={item_count}, which is over its capacity of {}",
        layer.capacity,
    )
}

/// Reads a byte that must be 0 or 1.
pub fn decode_bool(body: &mut &[u8], field_name: &str) -> Result<bool> {
    let byte = body.try_get_u8()?;
    ensure_valid_data!(
        byte <= 1,
        "{field_name}={byte} is out of range; expected 0 or 1"
    )?;
    Ok(byte == 1)
}
