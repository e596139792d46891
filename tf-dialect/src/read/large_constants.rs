//! Decodes the large constants of a text while it streams in, so that their digits are never in memory.
//! ```text
//! dense<"0x0000803F...">   =>   dense<"0x(constant 3)">
//! ```
//! Nothing is known here of what the digits mean, so only those are taken that can be spelled out again exactly.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use bytes::Bytes;

use super::Source;

const LEAST_DIGITS: usize = 8192;
const STAND_IN: &[u8] = b"0x(constant ";

/// Gives [`Source::text`] and [`Source::constants`]. `size` is that of the whole input.
pub fn set_constants_aside(mut input: impl BufRead, size: usize) -> io::Result<(Bytes, Vec<Bytes>)> {
    let (mut text, mut data, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
    // Growing would copy. The part that stays unused is never touched, and takes no memory.
    data.try_reserve_exact(size / 2)?;
    while input.read_until(b'"', &mut text)? > 0 {
        let start = data.len();
        if text.ends_with(b"dense<\"") && take_literal(&mut input, &mut text, &mut data)? {
            text.extend_from_slice(STAND_IN);
            text.extend_from_slice(format!("{})\"", ranges.len()).as_bytes());
            ranges.push(start..data.len());
        }
    }
    let data = Bytes::from(data);
    Ok((text.into(), ranges.into_iter().map(|range| data.slice(range)).collect()))
}

/// Reads on after an opening quote. If a large literal follows, its bytes go to `data`. Whatever else is read goes to
/// `text`, and the result is false.
fn take_literal(input: &mut impl BufRead, text: &mut Vec<u8>, data: &mut Vec<u8>) -> io::Result<bool> {
    // With no early exit, this takes many bytes at a time.
    let are_digits =
        |bytes: &[u8]| bytes.iter().fold(true, |all, byte| all & matches!(byte, b'0'..=b'9' | b'A'..=b'F'));
    input.take(2).read_until(b'"', text)?;
    if !text.ends_with(b"\"0x") {
        return Ok(false);
    }
    let (start, mut chunk) = (data.len(), Vec::new());
    loop {
        chunk.clear();
        input.take(LEAST_DIGITS as u64).read_until(b'"', &mut chunk)?;
        let (digits, is_last) = chunk.strip_suffix(b"\"").map_or((&chunk[..], false), |digits| (digits, true));
        let is_whole = if is_last { data.len() > start && digits.len() % 2 == 0 } else { digits.len() == LEAST_DIGITS };
        if !is_whole || !are_digits(digits) {
            ir::write_hexadecimal(text, &data[start..]);
            text.extend_from_slice(&chunk);
            data.truncate(start);
            return Ok(false);
        }
        let end = data.len();
        data.resize(end + digits.len() / 2, 0);
        const_hex::decode_to_slice(digits, &mut data[end..]).expect("they are digits, and come in pairs");
        if is_last {
            text.truncate(text.len() - "0x".len());
            return Ok(true);
        }
    }
}

impl<'a> Source<'a> {
    /// The constant that a string stands for, if it was set aside.
    pub(super) fn constant(&self, string: &[u8]) -> Option<&'a Bytes> {
        let index = string.strip_prefix(STAND_IN)?.strip_suffix(b")")?;
        self.constants.get(std::str::from_utf8(index).ok()?.parse::<usize>().ok()?)
    }

    /// A part of the text as it was in the file, for digits that turn out to be no numbers.
    pub(super) fn spelled_out<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        if self.constants.is_empty() {
            return text.into();
        }
        let spell = |between_quotes: &'t [u8]| match self.constant(between_quotes) {
            Some(data) => Cow::from(const_hex::encode_upper_prefixed(data).into_bytes()),
            None => between_quotes.into(),
        };
        text.split(|&byte| byte == b'"').map(spell).collect::<Vec<_>>().join(&b'"').into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is read, printed again, or the error.
    fn outcome(source: Source) -> Result<Vec<u8>, String> {
        let print = |module: ir::Module| crate::print(module.op(), Default::default());
        crate::new_session().enter(|cx| crate::read(cx, source).map(print).map_err(|error| error.to_string()))
    }

    #[test]
    fn a_text_means_the_same_with_its_constants_aside() {
        let digits = |count: usize, seed: usize| -> String {
            (0..count).map(|index| format!("{:02X}", (index * seed) % 251)).collect()
        };
        let numbers = |count, digits: &str| format!("dense<\"0x{digits}\"> : tensor<{count}xi8>");
        let large = digits(9000, 7);
        let cases = [
            (format!("[{}, {}]", numbers(9000, &large), numbers(9000, &digits(9000, 11))), 2),
            (numbers(4096, &digits(4096, 7)), 1),
            (numbers(4095, &digits(4095, 7)), 0),
            (numbers(9001, &large), 1),
            (numbers(9001, &format!("{large}ab")), 0),
            (numbers(9000, &format!("{large}A")), 0),
            (format!("dense<\"0x{large}\"> : tensor<72000xi1>"), 1),
            (format!("dense<\"0x{large}\"> : tensor<!tf_type.string>"), 1),
            (format!("#other.thing<{}>", numbers(9000, &large)), 1),
            (format!("dense<\"0x{large}"), 0),
            ("dense<\"\"> : tensor<!tf_type.string>".to_owned(), 0),
        ];
        for (index, (attr, num_aside)) in cases.into_iter().enumerate() {
            let whole = format!("module attributes {{x.value = {attr}}} {{}}").into_bytes();
            let (text, constants) = set_constants_aside(&whole[..], whole.len()).unwrap();
            let source = Source { constants: &constants, ..Source::new(&text, "text") };
            assert_eq!(constants.len(), num_aside, "{index}");
            assert!(source.spelled_out(&text) == whole, "{index}");
            assert!(outcome(source) == outcome(Source::new(&whole, "text")), "{index}");
        }
    }
}
