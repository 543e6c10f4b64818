//! Traces on disk: `runs/<run id>/trace.json`, and `trace.2.json` and so on for later attempts.
//!
//! A file is whole JSON after every write, because new records go over its closing brackets and
//! bring their own. So a write costs the same however long the run is.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use amphi_core::{Error, ErrorKind, Result, RunId};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

use crate::Trace;
use crate::record::{Log, Record};

const VERSION: u64 = 2;
pub(crate) const FIRST: &str = "trace.json";
pub(crate) const RUNS: &str = "runs";

/// Sixteen nested agents reach about 50.
const DEEPEST_STEP: usize = 200;

/// Holds no file open, so that many runs at once cannot use up the process's descriptors.
pub(crate) struct Writer {
    path: PathBuf,
    /// Where the closing brackets are.
    end: u64,
    is_empty: bool,
    /// The time of the latest record, and the time in the closing brackets.
    recorded_ms: u64,
    alive_ms: u64,
}

impl Writer {
    /// Takes the first attempt's name that is free.
    pub fn create(runs: &Path, run_id: RunId, diagram: Option<&str>) -> Result<Self> {
        let folder = runs.join(run_id.to_string());
        create_private_folder(&folder)?;
        let (id, diagram) = (json!(run_id), json!(diagram));
        let head = format!(
            "{{\"amphi_trace\":{VERSION},\"run_id\":{id},\"diagram\":{diagram},\"records\":[\n"
        );
        let mut number = 1;
        loop {
            let path = folder.join(attempt_name(number));
            match private().create_new(true).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                opened => {
                    let whole = head.clone() + &closing(0);
                    opened
                        .and_then(|mut file| file.write_all(whole.as_bytes()))
                        .map_err(at(&path))?;
                    let end = head.len() as u64;
                    return Ok(Self { path, end, is_empty: true, recorded_ms: 0, alive_ms: 0 });
                }
            }
        }
    }

    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        let mut bytes = Vec::with_capacity(512);
        for record in records {
            bytes.push(if std::mem::take(&mut self.is_empty) { b' ' } else { b',' });
            serde_json::to_writer(&mut bytes, record)?;
            bytes.push(b'\n');
            self.recorded_ms = record.time_ms;
        }
        self.write(bytes, self.recorded_ms)
    }

    /// Notes that the process still lives, less often the longer the run has been silent.
    pub fn beat(&mut self, now_ms: u64) -> Result<()> {
        let is_due =
            now_ms.saturating_sub(self.alive_ms) > now_ms.saturating_sub(self.recorded_ms) / 20;
        if is_due { self.write(Vec::new(), now_ms) } else { Ok(()) }
    }

    fn write(&mut self, mut bytes: Vec<u8>, alive_ms: u64) -> Result<()> {
        let start = SeekFrom::Start(self.end);
        self.end += bytes.len() as u64;
        self.alive_ms = alive_ms;
        bytes.extend(closing(alive_ms).bytes());
        let mut file = private().open(&self.path).map_err(at(&self.path))?;
        file.seek(start).and_then(|_| file.write_all(&bytes)).map_err(at(&self.path))
    }
}

/// It has one length, so that no end of an earlier one is left behind.
fn closing(alive_ms: u64) -> String {
    format!("],\"alive_ms\":{alive_ms:13}}}\n")
}

pub(crate) fn attempt_name(number: u32) -> String {
    if number == 1 { FIRST.to_owned() } else { format!("trace.{number}.json") }
}

/// Options for writing a file that only its owner can read.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(at(path))
}

pub(crate) fn at<E: Into<Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| error.into().with_context(path.display())
}

impl Trace {
    /// Reads the file `first`, and those of later attempts beside it.
    pub(crate) fn read_attempts(first: &Path) -> Result<Self> {
        let later = (2..).map(|number| first.with_file_name(attempt_name(number)));
        let later = later.take_while(|path| first.ends_with(FIRST) && path.exists());
        let mut logs = Vec::new();
        for path in iter::once(first.to_owned()).chain(later) {
            logs.extend(parse(&fs::read(&path).map_err(at(&path))?).map_err(at(&path))?);
        }
        let run_id = logs.first().map(|log| log.run_id);
        let run_id =
            run_id.ok_or_else(|| invalid("it ends before its first record")).map_err(at(first))?;
        logs.retain(|log| log.run_id == run_id);
        Ok(Self::assemble(run_id, logs))
    }
}

pub(crate) fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, why)
}

/// `None` is a file that ends before it says which run it is of.
fn parse(bytes: &[u8]) -> Result<Option<Log>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut found = Found::default();
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    // What follows the closing brace is a record that was being added while the file was read.
    let read = de::Deserializer::deserialize_map(&mut reader, &mut found);
    let Found { version, run_id, diagram, records, alive_ms } = found;
    match (version, read) {
        (Some(version), _) if !(1..=VERSION).any(|known| version == known) => {
            Err(invalid(format!(
                "this trace has format version {version}, and this release of Amphi reads up to version {VERSION}"
            )))
        }
        (_, Err(error)) if error.is_eof() => {
            Ok(run_id.map(|run_id| Log { run_id, diagram, records, alive_ms: 0 }))
        }
        (Some(_), Err(error)) => Err(invalid(format!("the trace is damaged: {error}"))),
        (Some(_), Ok(())) if let Some(run_id) = run_id => {
            Ok(Some(Log { run_id, diagram, records, alive_ms }))
        }
        (_, Err(error)) => Err(invalid(format!("this is not an Amphi trace: {error}"))),
        (_, Ok(())) => {
            Err(invalid("this is not an Amphi trace: it lacks `amphi_trace` or `run_id`"))
        }
    }
}

/// Filled in as the file is read, so that what came before a cut is kept.
#[derive(Default)]
struct Found {
    version: Option<Value>,
    run_id: Option<RunId>,
    diagram: Option<String>,
    records: Vec<Record>,
    alive_ms: u64,
}

impl<'de> Visitor<'de> for &mut Found {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a list of records")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "amphi_trace" => self.version = map.next_value()?,
                "run_id" => self.run_id = map.next_value()?,
                "diagram" => self.diagram = map.next_value()?,
                "alive_ms" => self.alive_ms = map.next_value()?,
                "records" => map.next_value_seed(&mut *self)?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<(), S::Error> {
        while let Some(record) = list.next_element::<Record>()? {
            if record.step.len() > DEEPEST_STEP {
                return Err(de::Error::custom(format!(
                    "a step is over {DEEPEST_STEP} levels deep"
                )));
            }
            self.records.push(record);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Found {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}
