//! A pseudo-terminal that is read without polling, so that it can time single frames.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use crate::support::{Project, Pty};

/// The end of a synchronised update.
const FRAME_END: &[u8] = b"\x1b[?2026l";

pub struct Terminal {
    pty: Pty,
    output: Box<dyn Read + Send>,
    shown: vt100::Parser,
    since: Instant,
}

impl Terminal {
    pub fn open(project: &Project, args: &[&str]) -> Self {
        let since = Instant::now();
        let (pty, shown) = project.pty(args, 120, 40);
        Self { output: pty.master.try_clone_reader().unwrap(), pty, shown, since }
    }

    /// How long after the last keys, or the start, the next frame had come.
    fn frame(&mut self) -> Duration {
        let mut frame = Vec::new();
        let mut chunk = [0; 1 << 14];
        while !frame.ends_with(FRAME_END) {
            let length = self.output.read(&mut chunk).unwrap();
            assert!(length > 0, "the program ended: {}", String::from_utf8_lossy(&frame));
            frame.extend(&chunk[..length]);
        }
        let taken = self.since.elapsed();
        self.shown.process(&frame);
        taken
    }

    pub fn until(&mut self, text: &str) -> Duration {
        loop {
            let taken = self.frame();
            if self.shown.screen().contents().contains(text) {
                return taken;
            }
        }
    }

    fn press(&mut self, keys: &str) {
        self.since = Instant::now();
        self.pty.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn frame_after(&mut self, keys: &str) -> Duration {
        self.press(keys);
        self.frame()
    }

    pub fn shown_after(&mut self, keys: &str, text: &str) -> Duration {
        self.press(keys);
        self.until(text)
    }
}
