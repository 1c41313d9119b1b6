//! DIGEST-MD5's layers for integrity and privacy (RFC 2831, parts 2.3 and 2.4), with the cipher that Java picks.

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::channel::Side;

const MAC_BYTES: usize = 10;
const BLOCK_BYTES: usize = 8;

pub(super) struct DigestLayer {
    outgoing: Direction<cbc::Encryptor<TdesEde2>>,
    incoming: Direction<cbc::Decryptor<TdesEde2>>,
}

struct Direction<C> {
    signer: Hmac<Md5>,
    /// Its chain runs on from one message to the next.
    cipher: Option<C>,
    count: u32,
}

impl<C: KeyIvInit> Direction<C> {
    fn new(session_key: &[u8], way: &str, seal: bool) -> Self {
        let derive =
            |words: String| Md5::new().chain_update(session_key).chain_update(words).finalize();
        let signing = derive(format!("Digest session key to {way} signing key magic constant"));
        let sealing = derive(format!("Digest H(A1) to {way} sealing key magic constant"));
        let key = [des_key(&sealing[..7]), des_key(&sealing[7..14])].concat();
        Self {
            signer: Hmac::new_from_slice(&signing).expect("any length will do"),
            cipher: seal.then(|| C::new_from_slices(&key, &sealing[8..]).expect("the lengths fit")),
            count: 0,
        }
    }

    /// The next message's MAC, and the six bytes that end it.
    fn mark(&mut self, message: &[u8]) -> ([u8; MAC_BYTES], [u8; 6]) {
        let count @ [a, b, c, d] = self.count.to_be_bytes();
        self.count = self.count.wrapping_add(1);
        let mac = self.signer.clone().chain_update(count).chain_update(message).finalize();
        (mac.into_bytes()[..MAC_BYTES].try_into().expect("MD5 is longer"), [0, 1, a, b, c, d])
    }
}

/// Spreads 56 bits over eight bytes. DES ignores the last bit of each.
fn des_key(seven: &[u8]) -> [u8; 8] {
    let bits = seven.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    std::array::from_fn(|at| ((bits >> (49 - 7 * at)) << 1) as u8)
}

impl DigestLayer {
    pub(super) fn new(session_key: &[u8], side: Side, seal: bool) -> Self {
        let (up, down) = ("client-to-server", "server-to-client");
        let (outgoing, incoming) = if side == Side::Client { (up, down) } else { (down, up) };
        Self {
            outgoing: Direction::new(session_key, outgoing, seal),
            incoming: Direction::new(session_key, incoming, seal),
        }
    }

    pub(super) fn wrap(&mut self, message: &[u8]) -> Vec<u8> {
        let (mac, end) = self.outgoing.mark(message);
        let Some(cipher) = &mut self.outgoing.cipher else { return [message, &mac, &end].concat() };
        let padding = BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES;
        let mut out = [message, &[padding as u8; BLOCK_BYTES][..padding], &mac, &end].concat();
        let sealed = out.len() - end.len();
        cipher.encrypt_blocks(Array::slice_as_chunks_mut(&mut out[..sealed]).0);
        out
    }

    /// `None` for a message that is altered or out of turn. Nothing can follow that.
    pub(super) fn unwrap(&mut self, mut message: Vec<u8>) -> Option<Vec<u8>> {
        let end = message.split_off(message.len().checked_sub(6)?);
        if let Some(cipher) = &mut self.incoming.cipher {
            let (blocks, []) = Array::slice_as_chunks_mut(&mut message) else { return None };
            cipher.decrypt_blocks(blocks);
        }
        let mac = message.split_off(message.len().checked_sub(MAC_BYTES)?);
        let mut is_padded = true;
        if self.incoming.cipher.is_some() {
            // The MAC is worked out whatever the padding is, so that the two faults look alike.
            let last = *message.last()?;
            let padding = message.split_off(message.len().saturating_sub(last.clamp(1, 8).into()));
            is_padded =
                padding.len() == usize::from(last) && padding.iter().all(|byte| *byte == last);
        }
        let expected = self.incoming.mark(&message);
        (bool::from(mac.ct_eq(&expected.0)) && is_padded && end == expected.1).then_some(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(seal: bool) -> [DigestLayer; 2] {
        [Side::Client, Side::Server].map(|side| DigestLayer::new(&[7; 16], side, seal))
    }

    #[test]
    fn a_message_is_taken_once_in_its_turn_and_never_by_its_sender() {
        for seal in [false, true] {
            let [mut client, mut server] = ends(seal);
            for length in 0..20 {
                let message = b"a secret that is long"[..length].to_vec();
                let wrapped = client.wrap(&message);
                assert!(length < 8 || wrapped.starts_with(&message) != seal);
                assert_eq!(server.unwrap(wrapped), Some(message));
            }
            let [first, second] = [b"first", b"later"].map({
                let [mut client, _] = ends(seal);
                move |message| client.wrap(message)
            });
            let [mut client, mut server] = ends(seal);
            assert!(
                server.unwrap(first.clone()).is_some() && server.unwrap(first.clone()).is_none()
            );
            assert!(ends(seal)[1].unwrap(second).is_none() && client.unwrap(first).is_none());
        }
    }

    #[test]
    fn fuzzed_wrapped_messages() {
        for seal in [false, true] {
            let wrapped = ends(seal)[0].wrap(b"a call and its request");
            warpline_fuzz::fuzz(500, &[&wrapped], |input| {
                let taken = ends(seal)[1].unwrap(input.into()).is_some();
                assert_eq!(taken, input == wrapped);
                taken
            });
        }
    }
}
