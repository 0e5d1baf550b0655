//! Rules out most hashes that are not in a set. It is small enough to stay in the processor's cache, which the set is not.

const HASHES_PER_WORD: usize = 4;
const FEWEST_WORDS: usize = 1 << 10;

pub struct Sieve(Vec<u64>);

impl Sieve {
    /// For about one hash in fifty, it says so wrongly.
    pub fn may_have(&self, hash: u32) -> bool {
        self.0[self.place(hash)] & bits(hash) == bits(hash)
    }

    fn place(&self, hash: u32) -> usize {
        hash as usize & (self.0.len() - 1)
    }
}

impl FromIterator<u32> for Sieve {
    fn from_iter<I: IntoIterator<Item = u32>>(hashes: I) -> Sieve {
        let hashes = Vec::from_iter(hashes);
        let mut sieve = Sieve(vec![0; (hashes.len() / HASHES_PER_WORD).next_power_of_two().max(FEWEST_WORDS)]);
        for hash in hashes {
            let place = sieve.place(hash);
            sieve.0[place] |= bits(hash);
        }
        sieve
    }
}

/// Two of a word's, chosen by the part of the hash that does not choose the word.
fn bits(hash: u32) -> u64 {
    (1 << (hash >> 26)) | (1 << ((hash >> 20) % 64))
}
