//! Local time. The C library reads one zone's file, where jiff would first list every zone there is.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// What the user's clock showed at `time`.
pub fn local(time: Timestamp) -> DateTime {
    let seconds = time.as_second();
    // SAFETY: all zeros are a valid `tm`, and the call writes only to that.
    let parts = unsafe {
        let mut parts: libc::tm = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut parts);
        parts
    };
    Offset::from_seconds(parts.tm_gmtoff as i32).unwrap_or(Offset::UTC).to_datetime(time)
}
