//! What an image or a file really is. Tools and MCP servers often label theirs wrongly.

use amphi_core::{File, Image, Part};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// The type and the base64 of a data URL.
pub(super) fn inline(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

/// The type that an image's bytes show, or else its label. `None` if it has no bytes here.
pub(super) fn type_of(image: &Image) -> Option<&str> {
    let (label, seen) = match image {
        Image::Bytes { media_type, data } => (media_type.as_str(), signature(data)),
        Image::Url(url) => {
            let (label, data) = inline(url)?;
            let start = BASE64_STANDARD.decode(data.get(..16).unwrap_or(data)).unwrap_or_default();
            (label, signature(&start))
        }
        _ => return None,
    };
    Some(seen.unwrap_or(if label == "image/jpg" { "image/jpeg" } else { label }))
}

/// Turns a PDF, a text or a sound that was given as an image into the file that it is.
pub(super) fn unmask_file(part: &mut Part) {
    let Part::Image(image) = &*part else { return };
    let is_file =
        |kind: &&str| ["application/pdf", "text/", "audio/"].iter().any(|it| kind.starts_with(it));
    let Some(kind) = type_of(image).filter(is_file) else { return };
    let data = match image {
        Image::Bytes { data, .. } => Some(data.clone()),
        Image::Url(url) => {
            inline(url).and_then(|(_, data)| BASE64_STANDARD.decode(data).ok()).map(Into::into)
        }
        _ => None,
    };
    if let Some(data) = data {
        *part = File::bytes(kind, data).into();
    }
}

pub(super) fn signature(bytes: &[u8]) -> Option<&'static str> {
    Some(match (bytes, bytes.get(4..12), bytes.get(8..12)) {
        ([0x89, b'P', b'N', b'G', ..], ..) => "image/png",
        ([0xff, 0xd8, 0xff, ..], ..) => "image/jpeg",
        ([b'G', b'I', b'F', b'8', ..], ..) => "image/gif",
        ([b'R', b'I', b'F', b'F', ..], _, Some(b"WEBP")) => "image/webp",
        (_, Some(b"ftypheic" | b"ftypheix"), _) => "image/heic",
        (_, Some(b"ftypmif1"), _) => "image/heif",
        (_, Some(b"ftypavif"), _) => "image/avif",
        ([b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..], ..) => "image/bmp",
        ([b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..], ..) => "image/tiff",
        ([b'<', b's', b'v', b'g', ..], ..) => "image/svg+xml",
        ([b'%', b'P', b'D', b'F', ..], ..) => "application/pdf",
        ([b'R', b'I', b'F', b'F', ..], _, Some(b"WAVE")) => "audio/wav",
        ([b'I', b'D', b'3', 2..=4, ..] | [0xff, 0xfb | 0xf3 | 0xf2, ..], ..) => "audio/mpeg",
        ([b'f', b'L', b'a', b'C', ..], ..) => "audio/flac",
        _ => return None,
    })
}
