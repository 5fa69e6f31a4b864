//! Tests of the stale state in the engine and in the stored format.

use bloomgate_filter::Error;
use bloomgate_filter::embed::{BloomTable, LossCause, LossEvent, Value, unlimited};

use crate::{Filter, blocked_config, insert_range, new_default_rebuild, new_filter};

const EVENT_TIME_MS: u64 = 1_000_000;

fn new_event() -> LossEvent {
    LossEvent::new(LossCause::Promotion, EVENT_TIME_MS)
}

/// Returns a filter that was never loaded, one in a rebuild after an earlier event, and a window.
fn create_filters() -> [Filter; 3] {
    let config = blocked_config(100, 0.01);
    let mut filters = [config, config, config.window(4)].map(new_filter);
    let [_, rebuilding, window] = &mut filters;
    rebuilding.mark_stale(LossEvent::new(LossCause::Restart, 1));
    rebuilding
        .start_rebuild(new_default_rebuild(rebuilding), &unlimited)
        .unwrap();
    window.rotate(EVENT_TIME_MS, &unlimited).unwrap();
    filters
        .iter_mut()
        .for_each(|filter| _ = insert_range(filter, 0..10));
    filters
}

fn save_value(value: &Value<BloomTable>, unapplied_event: Option<LossEvent>) -> Vec<Vec<u8>> {
    let mut chunks = Vec::new();
    value.save(unapplied_event, &mut |_, chunk| chunks.push(chunk.to_vec()));
    chunks
}

#[test]
fn unapplied_event_is_saved_like_stored_mark() {
    for filter in create_filters() {
        let mut value = Value::Ready(filter);
        let expected = save_value(&value, Some(new_event()));
        value.ready_mut().unwrap().mark_stale(new_event());
        assert_eq!(save_value(&value, None), expected);

        let mut chunks = expected.iter();
        let restored = Value::<BloomTable>::restore(|| chunks.next(), &unlimited).unwrap();
        assert_eq!(restored.ready().unwrap().stale_event(), Some(new_event()));
        assert_eq!(save_value(&restored, None), expected);
    }
}

#[test]
fn clearing_mark_restores_bytes_and_memory() {
    let [mut filter, ..] = create_filters();
    let expected = (filter.to_bytes(), filter.memory_bytes());
    filter.mark_stale(new_event());
    assert!(filter.clear_stale() && !filter.clear_stale());
    assert_eq!((filter.to_bytes(), filter.memory_bytes()), expected);
}

#[test]
fn window_mark_outlasts_generations_even_if_event_has_earlier_time() {
    let [.., mut window] = create_filters();
    window.mark_stale(LossEvent::new(LossCause::Restart, 1));
    let end_ms = EVENT_TIME_MS + 5_000;
    assert!(window.summary(end_ms - 1).stale_event.is_some());
    assert!(window.summary(end_ms).stale_event.is_none());
    assert_eq!(window.expire(end_ms - 1), Ok(false));
    assert_eq!(
        (window.expire(end_ms), window.stale_event()),
        (Ok(true), None)
    );
}

#[test]
fn public_api_rejects_stale_filter() {
    let [mut filter, ..] = create_filters();
    filter.mark_stale(new_event());
    let result = bloomgate_filter::Filter::from_bytes(&filter.to_bytes());
    assert_eq!(result.err(), Some(Error::Stale));
}
