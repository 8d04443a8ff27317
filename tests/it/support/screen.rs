//! The program in a pseudo-terminal, and what a terminal would show of it.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use super::{Project, wait_until};

pub struct Screen {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    terminal: Arc<Mutex<vt100::Parser>>,
    _master: Box<dyn MasterPty + Send>,
}

impl Project {
    /// Starts the program on a terminal of 80 by 24.
    pub fn screen(&self, args: &[&str]) -> Screen {
        let size = PtySize { rows: 24, cols: 80, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_agent"));
        command.args(args);
        command.cwd(self.path(""));
        command.env_clear();
        command.env("TERM", "xterm-256color");
        self.env.iter().for_each(|(name, value)| command.env(name, value));
        let [rows, cols] = [size.rows, size.cols].map(|n| n.try_into().unwrap());
        let terminal = Arc::new(Mutex::new(vt100::Parser::new(rows, cols, 0)));
        let (mut reader, shown) = (pair.master.try_clone_reader().unwrap(), terminal.clone());
        thread::spawn(move || {
            let mut chunk = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                shown.lock().unwrap().process(&chunk[..length]);
            }
        });
        Screen {
            child: pair.slave.spawn_command(command).unwrap(),
            keyboard: pair.master.take_writer().unwrap(),
            terminal,
            _master: pair.master,
        }
    }
}

impl Screen {
    /// Sends bytes as the terminal would: `\r` is Enter, `\x03` is Ctrl+C.
    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn text(&self) -> String {
        let terminal = self.terminal.lock().unwrap();
        let rows = terminal.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned());
        rows.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        wait_until(&format!("{text:?} is on the screen"), || self.text().contains(text));
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> u32 {
        wait_until("the program ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The screen:\n{}", self.text());
        }
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            _ = self.child.kill();
        }
    }
}
