//! The program on pipes, spoken to a line at a time.

use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::{Project, wait_until};

pub struct Dialogue {
    child: Child,
    /// Stdout and stderr together.
    output: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    /// How much of the output `expect` has passed.
    seen: usize,
}

impl Project {
    /// Starts line mode, or whatever else `args` ask for.
    pub fn line_mode(&self, args: &[&str]) -> Dialogue {
        let (mut pipe, writer) = std::io::pipe().unwrap();
        let mut command = self.command(args);
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let collected = output.clone();
        let reader = thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                collected.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Dialogue { child: command.spawn().unwrap(), output, reader: Some(reader), seen: 0 }
    }

    /// Feeds `lines` to line mode, each when the last is dealt with or an answer is wanted, and
    /// returns all that it printed.
    #[track_caller]
    pub fn chat(&self, args: &[&str], lines: &[&str]) -> String {
        let mut dialogue = self.line_mode(args);
        for line in lines.iter() {
            dialogue.say(line);
        }
        dialogue.finish()
    }
}

impl Dialogue {
    pub fn say(&mut self, line: &str) {
        // A program that has already ended shows that in `finish`.
        _ = writeln!(self.child.stdin.as_mut().unwrap(), "{line}");
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into()
    }

    /// Waits for `text`, and returns the new output up to and including it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let start = self.seen;
        wait_until(&format!("{text:?} is printed"), || self.output()[start..].contains(text));
        let output = self.output();
        self.seen += output[start..].find(text).unwrap() + text.len();
        output[start..self.seen].into()
    }

    /// Waits for the next line, which must be JSON.
    #[track_caller]
    pub fn json(&mut self) -> serde_json::Value {
        serde_json::from_str(&self.expect("\n")).unwrap()
    }

    /// Ends the input, checks that the program leaves in good order, and returns all that it printed.
    #[track_caller]
    pub fn finish(mut self) -> String {
        drop(self.child.stdin.take());
        wait_until("the program ends", || self.child.try_wait().unwrap().is_some());
        self.reader.take().unwrap().join().unwrap();
        // 1 says only that the last run failed, which many tests bring about.
        assert!(matches!(self.child.wait().unwrap().code(), Some(0 | 1)), "it broke down");
        assert!(!self.output().contains("This is a bug."));
        self.output()
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The output so far:\n{}", self.output());
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
