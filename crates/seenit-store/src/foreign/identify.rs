//! Says what a file is, for the message that refuses it. Nothing is ever read on this evidence.

use seenit::foreign::{Format, Header, KeyEncoding, TEXT_SAMPLE_BYTES, is_text};

use super::roaring::Roaring;
use super::source::Source;

const SIGNATURES: [(&[u8], &str); 6] = [
    (b"\x89seenit set", "one of seenit's own sets; leave out the format, or use `seenit convert`"),
    (b"\xac\xed\0\x05", "a serialized Java object; save it with writeTo or toByteArray instead"),
    (b"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (b"{\"m\":", "JSON, such as a go-bloom filter"),
    (b"\xff\xfe{\0", "JSON in UTF-16, which Go can't read either; save it as UTF-8"),
];

/// A few small integers as a bitmap can pass for a Guava filter that is shorter than this.
const LEAST_GUAVA_BYTES: u64 = 256;

/// What the file is, if it is clearly something other than `expected`.
pub(super) fn identify(source: &Source, expected: Format) -> Option<&'static str> {
    let start = source.start(Header::BYTES).ok()?;
    let is_filter = |format| matches!(Header::parse(format, &start, source.len), Ok(Some(_)));
    let has_header =
        expected.keys().is_some() || matches!(expected, Format::Roaring | Format::Roaring64);
    let is_roaring = |format| expected != format && Roaring::survey(source, format).is_ok();
    let is_go = matches!(expected, Format::GoBloom(_));
    let mut signatures = SIGNATURES.iter().filter(|(signature, _)| !is_go || signature[0] != b'{');
    if let Some((_, what)) = signatures.find(|(signature, _)| start.starts_with(signature)) {
        Some(what)
    } else if !has_header && is_text(&source.start(TEXT_SAMPLE_BYTES).ok()?) {
        Some("text; `seenit add` makes a set from a list of keys")
    } else if is_filter(Format::Guava(KeyEncoding::Raw)) {
        (has_header || source.len >= LEAST_GUAVA_BYTES).then_some("a guava filter")
    } else if is_filter(Format::GoBloom(KeyEncoding::Raw)) {
        Some("a go-bloom filter")
    } else if is_roaring(Format::Roaring) {
        Some("a roaring bitmap, of 32-bit integers")
    } else {
        // Eight zero bytes would be an empty one.
        (source.len > 8 && is_roaring(Format::Roaring64)).then_some("a roaring64 bitmap")
    }
}
