//! AWS's binary event stream: length, length of the headers, checksum, headers, payload, checksum.

use amphi_core::Result;
use serde_json::{Value, json};

use crate::error::unreadable;

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// Gives each whole message at the start of `bytes` to `on_data` as `{"TYPE": PAYLOAD}`, or as an
/// error in the usual form, and says how many bytes they were.
pub(super) fn cut(bytes: &[u8], on_data: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<usize> {
    let mut rest = bytes;
    while let Some(prelude) = rest.get(..PRELUDE_BYTES) {
        let lengths = checked(prelude)?;
        let (total, header_bytes) = (number(&lengths[..4]), number(&lengths[4..]));
        let Some((message, after)) = rest.split_at_checked(total) else { break };
        let content = checked(message)?.get(PRELUDE_BYTES..);
        let (headers, payload) =
            content.and_then(|it| it.split_at_checked(header_bytes)).ok_or_else(damaged)?;
        on_data(&as_json(headers, payload)?)?;
        rest = after;
    }
    Ok(bytes.len() - rest.len())
}

fn damaged() -> amphi_core::Error {
    unreadable("a message of its event stream is damaged")
}

fn number(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// All but the checksum at the end, if that is right.
fn checked(bytes: &[u8]) -> Result<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().ok_or_else(damaged)?;
    if crc32fast::hash(content).to_be_bytes() == *checksum { Ok(content) } else { Err(damaged()) }
}

fn as_json(headers: &[u8], payload: &[u8]) -> Result<Vec<u8>> {
    let text = |name| header(headers, name).map(String::from_utf8_lossy);
    if let Some(kind) = text(":event-type") {
        let payload = if payload.is_empty() { b"{}" } else { payload };
        return Ok([format!("{{{}:", json!(kind)).as_bytes(), payload, b"}"].concat());
    }
    let kind = text(":exception-type").or(text(":error-code")).ok_or_else(damaged)?;
    let said: Value = serde_json::from_slice(payload).unwrap_or_default();
    let message = said["message"].as_str().map(Into::into).or(text(":error-message"));
    Ok(json!({"error": {"type": kind, "message": message}}).to_string().into())
}

fn header<'a>(mut headers: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
    loop {
        let length = number(headers.split_off(..1)?);
        let name = headers.split_off(..length)?;
        // The byte of the value's type gives its size.
        let length = match headers.split_off_first()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            9 => 16,
            _ => number(headers.split_off(..2)?),
        };
        let value = headers.split_off(..length)?;
        if name == wanted.as_bytes() {
            return Some(value);
        }
    }
}
