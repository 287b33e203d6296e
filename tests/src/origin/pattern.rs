//! Bytes that both ends can work out, at little cost.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    pin::pin,
    sync::LazyLock,
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::Wrong;

const CHUNK: usize = 64 * 1024;

/// Its length is prime, so a lost or repeated frame cannot go unnoticed.
static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut noise = vec![0; 1_000_003];
    StdRng::seed_from_u64(0).fill_bytes(&mut noise);
    noise.into()
});

/// Yields its bytes in chunks.
#[derive(Clone)]
pub struct Pattern {
    offset: usize,
    left: usize,
}

impl Pattern {
    pub fn new(spoke: &str, name: &str, length: usize) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((spoke, name));
        Self { offset: hash as usize % NOISE.len(), left: length }
    }

    fn take_up_to(&mut self, most: usize) -> Bytes {
        let chunk = NOISE.slice(self.offset..NOISE.len().min(self.offset + most.min(self.left)));
        (self.offset, self.left) = ((self.offset + chunk.len()) % NOISE.len(), self.left - chunk.len());
        chunk
    }

    /// `received` must be what comes next.
    pub fn expect(&mut self, mut received: &[u8]) -> Result<()> {
        while !received.is_empty() {
            let expected = self.take_up_to(received.len());
            ensure!(!expected.is_empty(), Wrong(format!("{} bytes too many", received.len())));
            ensure!(
                received.starts_with(&expected),
                Wrong(format!("wrong bytes, {} from the end", self.left))
            );
            received = &received[expected.len()..];
        }
        Ok(())
    }

    /// `body` must be all the rest. One that breaks is an error, but not [`Wrong`].
    pub async fn expect_body(
        mut self,
        body: impl Body<Data = Bytes, Error: Into<anyhow::Error>>,
    ) -> Result<()> {
        let mut body = pin!(body);
        while let Some(frame) = body.frame().await {
            self.expect(&frame.map_err(Into::into)?.into_data().unwrap_or_default())?;
        }
        ensure!(self.left == 0, Wrong(format!("a body that lacked {} bytes looked complete", self.left)));
        Ok(())
    }
}

impl Iterator for Pattern {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        Some(self.take_up_to(CHUNK)).filter(|chunk| !chunk.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::Full;

    use super::*;

    #[tokio::test]
    async fn notices_a_changed_short_long_or_foreign_body() {
        let pattern = |spoke| Pattern::new(spoke, "x", 1_500_000);
        let whole: Vec<u8> = pattern("a").collect::<Vec<_>>().concat();
        let check = |spoke, bytes: &[u8]| pattern(spoke).expect_body(Full::from(bytes.to_vec()));
        check("a", &whole).await.unwrap();
        let mut changed = whole.clone();
        changed[1_200_000] ^= 1;
        let long = [&whole[..], b"."].concat();
        for (spoke, bytes) in [("a", &changed[..]), ("a", &whole[..9]), ("a", &long), ("b", &whole)] {
            assert!(check(spoke, bytes).await.unwrap_err().is::<Wrong>());
        }
    }
}
