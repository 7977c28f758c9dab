//! Where documents come from, read a block at a time.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub const BLOCK_BYTES: usize = 1 << 20;
/// As much as a pipe holds.
const PIECE_BYTES: usize = 64 << 10;
/// How long a feed may take over one block, before the load gets to look at the clock.
const PATIENCE: Duration = Duration::from_millis(100);

/// Raised to end a load with the documents that it has read.
pub type Stop = Arc<AtomicBool>;

pub enum Source {
    File(PathBuf),
    /// It is live unless it is redirected from a file.
    Stdin {
        bytes: Box<dyn Read + Send>,
        is_live: bool,
    },
}

impl Source {
    pub fn file_name(&self) -> Option<String> {
        match self {
            Self::File(path) => Some(path.display().to_string()),
            Self::Stdin { .. } => None,
        }
    }

    /// Whether a read may have to wait for a writer, and takes the bytes away for good.
    pub fn is_live(&self) -> bool {
        match self {
            Self::File(path) => !path.is_file(),
            Self::Stdin { is_live, .. } => *is_live,
        }
    }

    fn text(self) -> io::Result<impl Read + Send> {
        let bytes = match self {
            Self::File(path) => decompressed(&path)?,
            Self::Stdin { bytes, .. } => bytes,
        };
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
    }
}

fn decompressed(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let file = File::open(path)?;
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("gz" | "gzip") => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some("zst" | "zstd") => Box::new(zstd::Decoder::new(file)?),
        _ => Box::new(file),
    })
}

/// What follows a block.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    More,
    Ended,
    /// The load was asked to stop.
    Stopped,
}

pub enum Blocks {
    Stored(Box<dyn Read + Send>),
    /// From a thread that does the waiting. An empty piece is the end.
    Live(Receiver<io::Result<Vec<u8>>>),
}

impl Blocks {
    pub fn open(source: Source, stop: &Stop) -> io::Result<Self> {
        if !source.is_live() {
            return Ok(Self::Stored(Box::new(source.text()?)));
        }
        let ((sender, pieces), stop) = (bounded(BLOCK_BYTES / PIECE_BYTES / 2), stop.clone());
        std::thread::spawn(move || {
            relay(source, &sender, &stop).or_else(|it| sender.send(Err(it)))
        });
        Ok(Self::Live(pieces))
    }

    /// Adds about a block to `bytes`, or what a slow feed has given so far.
    pub fn read(&mut self, bytes: &mut Vec<u8>, stop: &Stop) -> io::Result<Flow> {
        let is_stopping = stop.load(Ordering::Relaxed);
        let pieces = match self {
            Self::Live(pieces) => pieces,
            Self::Stored(_) if is_stopping => return Ok(Flow::Stopped),
            Self::Stored(text) => {
                bytes.reserve(BLOCK_BYTES);
                let count = text.take(BLOCK_BYTES as u64).read_to_end(bytes)?;
                return Ok(if count < BLOCK_BYTES { Flow::Ended } else { Flow::More });
            }
        };
        let (full, deadline) = (bytes.len() + BLOCK_BYTES, Instant::now() + PATIENCE);
        while bytes.len() < full {
            match pieces.recv_deadline(deadline) {
                Ok(piece) => match piece?.as_slice() {
                    [] => return Ok(Flow::Ended),
                    piece => bytes.extend_from_slice(piece),
                },
                Err(RecvTimeoutError::Timeout) if !is_stopping => break,
                Err(_) => return Ok(Flow::Stopped),
            }
        }
        Ok(Flow::More)
    }
}

fn relay(source: Source, to: &Sender<io::Result<Vec<u8>>>, stop: &Stop) -> io::Result<()> {
    let (mut text, mut piece) = (source.text()?, vec![0; PIECE_BYTES]);
    while !stop.load(Ordering::Relaxed) {
        let count = text.read(&mut piece)?;
        if to.send(Ok(piece[..count].to_vec())).is_err() || count == 0 {
            break;
        }
    }
    Ok(())
}
