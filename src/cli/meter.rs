//! The progress of a download.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::provider::local::Progress;
use crate::text::{sanitise, truncate};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 24;

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000_000_000 => format!("{} MB", bytes.div_ceil(1_000_000)),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// One line that is redrawn on a terminal; elsewhere, a line for each step and each tenth.
#[derive(Default)]
pub struct Meter {
    last: Option<(String, u64, Instant)>,
}

impl Meter {
    pub fn show(&mut self, Progress { step, done, total }: Progress) {
        // Small files are over before anyone could read about them.
        if (1..1_000_000).contains(&total) {
            return;
        }
        let is_live = io::stderr().is_terminal();
        let percent = (done.min(total).saturating_mul(100)).checked_div(total).unwrap_or(0);
        let is_due = self.last.as_ref().is_none_or(|(shown, tenth, at)| {
            shown != step || *tenth != percent / 10 || (is_live && at.elapsed() >= REDRAW_INTERVAL)
        });
        if !is_due {
            return;
        }
        self.last = Some((step.into(), percent / 10, Instant::now()));
        let mut text = sanitise::strip(&truncate::one_line(step, 36)).to_string();
        if total > 0 {
            let bar = "#".repeat(percent as usize * BAR_WIDTH / 100);
            text = format!("{text} [{bar:BAR_WIDTH$}] {percent}% of {}", size(total));
        }
        let (start, end) = if is_live { ("\r\x1b[K", "") } else { ("", "\n") };
        _ = write!(io::stderr(), "{start}{text}{end}");
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.last.is_some() && io::stderr().is_terminal() {
            _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
