//! Fuzzes the decoders of valkey-bloom's RDB value and `BF.LOAD` payload.
#![no_main]

use std::sync::LazyLock;

use bloomgate_filter::embed::valkey_bloom::{
    ENCODING_VERSION, RdbField, read_payload, read_value, write_value,
};
use bloomgate_filter::embed::{BloomTable, FilterConfig, RdbReader, Value, layouts};
use bloomgate_fuzz::{
    Mutation, apply_mutations, check_invariants, create_seed_filter, is_within_memory_limit,
};

/// A mock RDB stream in which a number has eight bytes, and a string follows its length.
struct MockRdbReader<'a>(&'a [u8]);

impl<'a> RdbReader for MockRdbReader<'a> {
    type Bytes = &'a [u8];

    fn read_unsigned(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn read_double(&mut self) -> Option<f64> {
        self.read_unsigned().map(f64::from_bits)
    }

    fn read_string(&mut self) -> Option<&'a [u8]> {
        let len = self.read_unsigned()? as usize;
        self.0.split_off(..len)
    }
}

/// The fields of a valid filter of two layers, each in the encoding of [`MockRdbReader`].
static FIELDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let filter = create_seed_filter::<BloomTable>(FilterConfig::new(layouts::VALKEY, 16, 0.01));
    let encode_field = |field| match field {
        RdbField::Unsigned(number) => number.to_le_bytes().to_vec(),
        RdbField::Double(number) => number.to_le_bytes().to_vec(),
        RdbField::String(bytes) => [&bytes.len().to_le_bytes()[..], &bytes].concat(),
    };
    write_value(&filter)
        .unwrap()
        .into_iter()
        .map(encode_field)
        .collect()
});

/// Rearranges [`FIELDS`] as a payload.
fn encode_payload() -> Vec<u8> {
    let [
        layer_count,
        expansion,
        fp_rate,
        ratio,
        _,
        first_capacity,
        first_bitmap,
        capacity,
        item_count,
        bitmap,
    ] = &FIELDS[..]
    else {
        panic!(
            "the seed filter has {} fields; expected those of two layers",
            FIELDS.len()
        );
    };
    let header = [&[1], &expansion[..4], fp_rate, ratio, &[1], layer_count].concat();
    let layers = [
        first_bitmap,
        first_capacity,
        first_capacity,
        bitmap,
        item_count,
        capacity,
    ];
    [header, layers.map(Vec::as_slice).concat()].concat()
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Mutation>)| {
    let (is_payload, mutations) = input;
    let result = if is_payload {
        read_payload(
            &apply_mutations(encode_payload(), &mutations),
            &is_within_memory_limit,
        )
    } else {
        let bytes = apply_mutations(FIELDS.concat(), &mutations);
        read_value(
            &mut MockRdbReader(&bytes),
            ENCODING_VERSION,
            &is_within_memory_limit,
        )
    };
    match result {
        Ok(filter) => check_invariants(Value::Ready(filter)),
        Err(error) => assert!(!mutations.is_empty(), "{error}"),
    }
});
