//! How full the window is. Every size is a share of the room that the fixed prompt leaves, so a
//! window of 4K works as one of 1M does.

use crate::session::History;

/// Room is made once a request takes this share of the window.
pub const FULL: f64 = 0.85;

/// The sizes of the next request at one moment. A "rough" count is our own estimate from bytes,
/// before it is corrected by what the server has reported.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// The most tokens that a request may take.
    pub window: u64,
    /// The rough size of the system prompt and the tools.
    pub fixed: u64,
    /// The rough size of the messages.
    pub history: u64,
    /// Real tokens for each rough one.
    pub ratio: f64,
    pub max_messages: Option<usize>,
}

impl Budget {
    pub fn rough_total(&self) -> u64 {
        self.fixed + self.history
    }

    pub fn corrected(&self, rough: u64) -> u64 {
        (rough as f64 * self.ratio) as u64
    }

    /// The estimated size of the next request.
    pub fn used(&self) -> u64 {
        self.corrected(self.rough_total())
    }

    /// Whether the next request takes more than `share` of the window.
    pub fn exceeds(&self, share: f64) -> bool {
        self.rough_total() > self.window_share(share)
    }

    /// Gives `share` of the window, in rough tokens.
    pub fn window_share(&self, share: f64) -> u64 {
        (share * self.window as f64 / self.ratio) as u64
    }

    /// Gives `share` of the room for messages, in rough tokens.
    pub fn room_share(&self, share: f64) -> u64 {
        (share * self.window_share(FULL).saturating_sub(self.fixed) as f64) as u64
    }

    pub fn room_bytes(&self, share: f64) -> usize {
        History::bytes_in(self.room_share(share))
    }

    pub fn has_too_many_messages(&self, history: &History) -> bool {
        self.max_messages.is_some_and(|max| history.items().len() > max)
    }
}
