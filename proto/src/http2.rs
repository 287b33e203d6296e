//! HTTP/2 tuning, with the reason beside each number.

use std::time::Duration;

const KIB: u32 = 1024;
const MIB: u32 = 1024 * KIB;

/// Unread bytes hold the connection's window too, so any less would let stalled streams block the
/// rest. Memory is bounded by the stream windows instead.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

/// What h2 may spend on keeping small frames, before it ends the connection. They are moved out of h2 at
/// least every 4 MiB, so only a flood of frames of a few bytes comes near this.
const SMALL_FRAME_BUDGET: usize = 128 << 20;

/// The most that a response's headers, or any trailers, may hold. Passing them on can make them almost four
/// times as long, and a link that is shared by many spokes ends on a block that is too long for it.
pub const MAX_ANSWER_HEADER_BYTES: usize = 320 * KIB as usize;

/// The stream window while memory is short.
pub const NARROW_WINDOW: u32 = 64 * KIB;
/// The stream window while memory is getting short.
pub const MEDIUM_WINDOW: u32 = 512 * KIB;

/// The stream window that keeps one stream at full speed. More only fills memory and caches.
pub fn wide_window(round_trip: Duration) -> u32 {
    // A stream is held to half its window per round trip, since h2 reopens a window when half is used.
    const BYTES_PER_SECOND: f64 = 2.0 * 200e6;
    ((round_trip.as_secs_f64() * BYTES_PER_SECOND) as u32).clamp(2 * MIB, 16 * MIB).next_power_of_two()
}

/// A link's client pings this often. The pings travel inside mutual TLS, so middleboxes see data.
pub const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A link that has been silent this long has missed two pings, and is dead.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(25);

/// What one end of a connection allows the other.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    frame_size: u32,
    header_bytes: u32,
    streams: u32,
    /// Whether the other end is known, so that its cancelled requests are no sign of an attack.
    authenticated: bool,
}

impl Limits {
    /// For tunnels and for links between replicas.
    pub const LINK: Self = Self {
        // Larger frames cost less per byte, but a small reply waits behind one.
        frame_size: 256 * KIB,
        // The gateway's highest header limit, and the caller's identity on top.
        header_bytes: 2 * MIB,
        // h2 queues silently past this, so it lies above the limit that answers with a 429.
        streams: 1_000_000,
        authenticated: true,
    };

    /// For a port that anyone can dial.
    pub const fn public(header_bytes: u32) -> Self {
        // Kubernetes clients open another connection when one is full.
        // h2 allows as many frames for one request's headers as would hold `header_bytes` at this frame size,
        // but clients cut headers at 16 KiB. So with any larger size the gateway's limit would be out of reach.
        Self { frame_size: 32 * KIB, header_bytes, streams: 1000, authenticated: false }
    }

    /// For a join, which anyone can attempt, and which is one small call.
    pub const JOIN: Self = Self { streams: 2, ..Self::public(16 * KIB) };

    pub fn is_authenticated(self) -> bool {
        self.authenticated
    }
}

/// h2's two builders have the same methods but share no trait.
macro_rules! configured {
    ($builder:ty, $limits:expr) => {{
        let mut builder = <$builder>::new();
        builder
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_window_size(wide_window(Duration::ZERO))
            .max_frame_size($limits.frame_size)
            .max_header_list_size($limits.header_bytes)
            .max_concurrent_streams($limits.streams)
            .data_frame_budget(SMALL_FRAME_BUDGET)
            // The sender reads its next chunk only once the last has nearly left.
            .max_send_buffer_size(NARROW_WINDOW as usize);
        if $limits.authenticated {
            // Both count cancelled requests, the first over the connection's whole life.
            builder.max_local_error_reset_streams(None).max_pending_accept_reset_streams(usize::MAX);
        } else {
            builder.max_pending_accept_reset_streams($limits.streams as usize);
        }
        builder
    }};
}

pub fn client() -> h2::client::Builder {
    let mut builder = configured!(h2::client::Builder, Limits::LINK);
    builder.enable_push(false);
    builder
}

pub fn server(limits: Limits) -> h2::server::Builder {
    configured!(h2::server::Builder, limits)
}
