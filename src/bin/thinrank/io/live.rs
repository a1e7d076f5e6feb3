//! Reads a live input on its own thread, so that a signal can end it while it is blocked.

use std::io::{self, Cursor, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

type Chunk = io::Result<Vec<u8>>;

static SENDERS: Mutex<Vec<SyncSender<Chunk>>> = Mutex::new(Vec::new());
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// A pipe or device.
pub struct LiveInput {
    receiver: Receiver<Chunk>,
    chunk: Cursor<Vec<u8>>,
    is_at_end: bool,
}

impl LiveInput {
    pub fn new(mut source: Box<dyn Read + Send>) -> io::Result<Self> {
        let (sender, receiver) = sync_channel(4);
        if let Ok(mut senders) = SENDERS.lock() {
            senders.push(sender.clone());
        }
        std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            loop {
                let chunk = source.read(&mut buffer).map(|length| buffer[..length].to_vec());
                let is_last = chunk.as_ref().map_or(true, Vec::is_empty);
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        })?;
        Ok(Self { receiver, chunk: Cursor::default(), is_at_end: false })
    }
}

impl Read for LiveInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.is_at_end && self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let chunk = self.receiver.recv().map_err(io::Error::other)??;
            if is_live_input_stopped() {
                // An end of file would make a row of a partial line.
                return Err(io::Error::other("the stream was stopped"));
            }
            self.is_at_end = chunk.is_empty();
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}

/// Ends the live inputs after the rows already read. Returns false if there is none left to end.
pub fn stop_live_input() -> bool {
    let senders =
        SENDERS.lock().map(|mut senders| std::mem::take(&mut *senders)).unwrap_or_default();
    IS_STOPPED.fetch_or(!senders.is_empty(), Ordering::SeqCst);
    // This wakes the reader. If the queue is full, the reader is not blocked.
    senders.iter().for_each(|sender| _ = sender.try_send(Ok(Vec::new())));
    !senders.is_empty()
}

pub fn is_live_input_stopped() -> bool {
    IS_STOPPED.load(Ordering::SeqCst)
}
