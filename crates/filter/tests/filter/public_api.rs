//! Tests of the public API at the crate root.

use std::assert_matches;
use std::io::{ErrorKind, Read};
use std::time::{Duration, SystemTime};

use bloomgate_filter::{
    CountingFilter, Error, Filter, Growth, Layout, ListBuilder, Rule, Spec, WindowFilter,
};

const HOUR: Duration = Duration::from_hours(1);

fn generate_names(numbers: std::ops::Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|number| format!("user:{number}"))
}

/// Returns a filter that contains the first `item_count` names.
fn new_populated_filter(spec: Spec, item_count: u64) -> Filter {
    let mut filter = Filter::new(spec).unwrap();
    filter.extend(generate_names(0..item_count));
    filter
}

#[test]
fn items_with_equal_bytes_are_equal_across_types() {
    let mut filter = Filter::new(Spec::new(100, 1e-9)).unwrap();
    assert!(filter.is_empty());
    assert_eq!(filter.insert("ada"), Ok(true));
    assert_eq!(
        [
            filter.insert(b"ada"),
            filter.insert(String::from("ada")),
            filter.insert(vec![b'a', b'd', b'a'])
        ],
        [Ok(false), Ok(false), Ok(false)]
    );
    let answers = filter
        .insert_all([7u64, 8, 7].map(u64::to_le_bytes))
        .unwrap();
    assert!(answers.iter().eq([true, true, false]));
    assert_eq!(
        (filter.len(), filter.contains_all(&["ada", "eve"]).yes()),
        (3, 1)
    );
}

#[test]
fn batch_of_any_length_equals_single_inserts() {
    for item_count in [0, 1, 63, 64, 65, 128, 1_000] {
        let mut single = Filter::new(Spec::new(50, 0.01)).unwrap();
        let mut batched = single.clone();
        let expected: Vec<bool> = generate_names(0..item_count)
            .map(|name| single.insert(name).unwrap())
            .collect();
        assert!(
            batched
                .insert_all(generate_names(0..item_count))
                .unwrap()
                .iter()
                .eq(expected)
        );
        assert_eq!(
            (
                &batched,
                batched.contains_all(generate_names(0..item_count)).yes()
            ),
            (&single, item_count)
        );
    }
}

#[test]
fn partial_insert_reports_processed_count() {
    let mut filter = Filter::new(Spec::new(100, 1e-9).growth(Growth::Fixed)).unwrap();
    let error = filter.insert_all(generate_names(0..500)).unwrap_err();
    assert_eq!(
        (error.answers.len(), filter.len(), error.cause),
        (100, 100, Error::Full)
    );
}

#[test]
#[should_panic(expected = "the first 100 items were inserted")]
fn extend_panics_when_filter_is_full() {
    new_populated_filter(Spec::new(100, 1e-9).growth(Growth::Fixed), 101);
}

#[test]
fn clone_equals_original_until_modified() {
    let original = new_populated_filter(Spec::new(100, 1e-6).seed(987_654_321), 1_000);
    let mut copy = original.clone();
    assert_eq!(copy, original);
    copy.insert("more").unwrap();
    assert!(copy != original && !original.contains("more"));
    copy.clear().unwrap();
    assert_eq!(
        copy,
        new_populated_filter(Spec::new(100, 1e-6).seed(987_654_321), 0)
    );
    assert!(!format!("{original:?}").contains("987654321"));
}

#[test]
fn concatenated_filters_deserialize_only_as_matching_type() {
    let bloom = new_populated_filter(Spec::new(1_000_000, 0.01), 1_000);
    let mut counting = CountingFilter::new(Spec::new(10, 0.01)).unwrap();
    counting.extend(generate_names(0..100).chain(generate_names(0..50)));
    let mut window = WindowFilter::new(Spec::new(10, 0.01), HOUR).unwrap();
    window.insert("ada", SystemTime::now()).unwrap();

    let mut bytes = Vec::new();
    bloom.write_to(&mut bytes).unwrap();
    counting.write_to(&mut bytes).unwrap();
    window.write_to(&mut bytes).unwrap();
    // The chained reader returns a short read at byte 999.
    let mut input = bytes[..999].chain(&bytes[999..]);
    assert_eq!(Filter::read_from(&mut input).unwrap(), bloom);
    assert_eq!(CountingFilter::read_from(&mut input).unwrap(), counting);
    assert_eq!(WindowFilter::read_from(&mut input).unwrap(), window);

    let errors = [
        Filter::from_bytes(&counting.to_bytes()).unwrap_err(),
        Filter::from_bytes(&window.to_bytes()).unwrap_err(),
        CountingFilter::from_bytes(&window.to_bytes()).unwrap_err(),
        WindowFilter::from_bytes(&bloom.to_bytes()).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| *error == Rule::OtherKind.into()));
}

#[test]
fn write_failure_and_corrupt_input_return_errors() {
    let filter = new_populated_filter(Spec::new(1_000, 0.01), 10);
    assert_eq!(
        filter.write_to(&mut [0; 200][..]).unwrap_err().kind(),
        ErrorKind::WriteZero
    );
    let mut bytes = filter.to_bytes();
    assert_eq!(
        Filter::read_from(&bytes[..300]).unwrap_err().kind(),
        ErrorKind::UnexpectedEof
    );
    bytes[300] ^= 1;
    assert_eq!(
        Filter::read_from(&bytes[..]).unwrap_err().kind(),
        ErrorKind::InvalidData
    );
    assert_eq!(
        Filter::read_from(std::io::repeat(0xff)).unwrap_err().kind(),
        ErrorKind::InvalidData
    );
}

#[test]
fn counting_filter_removes_one_occurrence_per_item() {
    let mut filter = CountingFilter::new(Spec::new(10, 1e-9)).unwrap();
    filter.extend(generate_names(0..300).chain(generate_names(0..100)));
    assert_eq!((filter.len(), filter.count("user:5")), (400, 2));
    assert_eq!(filter.remove_all(generate_names(0..400)).yes(), 300);
    assert_eq!(
        (
            filter.len(),
            filter.contains_all(generate_names(0..300)).yes()
        ),
        (100, 100)
    );
    assert_matches!(
        CountingFilter::new(Spec::new(10, 0.01).layout(Layout::Guava)),
        Err(Error::Invalid(_))
    );
}

#[test]
fn window_contains_new_item_after_long_idle_period() {
    let mut filter = WindowFilter::new(Spec::new(100, 1e-9), HOUR).unwrap();
    let start = SystemTime::now();
    assert_eq!(
        filter
            .insert_all(generate_names(0..5_000), start)
            .unwrap()
            .yes(),
        5_000
    );
    assert_eq!(
        filter
            .contains_all(generate_names(0..5_000), start + HOUR)
            .yes(),
        5_000
    );
    let later = start + 100 * HOUR;
    let peak_bytes = filter.bytes();
    filter.expire(later).unwrap();
    assert!(filter.bytes() < peak_bytes / 10);
    assert_eq!(filter.insert("user:1", later), Ok(true));
    assert_eq!(
        (filter.contains("user:1", later + HOUR), filter.len(later)),
        (true, 1)
    );
    assert_eq!(
        WindowFilter::new(Spec::new(1, 0.1), Duration::ZERO).unwrap_err(),
        Rule::WindowLength.into()
    );
}

#[test]
fn merged_filter_survives_guava_round_trip() {
    let spec = Spec::new(1_000, 0.01).layout(Layout::Guava);
    let mut merged = Filter::new(spec).unwrap();
    merged.extend(generate_names(500..900));
    merged.merge(&new_populated_filter(spec, 500)).unwrap();
    let imported = Filter::from_guava(&merged.to_guava().unwrap()).unwrap();
    assert_eq!(imported.contains_all(generate_names(0..900)).yes(), 900);
    assert!(imported.current_rate() <= 0.01 && imported.capacity() >= 1_000);
    assert_eq!(
        new_populated_filter(Spec::new(1, 0.1), 0).to_guava(),
        Err(Rule::NotGuava.into())
    );
}

#[test]
fn bytes_per_item_match_crate_documentation() {
    let spec = Spec::new(10_000_000, 0.01);
    let bytes_per_item = |bytes: u64| (bytes as f64 / 1e6).round() / 10.0;
    assert_eq!(bytes_per_item(Filter::new(spec).unwrap().bytes()), 1.4);
    assert_eq!(
        bytes_per_item(CountingFilter::new(spec).unwrap().bytes()),
        2.8
    );
    assert_eq!(
        bytes_per_item(5 * WindowFilter::new(spec, HOUR).unwrap().bytes()),
        2.4
    );
}

#[test]
fn filter_and_list_can_ignore_case() {
    let mut builder = ListBuilder::new(1e-9, 7).unwrap().ignore_case().unwrap();
    let mut filter = Filter::new(Spec::new(5_000, 1e-9).ignore_case()).unwrap();
    for name in generate_names(0..5_000).map(|name| name.replace('u', "U")) {
        builder.insert(&name).unwrap();
        filter.insert(&name).unwrap();
    }
    for filter in [filter, builder.build().unwrap()] {
        let filter = Filter::from_bytes(&filter.to_bytes()).unwrap();
        assert!(filter.ignores_case());
        assert!(generate_names(0..5_000).all(|name| filter.contains(name.to_uppercase())));
        assert!(!filter.contains("USER:5000"));
    }
    let foreign_spec = Spec::new(10, 0.01).layout(Layout::RedisBloom).ignore_case();
    assert_matches!(Filter::new(foreign_spec), Err(Error::Invalid(_)));
}
