//! HTTP as model servers speak it: sending, framing a stream, retrying and recording.

pub(super) mod framing;
mod recording;
pub mod retry;
pub(super) mod transport;
