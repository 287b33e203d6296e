//! The terminal, taken over until this is dropped.

use std::io::{self, Read};

use anyhow::Result;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::sync::mpsc;

use crate::output;

/// The alternate screen, with no cursor and no line wrapping.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const CTRL_C: u8 = 0x03;
const ESCAPE: u8 = 0x1b;
const PAGE: isize = 20;

#[derive(Debug, PartialEq)]
pub enum Key {
    Quit,
    Scroll(isize),
    Letter(char),
}

pub struct Screen {
    before: Termios,
    keys: mpsc::UnboundedReceiver<Key>,
}

impl Screen {
    pub fn enter() -> Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG);
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let (sender, keys) = mpsc::unbounded_channel();
        // A thread of its own, since a read cannot be cancelled and would hold up the runtime's end.
        std::thread::spawn(move || {
            let mut buffer = [0; 256];
            while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
                keys_in(&buffer[..length]).into_iter().try_for_each(|key| sender.send(key)).ok()?;
            }
            Some(())
        });
        let screen = Self { before, keys };
        output::print(ENTER)?;
        Ok(screen)
    }

    pub async fn key(&mut self) -> Key {
        self.keys.recv().await.unwrap_or(Key::Quit)
    }

    pub fn rows(&self) -> usize {
        tcgetwinsize(io::stdout()).ok().map(|size| size.ws_row.into()).filter(|rows| *rows > 0).unwrap_or(24)
    }

    /// Writes over the last frame, so that nothing flickers.
    pub fn draw(&self, lines: &[String]) -> Result<()> {
        output::print(format_args!("\x1b[H{}\x1b[J", lines.join("\x1b[K\n")))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = output::print(LEAVE);
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}

fn keys_in(mut input: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    loop {
        let (key, rest) = match input {
            [b'q' | b'Q' | CTRL_C, rest @ ..] => (Key::Quit, rest),
            [b'k', rest @ ..] | [ESCAPE, b'[' | b'O', b'A', rest @ ..] => (Key::Scroll(-1), rest),
            [b'j', rest @ ..] | [ESCAPE, b'[' | b'O', b'B', rest @ ..] => (Key::Scroll(1), rest),
            [ESCAPE, b'[', b'5', b'~', rest @ ..] => (Key::Scroll(-PAGE), rest),
            [b' ', rest @ ..] | [ESCAPE, b'[', b'6', b'~', rest @ ..] => (Key::Scroll(PAGE), rest),
            [] | [ESCAPE, ..] => return keys,
            [letter, rest @ ..] => (Key::Letter(char::from(*letter).to_ascii_lowercase()), rest),
        };
        keys.push(key);
        input = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escape_sequence_is_not_read_as_letters() {
        assert_eq!(
            keys_in(b"E\x1b[B\x1b[5~\x03"),
            [Key::Letter('e'), Key::Scroll(1), Key::Scroll(-PAGE), Key::Quit]
        );
        assert_eq!(keys_in(b"\x1bOR"), []);
    }
}
