//! The header of a filter with one layer is small, although it loses none of the parameters.

use bloomgate_filter::Growth;
use bloomgate_filter::embed::unlimited;

use crate::{blocked_config, insert_range, new_filter};

#[test]
fn full_default_filter_occupies_272_bytes() {
    let mut filter = new_filter(blocked_config(100, 0.01));
    insert_range(&mut filter, 0..100);
    assert_eq!(filter.memory_bytes(), 80 + 192);
}

#[test]
fn target_rate_is_exact_whether_it_is_derived_or_stored() {
    // Multiplying by the first layer's fraction and dividing again changes some of these rates.
    let fp_rates = (1..=200).map(|numerator| f64::from(numerator) / 997.0);
    assert!(fp_rates.clone().any(|rate| 0.6 * rate / 0.6 != rate));
    for fp_rate in fp_rates {
        for growth in [Growth::Expansion(2), Growth::Fixed] {
            let filter = new_filter(blocked_config(10, fp_rate).growth(growth));
            assert_eq!(filter.summary(0).fp_rate, fp_rate);
            let mut copy = filter.try_clone(&unlimited).unwrap();
            assert_eq!(copy.to_bytes(), filter.to_bytes());
            if growth != Growth::Fixed {
                insert_range(&mut copy, 0..100);
                assert!(copy.layer_count() > 1);
                assert_eq!(copy.summary(0).fp_rate, fp_rate);
                copy.clear(&unlimited).unwrap();
                assert_eq!(copy.to_bytes(), filter.to_bytes());
            }
        }
    }
}
