//! Rewrites the lines of a serial monitor or plotter as plain records.

use csv::ByteRecord;

/// Separates a serial monitor's timestamp from the line that the device printed.
const ARROW: &[u8] = b" -> ";

/// Splits `temp:21.5` or `temp=21.5` into the name and the value.
pub fn split_pair(field: &[u8]) -> Option<(&[u8], &[u8])> {
    let field = field.trim_ascii();
    let (name, value) = field.split_at(field.iter().position(|byte| b":=".contains(byte))?);
    let is_name =
        name.first()?.is_ascii_alphabetic() && !name.iter().any(|byte| b",;\t".contains(byte));
    is_name.then(|| (name.trim_ascii(), value[1..].trim_ascii()))
}

/// Makes a field of the timestamp in `10:00:00.120 -> 21.5,48`.
pub fn split_timestamp(record: &mut ByteRecord) {
    let first = record.get(0).unwrap_or_default();
    if let Some(index) = memchr::memmem::find(first, ARROW) {
        let fields = [&first[..index], &first[index + ARROW.len()..]];
        *record = fields.into_iter().chain(record.iter().skip(1)).collect();
    } else if record.get(1) == Some(ARROW.trim_ascii()) {
        *record = [first].into_iter().chain(record.iter().skip(2)).collect();
    }
}

pub fn has_timestamps(sample: &[u8]) -> bool {
    let is_stamped = |index: usize| index > 0 && sample[index - 1].is_ascii_digit();
    let stamped_count =
        memchr::memmem::find_iter(sample, ARROW).filter(|&index| is_stamped(index)).count();
    2 * stamped_count > memchr::memchr_iter(b'\n', sample).count()
}

/// Orders the values of `name:value` pairs by `names`, after `prefix_count` other fields. A name
/// that is absent gives an empty field. Returns `None` if a field is not a pair with a known name.
pub fn align_pairs(
    record: &ByteRecord,
    prefix_count: usize,
    names: &[Vec<u8>],
) -> Option<ByteRecord> {
    let mut values = vec![&b""[..]; names.len()];
    for field in record.iter().skip(prefix_count).filter(|field| !field.trim_ascii().is_empty()) {
        let (name, value) = split_pair(field)?;
        values[names.iter().position(|known| known == name)?] = value;
    }
    Some(record.iter().take(prefix_count).chain(values).collect())
}
