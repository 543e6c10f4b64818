//! Reading a file that the user attaches.

use std::io::Read;
use std::path::Path;

use amphi::{Error, ErrorKind, File, Result};

/// No provider takes more in one request.
const MOST_BYTES: u64 = 100 << 20;

/// Its type is a guess from its name, which the provider's encoder corrects by its first bytes.
pub fn read(path: &Path) -> Result<File> {
    let failed = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Config, format!("cannot attach {}: {why}", path.display()))
    };
    let mut data = Vec::new();
    let reading =
        std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut data));
    if reading.map_err(|why| failed(&why))? as u64 > MOST_BYTES {
        return Err(failed(&"it is larger than 100 MiB"));
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let media_type = match &*extension {
        _ if data.starts_with(b"%PDF-") => "application/pdf",
        "pdf" => "application/pdf",
        "mp3" => "audio/mpeg",
        "wav" => "audio/wav",
        "ogg" | "opus" => "audio/ogg",
        "m4a" => "audio/mp4",
        "aac" => "audio/aac",
        "flac" => "audio/flac",
        _ if str::from_utf8(&data).is_ok() && !data.contains(&0) => "text/plain",
        _ => "application/octet-stream",
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(File::bytes(media_type, data).named(name).cited())
}
