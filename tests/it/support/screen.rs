//! The program in a pseudo-terminal, and what a terminal would show of it.

use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::thread;

use portable_pty::{Child, CommandBuilder, MasterPty, PtyPair, PtySize};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use super::{Project, program, wait_until};

/// Dropping it kills the program.
pub struct Pty {
    child: Box<dyn Child + Send + Sync>,
    pub keyboard: Box<dyn Write + Send>,
    pub master: Box<dyn MasterPty + Send>,
}

pub struct Screen {
    pty: Pty,
    terminal: Arc<Mutex<vt100::Parser>>,
    bytes: Arc<Mutex<Vec<u8>>>,
}

impl Project {
    /// Starts the program, and gives a blank terminal of the same size to show it on.
    pub fn pty(&self, args: &[&str], cols: u16, rows: u16) -> (Pty, vt100::Parser) {
        let size = PtySize { rows, cols, ..PtySize::default() };
        let PtyPair { master, slave } = portable_pty::native_pty_system().openpty(size).unwrap();
        let mut command = CommandBuilder::new(program());
        command.args(args);
        command.cwd(self.path(""));
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in self.env.iter() {
            command.env(name, value);
        }
        let child = slave.spawn_command(command).unwrap();
        let keyboard = master.take_writer().unwrap();
        let blank = vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0);
        (Pty { child, keyboard, master }, blank)
    }

    /// Starts the program on a terminal of 80 by 24.
    pub fn screen(&self, args: &[&str]) -> Screen {
        let (pty, blank) = self.pty(args, 80, 24);
        let terminal = Arc::new(Mutex::new(blank));
        let mut reader = pty.master.try_clone_reader().unwrap();
        let shown = terminal.clone();
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let kept = bytes.clone();
        thread::spawn(move || {
            let mut chunk = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                kept.lock().unwrap().extend(&chunk[..length]);
                shown.lock().unwrap().process(&chunk[..length]);
            }
        });
        Screen { pty, terminal, bytes }
    }
}

impl Screen {
    /// Sends bytes as the terminal would: `\r` is Enter, `\x03` is Ctrl+C.
    pub fn press(&mut self, keys: &str) {
        self.pty.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line and sends it.
    pub fn say(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    pub fn resize(&mut self, cols: u16, rows: u16) {
        let mut terminal = self.terminal.lock().unwrap();
        terminal.screen_mut().set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.pty.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        let id = self.pty.child.process_id().unwrap().cast_signed();
        kill_process(Pid::from_raw(id).unwrap(), signal).unwrap();
    }

    /// Waits until the terminal is as a shell needs it.
    #[track_caller]
    pub fn expect_restored(&self) {
        wait_until("the terminal is restored", || {
            let terminal = self.terminal.lock().unwrap();
            let screen = terminal.screen();
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !(screen.alternate_screen()
                || screen.bracketed_paste()
                || screen.hide_cursor()
                || has_mouse)
        });
        // SAFETY: the master is open for as long as `self` lives.
        let master = unsafe { BorrowedFd::borrow_raw(self.pty.master.as_raw_fd().unwrap()) };
        let modes = || tcgetattr(master).unwrap().local_modes;
        wait_until("typing is echoed", || modes().contains(LocalModes::ICANON | LocalModes::ECHO));
    }

    /// All that the program has written, with its escape sequences.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into()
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
        wait_until("the program ends", || self.pty.child.try_wait().unwrap().is_some());
        self.pty.child.wait().unwrap().exit_code()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The screen:\n{}", self.text());
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
