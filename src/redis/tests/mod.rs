mod decoding;
mod dialogues;
mod patience;

use super::Access;
use super::decoder::Decoder;
use super::dialogue::{Dialogue, Next};
use super::replies::Replies;
use crate::config::Secret;

fn encoded<W: AsRef<[u8]>>(words: impl IntoIterator<Item = W>) -> Vec<u8> {
    let (words, mut out) = (Vec::from_iter(words), Replies::default());
    out.array(words.len());
    words.iter().for_each(|word| out.string(word));
    out.unsent().to_vec()
}

fn sesame() -> Access {
    Access::Password(Secret::new("sesame"))
}

/// A connection without a socket or filters. A question to a filter gets its own name as a status.
struct Talk {
    access: Access,
    dialogue: Dialogue,
    out: Replies,
    is_closed: bool,
}

impl Talk {
    fn new(access: Access) -> Self {
        let dialogue = Dialogue::new(7, &access);
        Self { access, dialogue, out: Replies::default(), is_closed: false }
    }

    fn feed(&mut self, decoder: &mut Decoder, bytes: &[u8]) {
        decoder.room().extend_from_slice(bytes);
        while !self.is_closed {
            match decoder.next(self.dialogue.longest()) {
                Ok(None) => break,
                Ok(Some(request)) => match self.dialogue.hear(request, &self.access, &mut self.out)
                {
                    Next::Nothing => {}
                    Next::Ask(command) => self.out.status(&format!("{command:?}")),
                    Next::Replay(requests) => self.feed(&mut Decoder::default(), &requests),
                    Next::Close => self.is_closed = true,
                },
                Err(fault) => {
                    self.dialogue.refuse(fault, &mut self.out);
                    self.is_closed = true;
                }
            }
        }
    }

    /// The replies, with a space for the end of each line.
    fn send(&mut self, bytes: &[u8]) -> String {
        self.feed(&mut Decoder::default(), bytes);
        let text = String::from_utf8_lossy(self.out.unsent()).replace("\r\n", " ");
        self.out.mark_sent(self.out.unsent().len());
        text.trim_end().to_owned()
    }

    /// Each reply must start as given.
    #[track_caller]
    fn check(&mut self, exchanges: &[(&str, &str)]) {
        for (command, start) in exchanges {
            let reply = self.send(&encoded(command.split(' ')));
            assert!(reply.starts_with(start), "{command} => {reply}");
        }
    }
}
