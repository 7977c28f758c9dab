//! The tap's output, as lines and then as messages. Values stay JSON text, so numbers stay exact.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use crate::error::{Error, Result};

const MAX_LINE_MIB: u64 = 16;
const LINES_AHEAD: usize = 16;

pub enum Message<'a> {
    Schema(Schema),
    Record(Record<'a>),
    /// None for `null`, which is no place to resume from.
    State(Option<&'a str>),
    ActivateVersion {
        stream: String,
        version: String,
    },
}

#[derive(PartialEq)]
pub struct Schema {
    pub stream: String,
    pub json_schema: Value,
    pub key: Vec<String>,
    /// Whether it names a bookmark, so that the tap sends only what has changed.
    pub is_incremental: bool,
}

pub struct Record<'a> {
    pub stream: String,
    pub values: Members<'a>,
    pub version: Option<&'a str>,
    pub time_extracted: Option<&'a str>,
}

/// The lines that are not blank, with their numbers. A thread reads them, so that a batch can be
/// stored while the tap is silent.
pub fn lines(input: impl Read + Send + 'static) -> mpsc::Receiver<(u64, Result<String>)> {
    let (sender, receiver) = mpsc::channel(LINES_AHEAD);
    std::thread::spawn(move || {
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut reader = BufReader::new(decoded);
        for number in 1.. {
            let (mut text, limit) = (String::new(), MAX_LINE_MIB << 20);
            let line = match reader.by_ref().take(limit + 1).read_line(&mut text) {
                Ok(0) => return,
                Ok(bytes) if bytes as u64 > limit => {
                    Err(Error::refused(format!("it is over {MAX_LINE_MIB} MiB"))
                        .with_hint("leave the large field out in the tap"))
                }
                Ok(_) if text.trim().is_empty() => continue,
                Ok(_) => Ok(text),
                Err(error) => Err(Error::usage(format!("it cannot be read ({error})"))
                    .with_hint(format!("send UTF-8, in lines of at most {MAX_LINE_MIB} MiB"))),
            };
            let is_last = line.is_err();
            if sender.blocking_send((number, line)).is_err() || is_last {
                return;
            }
        }
    });
    receiver
}

impl<'a> Message<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let message: Members = serde_json::from_str(text.trim_end()).map_err(|error| {
            malformed(format!("{} at column {}", without_position(&error), error.column()))
        })?;
        let stream = || message.required::<String>("stream");
        Ok(match message.required::<String>("type")?.to_uppercase().as_str() {
            "SCHEMA" => Self::Schema(Schema {
                stream: stream()?,
                json_schema: message.required("schema")?,
                key: message.optional("key_properties")?.unwrap_or_default(),
                is_incremental: match message.optional("bookmark_properties")? {
                    Some(Value::Array(names)) => names.iter().any(Value::is_string),
                    name => name.is_some_and(|name| name.is_string()),
                },
            }),
            "RECORD" => Self::Record(Record {
                stream: stream()?,
                values: message.required("record")?,
                version: message.get("version"),
                time_extracted: message.get("time_extracted"),
            }),
            "STATE" if message.0.contains_key("value") => Self::State(message.get("value")),
            "STATE" => return Err(malformed("it has no `value`")),
            "ACTIVATE_VERSION" => Self::ActivateVersion {
                stream: stream()?,
                version: message.get("version").unwrap_or_default().to_owned(),
            },
            other => {
                return Err(Error::usage(format!(
                    "`{other}` messages are not supported; have the tap send only SCHEMA, RECORD, \
                     STATE and ACTIVATE_VERSION"
                )));
            }
        })
    }
}

fn malformed(cause: impl fmt::Display) -> Error {
    Error::usage(format!("this is not a Singer message: {cause}")).with_hint(
        "check that the tap ran to its end, and that it writes one JSON object a line and \
                 nothing else to stdout",
    )
}

/// The message alone. serde_json's line number is always 1 here, which would mislead.
pub fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).to_owned()
}

/// A JSON object. Unlike a plain map it refuses a repeated name, which would lose a value.
pub struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Members<'a> {
    /// The member's JSON text, unless it is absent or null.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|raw| raw.get()).filter(|json| *json != "null")
    }

    /// The members that are not null, each with its JSON text.
    pub fn present(&self) -> impl Iterator<Item = (&String, &'a str)> {
        self.0.iter().map(|(name, raw)| (name, raw.get())).filter(|(_, json)| *json != "null")
    }

    fn optional<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.get(name).map(serde_json::from_str).transpose();
        parsed.map_err(|error| malformed(format!("in `{name}`, {}", without_position(&error))))
    }

    fn required<T: Deserialize<'a>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| malformed(format!("it has no `{name}`")))
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            if self.0.contains_key(&name) {
                return Err(de::Error::custom(format!("`{name}` is there twice")));
            }
            self.0.insert(name, value);
        }
        Ok(self)
    }
}
